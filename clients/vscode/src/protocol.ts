// Generated from server/prime_lsp/protocol by `npm run generate`. Do not edit.

export type Event = EntryEvent | DeltaEvent | AgentEvent | ResetEvent | ChangedEvent | RemovedEvent;

export interface Protocol {
  Commands: Commands;
  EditorRequests: EditorRequests;
  Event: Event;
}
export interface Commands {
  /**
   * Send a prompt or a slash command, and attach.
   */
  "prime.chat": {
    params: ChatParams;
    result: ChatResult;
  };
  /**
   * Start an empty session.
   */
  "prime.new": {
    params: NewParams;
    result: ChatResult;
  };
  /**
   * Take a queued prompt back. It is returned as `draft` and `context`.
   */
  "prime.unqueue": {
    params: UnqueueParams;
    result: ChatResult;
  };
  /**
   * Interrupt an agent and its descendants. Its queued prompts are returned as `draft`.
   */
  "prime.abort": {
    params: SessionParams;
    result: ChatResult;
  };
  /**
   * Send a delayed request again now, or go on after a turn that failed.
   */
  "prime.retry": {
    params: SessionParams;
    result: Done;
  };
  /**
   * Answer the agent's question. With no text, decline.
   */
  "prime.answer": {
    params: AnswerParams;
    result: Nothing;
  };
  /**
   * Go to the next agent that needs you. If none does, `reply` says so.
   */
  "prime.next": {
    params: NextParams;
    result: ChatResult;
  };
  /**
   * Have the agent investigate and propose a plan before it changes anything.
   */
  "prime.plan": {
    params: TextParams;
    result: Done;
  };
  /**
   * Ask a side question, which neither interrupts the agent nor enters its context.
   */
  "prime.btw": {
    params: SideParams;
    result: Nothing;
  };
  /**
   * Run a command of your own and show it to the agent, as `!COMMAND` does.
   */
  "prime.shell": {
    params: SideParams;
    result: Nothing;
  };
  /**
   * Show what fills the model's window, and what was loaded or skipped.
   */
  "prime.context": {
    params: SessionParams;
    result: Done;
  };
  /**
   * Return when the agent and all its descendants are at rest.
   */
  "prime.wait": {
    params: SessionParams;
    result: RunResult;
  };
  /**
   * Complete a `/` command or an `@` file.
   */
  "prime.complete": {
    params: CompleteParams;
    result: Completions;
  };
  /**
   * List the slash commands.
   */
  "prime.help": {
    params: Nothing;
    result: Done;
  };
  /**
   * Get the newest page of a transcript, and its events from then on. It wakes no agent.
   */
  "prime.attach": {
    params: AttachParams;
    result: Snapshot;
  };
  /**
   * Stop a session's events.
   */
  "prime.detach": {
    params: SessionParams;
    result: Nothing;
  };
  /**
   * List one level of agents. From then on the caller gets an `agent` event for every agent.
   */
  "prime.agents": {
    params: AgentsParams;
    result: Agents;
  };
  /**
   * Describe one agent, given its id, the start of its id, or its name.
   */
  "prime.agent": {
    params: SessionParams;
    result: AgentInfo;
  };
  /**
   * Interrupt an agent and its descendants, and unload them and their kernels.
   */
  "prime.stop": {
    params: SessionParams;
    result: Nothing;
  };
  /**
   * Rename the session.
   */
  "prime.rename": {
    params: RenameParams;
    result: Done;
  };
  /**
   * Stop the session and hide it from lists. Its log stays, and a prompt brings it back.
   */
  "prime.archive": {
    params: ArchiveParams;
    result: Done;
  };
  /**
   * Show tokens and cost, for the agent and its tree.
   */
  "prime.usage": {
    params: SessionParams;
    result: Done;
  };
  /**
   * Switch the model.
   */
  "prime.model": {
    params: ModelParams;
    result: Done;
  };
  /**
   * Set how hard the model thinks.
   */
  "prime.thinking": {
    params: ThinkingParams;
    result: Done;
  };
  /**
   * Search the text of all sessions.
   */
  "prime.search": {
    params: SearchParams;
    result: SearchHits;
  };
  /**
   * Open an earlier session by its name, id or text. If several match, `view` is `search`.
   */
  "prime.resume": {
    params: ResumeParams;
    result: ChatResult;
  };
  /**
   * Delete the session, its subagents and all that was stored for them. The result's `sessionId` is empty if the given one is gone.
   */
  "prime.delete": {
    params: DeleteParams;
    result: ChatResult;
  };
  /**
   * Show the log as a tree, with all its branches.
   */
  "prime.tree": {
    params: TreeParams;
    result: Tree;
  };
  /**
   * Make an entry the leaf.
   */
  "prime.tree.goto": {
    params: GotoParams;
    result: Done;
  };
  /**
   * Go back to just before a prompt, and hand its text back for editing.
   */
  "prime.tree.fork": {
    params: ForkParams;
    result: ChatResult;
  };
  /**
   * Start a new branch here, and keep the present one as it is.
   */
  "prime.tree.clone": {
    params: SessionParams;
    result: Done;
  };
  /**
   * Label an entry.
   */
  "prime.tree.label": {
    params: LabelParams;
    result: Done;
  };
  /**
   * Summarise the older part of the conversation.
   */
  "prime.compact": {
    params: CompactParams;
    result: Done;
  };
  /**
   * Render the transcript.
   */
  "prime.export": {
    params: ExportParams;
    result: Exported;
  };
  /**
   * Write the transcript to an HTML or Markdown file.
   */
  "prime.export.file": {
    params: ExportFileParams;
    result: Done;
  };
  /**
   * Copy a Prime Agent, pi or prime-lsp log to a new session.
   */
  "prime.import": {
    params: ImportParams;
    result: ChatResult;
  };
  /**
   * List the changes, with each hunk at its present position.
   */
  "prime.changes": {
    params: ChangesParams;
    result: Changes;
  };
  /**
   * List what is still to review: a row for each file, with its net hunks.
   */
  "prime.changes.pending": {
    params: PendingParams;
    result: Pending;
  };
  /**
   * Mark pending changes as reviewed: a hunk, a file, a change or all.
   */
  "prime.changes.keep": {
    params: ReviewParams;
    result: Reviewed;
  };
  /**
   * Take changes back: a hunk, a file, a change or all.
   */
  "prime.changes.undo": {
    params: ReviewParams;
    result: Reviewed;
  };
  /**
   * Reverse the last undo, or make a named hunk or change again.
   */
  "prime.changes.redo": {
    params: ReviewParams;
    result: Reviewed;
  };
  /**
   * Send a remark on a hunk to the agent that made it.
   */
  "prime.changes.comment": {
    params: CommentParams;
    result: Done;
  };
  /**
   * Give the file's present text without its pending hunks: the left side of a diff.
   */
  "prime.changes.original": {
    params: OriginalParams;
    result: Original;
  };
  /**
   * Have a fresh subagent review the pending changes, or the difference from a branch.
   */
  "prime.review": {
    params: StartReviewParams;
    result: Done;
  };
  /**
   * List what the project's last review found. `prime-lsp serve` publishes them as diagnostics.
   */
  "prime.findings": {
    params: FindingsParams;
    result: ReviewFindings;
  };
  /**
   * List notes, memories, skills and subagent specs.
   */
  "prime.harness": {
    params: HarnessParams;
    result: HarnessListing;
  };
  /**
   * Copy entries into the repository, for the team.
   */
  "prime.harness.share": {
    params: ShareParams;
    result: Done;
  };
  /**
   * Delete an entry. That is listed among the refinements, and can be rolled back.
   */
  "prime.harness.delete": {
    params: EntryParams;
    result: Done;
  };
  /**
   * Roll one entry back to what it was before its last change.
   */
  "prime.harness.revert": {
    params: EntryParams;
    result: Done;
  };
  /**
   * Improve the harness from what happened in this session.
   */
  "prime.refine": {
    params: RefineParams;
    result: Done;
  };
  /**
   * List the refinements, with their diffs and what came of them.
   */
  "prime.refine.history": {
    params: HistoryParams;
    result: Refinements;
  };
  /**
   * Restore what a refinement changed.
   */
  "prime.refine.rollback": {
    params: RollbackParams;
    result: Done;
  };
  /**
   * Replay the saved cases to see which entries earn their tokens.
   */
  "prime.harness.check": {
    params: HarnessCheckParams;
    result: Done;
  };
  /**
   * List the models that can be used.
   */
  "prime.models": {
    params: Nothing;
    result: ModelChoices;
  };
  /**
   * Store a provider's key.
   */
  "prime.login": {
    params: LoginParams;
    result: Done;
  };
  /**
   * Download the local model. It returns at once, and the daemon goes on.
   */
  "prime.models.download": {
    params: DownloadParams;
    result: Download;
  };
  /**
   * Set what cells may do.
   */
  "prime.permissions": {
    params: PermissionsParams;
    result: Done;
  };
  /**
   * Answer the `approval` that an agent waits for.
   */
  "prime.approve": {
    params: ApproveParams;
    result: Nothing;
  };
  /**
   * Let this folder's own settings, hooks, skills with code and MCP servers take effect.
   */
  "prime.trust": {
    params: TrustParams;
    result: Done;
  };
  /**
   * Set, show, pause, resume or clear a lasting objective.
   */
  "prime.goal": {
    params: LineParams;
    result: Done;
  };
  /**
   * Add, list, pause, resume or delete prompts that come on a schedule.
   */
  "prime.heartbeat": {
    params: LineParams;
    result: Done;
  };
  /**
   * Have each prompt worked on until the gates pass or a limit is reached.
   */
  "prime.autonomous": {
    params: LineParams;
    result: Done;
  };
  /**
   * Show the latest experiment's table and plot, or one attempt's diff. It wakes no agent.
   */
  "prime.experiment": {
    params: ExperimentParams;
    result: ExperimentView;
  };
  /**
   * List the jobs, show one's output, or stop it.
   */
  "prime.jobs": {
    params: LineParams;
    result: Jobs;
  };
  /**
   * Get the end of a job's output.
   */
  "prime.jobs.output": {
    params: JobParams;
    result: JobOutput;
  };
  /**
   * Stop a job and all its processes.
   */
  "prime.jobs.stop": {
    params: JobParams;
    result: Done;
  };
  /**
   * List the MCP servers, show one, sign in or out, restart one, or turn one on or off.
   */
  "prime.mcp": {
    params: LineParams;
    result: Done;
  };
}
export interface ChatParams {
  model?: string | null;
  thinking?: ("off" | "low" | "medium" | "high" | "xhigh" | "max") | null;
  permissions?: ("plan" | "ask" | "workspace" | "full") | null;
  /**
   * Hosts that its cells may reach from now on. `*` stands for any text.
   */
  allowHosts?: string[] | null;
  /**
   * Paths that its cells may write or use from now on, as those in `kernel.writable`.
   */
  allowPaths?: string[] | null;
  /**
   * The session's directory. Absent: the first workspace folder.
   */
  cwd?: string | null;
  /**
   * `!CMD` runs a command. Empty, in an existing session: go on from where it stopped.
   */
  text: string;
  /**
   * Absent: a new session.
   */
  sessionId?: string | null;
  mode?: "steer" | "follow_up";
  context?: PromptContext | null;
  autonomous?: AutonomousOptions | null;
  goal?: GoalOptions | null;
  /**
   * Have the agent propose a plan for this first, as `/plan TEXT` does.
   */
  plan?: boolean;
  /**
   * False when nobody can answer a request for approval.
   */
  interactive?: boolean;
  /**
   * The interpreter that is chosen in the editor. Empty: none. Absent: as before.
   */
  python?: string | null;
  /**
   * Stop the jobs that this run starts when it ends, as `-p` does.
   */
  endJobs?: boolean;
  /**
   * A prompt that is sent again with the same id is delivered once.
   */
  messageId?: string | null;
}
/**
 * Sent with a prompt. `@file` mentions are read from its text.
 */
export interface PromptContext {
  /**
   * A URI.
   */
  activeFile?: string | null;
  selection?: Selection | null;
  diagnostics?: Diagnostic[];
  /**
   * URIs of files to attach.
   */
  files?: string[];
  /**
   * Texts that the client has read itself, such as a terminal's output.
   */
  texts?: AttachedText[];
  images?: Image[];
  /**
   * Text that was piped in.
   */
  input?: string | null;
}
export interface Selection {
  uri: string;
  range: Range;
  text: string;
}
export interface Range {
  start: Position;
  end: Position;
}
export interface Position {
  line: number;
  character: number;
}
export interface Diagnostic {
  uri: string;
  range: Range;
  message: string;
  severity?: "error" | "warning" | "information" | "hint";
  source?: string | null;
}
export interface AttachedText {
  name: string;
  text: string;
}
export interface Image {
  type?: "image";
  data: string;
  mimeType: string;
  [k: string]: unknown;
}
export interface AutonomousOptions {
  /**
   * Shell commands that must all succeed before the run may end.
   */
  gates?: string[];
  gateRetries?: number | null;
  gateTimeoutMs?: number;
  maxTurns?: number;
  maxTokens?: number | null;
  /**
   * In US dollars, for the whole tree. Every model that the run uses must have a known price.
   */
  maxCost?: number | null;
  timeoutMs?: number | null;
  /**
   * With no gate and no goal, the prompt is the goal. False: the first stop ends the run.
   */
  impliesGoal?: boolean;
  /**
   * A shell command whose last number is the score. It makes the run an experiment.
   */
  maximize?: string | null;
  minimize?: string | null;
  /**
   * Files, folders or globs that an attempt may not change, besides the measuring scripts.
   */
  protect?: string[];
  /**
   * Files, folders or globs that it may change even so.
   */
  editable?: string[];
}
export interface GoalOptions {
  objective: string;
  tokenBudget?: number | null;
}
export interface ChatResult {
  reply: string | null;
  sessionId: string;
  draft: string | null;
  context: PromptContext | null;
  view:
    | (
        | "agents"
        | "tree"
        | "changes"
        | "harness"
        | "refinements"
        | "models"
        | "search"
        | "experiment"
      )
    | null;
  query: string | null;
  confirm: string | null;
}
export interface NewParams {
  model?: string | null;
  thinking?: ("off" | "low" | "medium" | "high" | "xhigh" | "max") | null;
  permissions?: ("plan" | "ask" | "workspace" | "full") | null;
  /**
   * Hosts that its cells may reach from now on. `*` stands for any text.
   */
  allowHosts?: string[] | null;
  /**
   * Paths that its cells may write or use from now on, as those in `kernel.writable`.
   */
  allowPaths?: string[] | null;
  /**
   * The session's directory. Absent: the first workspace folder.
   */
  cwd?: string | null;
}
export interface UnqueueParams {
  sessionId: string;
  id: string;
}
export interface SessionParams {
  sessionId: string;
}
/**
 * A result that only has something to tell the user.
 */
export interface Done {
  reply: string | null;
}
export interface AnswerParams {
  sessionId: string;
  questionId?: string | null;
  answer?: string | null;
}
/**
 * No parameters, or no result.
 */
export interface Nothing {}
export interface NextParams {
  /**
   * The agent that is on show. Its own tree comes first.
   */
  sessionId?: string | null;
}
export interface TextParams {
  sessionId: string;
  text?: string;
}
/**
 * The fields mean what they do in `prime.chat`.
 */
export interface SideParams {
  sessionId: string;
  text: string;
  context?: PromptContext | null;
  python?: string | null;
  messageId?: string | null;
}
/**
 * What an agent and its descendants did since the user's last prompt.
 */
export interface RunResult {
  sessionId: string;
  outcome: "done" | "error" | "limit" | "aborted";
  /**
   * The error, or the limit that was reached.
   */
  reason: string | null;
  /**
   * A spent budget or a reply that was cut off; the model's refusal; a hook that said to stop;
   * a model that gave only empty replies, or whose window is too small for the work.
   */
  cause: ("tokens" | "refusal" | "hook" | "model") | null;
  /**
   * For an error: the provider whose key is missing or wrong.
   */
  login: string | null;
  answer: string;
  turns: number;
  tokens: number;
  cost: number | null;
  usage: Totals;
  gates: GateResult[];
  goal: Goal | null;
  experiment: Experiment | null;
  filesChanged: string[];
  logPath: string;
}
export interface Totals {
  /**
   * Input, cached or not, and output.
   */
  tokens: number;
  output: number;
  cacheRead: number;
  /**
   * In US dollars; null when any price is unknown.
   */
  cost: number | null;
}
export interface GateResult {
  command: string;
  passed: boolean;
  /**
   * Null when it ran out of time.
   */
  exitCode: number | null;
  output: string;
}
export interface Goal {
  objective: string;
  tokenBudget: number | null;
  status: "active" | "paused" | "complete" | "exhausted";
  tokensUsed: number;
}
export interface Experiment {
  command: string;
  direction: "maximize" | "minimize";
  /**
   * The first 100 of the files that an attempt may not change.
   */
  protected: string[];
  /**
   * Oldest first.
   */
  attempts: ExperimentAttempt[];
  isRunning: boolean;
  /**
   * The number of the row with the best score that passed the gates.
   */
  best: number | null;
  /**
   * The number of the row that the files match. Null if they match none.
   */
  inPlace: number | null;
  /**
   * The best score and what is in place, in words.
   */
  summary: string;
}
export interface ExperimentAttempt {
  /**
   * The row's place in the record. The first measurement is 0.
   */
  number: number;
  /**
   * A `baseline` measures the files as they were found. The last three are taken back.
   */
  outcome: "baseline" | "kept" | "not_better" | "failed" | "unfinished";
  score: number | null;
  /**
   * One line on what was tried, in the agent's words. Never trusted.
   */
  summary: string;
  /**
   * Why it failed. For a baseline, why it sets no score to beat.
   */
  reason: string | null;
  /**
   * The end of what the measuring command, or the gate that failed, printed.
   */
  output: string;
  /**
   * The first 100 that the agent changed.
   */
  files: string[];
  /**
   * Unified, against what was in place before it. A long one is cut.
   */
  diff: string;
  /**
   * A sentence for each part that could not be taken back.
   */
  left: string[];
  /**
   * If nothing else was left: the files written while it was measured that were not restored.
   */
  stale: string[];
}
export interface CompleteParams {
  /**
   * The session's directory. Absent: the first workspace folder.
   */
  cwd?: string | null;
  /**
   * The word being typed, from its `/` or `@`.
   */
  prefix: string;
  sessionId?: string | null;
}
export interface Completions {
  items: Completion[];
}
export interface Completion {
  kind: "command" | "file";
  /**
   * Replaces the word.
   */
  text: string;
  hint: string;
  detail: string;
}
export interface AttachParams {
  sessionId: string;
  before?: string | null;
  limit?: number;
}
export interface Snapshot {
  /**
   * Oldest first.
   */
  entries: Entry[];
  state: "running" | "idle" | "inactive";
  agent: AgentInfo;
  /**
   * From the root down to the parent.
   */
  ancestors: AgentInfo[];
  children: AgentInfo[];
  /**
   * The children's descendants, depth first.
   */
  deeper: AgentInfo[];
  hasMore: boolean;
  seq: number;
}
/**
 * One item of a transcript. A `toolResult` is a cell; a `message` is not from the user.
 *
 * A `command` is the user's `!CMD`, in `code`, with its output as plain `text`. An `aside` is a
 * `/btw` question, in `title`, with its answer. Both can run beside a reply or a cell.
 */
export interface Entry {
  /**
   * The id that it has in the log, or will have.
   */
  id: string;
  kind:
    | "user"
    | "assistant"
    | "toolResult"
    | "message"
    | "compaction"
    | "branchSummary"
    | "notice"
    | "command"
    | "aside";
  timestamp: string;
  /**
   * Markdown, except for a cell, where it is the output as plain text. Never trusted.
   */
  text: string;
  /**
   * One line: what a cell did, or where a message came from.
   */
  title: string;
  thinking: string;
  code: string;
  /**
   * `running` until it is in the log. Notices and replies use `error` and `interrupted` too.
   */
  status: "running" | "ok" | "error" | "timeout" | "interrupted" | "refused";
  images: Image[];
  /**
   * The absolute path of a file for each of a cell's images, where they were stored.
   */
  imagePaths: string[];
  /**
   * What came with a prompt, a short label each.
   */
  attachments: string[];
  /**
   * Absolute paths of the files that a cell changed, up to 1,000. `prime.changes` has all.
   */
  files: string[];
  /**
   * How many `files` leaves out.
   */
  moreFiles: number;
  durationMs: number | null;
  /**
   * Of a `command`, or of the last command that failed in a cell.
   */
  exitCode: number | null;
  /**
   * For an error: the provider whose key is missing or wrong. `prime.login` stores one.
   */
  login: string | null;
  usage: Totals | null;
  /**
   * A `message` that holds the user's reply to a question or a plan. Show it unfolded.
   */
  fromUser: boolean;
  /**
   * A `message` that holds the findings of `/review`. Show it unfolded.
   */
  isReview: boolean;
  /**
   * The session that sent a message.
   */
  sender: string | null;
}
export interface AgentInfo {
  sessionId: string;
  name: string;
  state: "running" | "idle" | "inactive";
  /**
   * What the agent itself is doing: the first of these that applies.
   */
  phase:
    | "needs_approval"
    | "needs_answer"
    | "running"
    | "waiting"
    | "archived"
    | "failed"
    | "limit"
    | "stopped"
    | "idle"
    | "inactive";
  /**
   * The phase in a few words, on one line. For a running agent, its activity. Never trusted.
   */
  label: string;
  /**
   * How many agents wait for the user, of this one and its descendants.
   */
  needsUser: number;
  /**
   * How many of its descendants are running, those that wait for the user included.
   */
  runningBelow: number;
  /**
   * What a row shows after the label, such as `1 needs you`, `3 running`, `goal` or `2 jobs`.
   */
  badges: string[];
  /**
   * There is work for `prime.abort` to end, here or below.
   */
  canStop: boolean;
  parentId: string | null;
  rootId: string;
  /**
   * Not counting those that are archived.
   */
  childCount: number;
  archivedChildCount: number;
  cwd: string;
  /**
   * For an attempt at a task, the directory in which its evaluation was started.
   */
  origin: string | null;
  /**
   * The other machine on which its cells run. `cwd` then has a copy of its files.
   */
  host: string | null;
  /**
   * A few words on what a running agent is doing.
   */
  activity: string | null;
  delay: Delay | null;
  /**
   * Work beside the turn, such as `Refining`. It makes the phase `running`, but not the state.
   */
  tasks: string[];
  /**
   * How its last turn ended.
   */
  outcome: ("done" | "error" | "limit" | "aborted") | null;
  /**
   * It is not running, and will go on when its descendants have finished.
   */
  waiting: boolean;
  model: string | null;
  thinking: ("off" | "low" | "medium" | "high" | "xhigh" | "max") | null;
  permissions: ("plan" | "ask" | "workspace" | "full") | null;
  usage: Totals;
  treeUsage: Totals;
  contextTokens: number;
  contextWindow: number | null;
  lastActivity: string;
  archived: boolean;
  /**
   * The user's messages that the model has not yet been given.
   */
  queue: QueuedPrompt[];
  approval: Approval | null;
  question: Question | null;
  /**
   * Each goal, heartbeat, autonomous run and running job.
   */
  standing: Standing[];
  /**
   * The text of each of `standing`.
   */
  status: string[];
  /**
   * When the daemon must load it, if it is inactive by then.
   */
  wakeAt: string | null;
}
/**
 * Why the model's reply is not coming. `prime.retry` and `prime.model` end the wait.
 */
export interface Delay {
  kind: "retry" | "silence";
  /**
   * In plain text, with no time in it. Never trusted.
   */
  cause: string;
  /**
   * When the request first failed, or the provider last sent anything.
   */
  since: string;
  /**
   * For a retry: when the next attempt is due.
   */
  until: string | null;
}
export interface QueuedPrompt {
  id: string;
  text: string;
  mode: "steer" | "follow_up";
}
/**
 * A cell, a plan, or something that a program wants, that waits for `prime.approve`.
 */
export interface Approval {
  id: string;
  /**
   * What to show: a cell's code, a plan's Markdown, or else plain text. Never trusted.
   */
  code: string;
  kind: "cell" | "write" | "read" | "network" | "harness" | "plan";
  /**
   * The path, the host or the text. For a plan or a preview, its file, which may be edited.
   */
  subject: string | null;
  program: string | null;
  /**
   * Set for the preview of a refinement. Its `kind` is `harness`, and its `code` is Markdown.
   */
  refinementId: string | null;
}
/**
 * It waits for `prime.answer`. A prompt that is sent to steer the agent answers it too.
 */
export interface Question {
  id: string;
  /**
   * Markdown. Never trusted.
   */
  text: string;
  /**
   * Suggestions, in plain text. Any other answer is taken too.
   */
  options: string[];
  /**
   * The answer is a password. Hide it as it is typed, and keep it in no draft or history.
   */
  secret: boolean;
}
/**
 * Something that goes on between turns.
 */
export interface Standing {
  kind: "goal" | "heartbeat" | "autonomous" | "job";
  /**
   * One line. Never trusted.
   */
  text: string;
  /**
   * The slash command that ends it, to send with `prime.chat`.
   */
  stop: string;
}
export interface AgentsParams {
  /**
   * Absent: the roots.
   */
  parentId?: string | null;
  /**
   * Only sessions of this directory and those below it.
   */
  cwd?: string | null;
  /**
   * For `cwd`, an attempt at a task belongs to its `origin`.
   */
  byOrigin?: boolean;
  /**
   * Include archived sessions.
   */
  archived?: boolean;
  /**
   * Follow each agent with all its descendants, depth first.
   */
  descendants?: boolean;
  /**
   * Only the first so many of the level, and any other that has `canStop`, `needsUser` or
   * `standing`. For more, ask again with a higher limit. Absent: all.
   */
  limit?: number | null;
}
export interface Agents {
  /**
   * Roots, the most recently active first; children, the oldest first.
   */
  agents: AgentInfo[];
  /**
   * How many of the level `limit` has left out.
   */
  more: number;
}
export interface RenameParams {
  sessionId: string;
  name: string;
}
export interface ArchiveParams {
  sessionId: string;
  archived?: boolean;
}
export interface ModelParams {
  sessionId: string;
  model?: string | null;
}
export interface ThinkingParams {
  sessionId: string;
  thinking: "off" | "low" | "medium" | "high" | "xhigh" | "max";
}
export interface SearchParams {
  /**
   * Words that must all occur. The last may be unfinished. Empty: the latest sessions.
   */
  text?: string;
  /**
   * Sessions of this project come first. Absent: the first workspace folder.
   */
  cwd?: string | null;
  limit?: number;
}
export interface SearchHits {
  /**
   * One for each session.
   */
  hits: SearchHit[];
  /**
   * How many sessions match, those beyond `limit` included.
   */
  total: number;
}
export interface SearchHit {
  sessionId: string;
  name: string;
  /**
   * For a subagent, its root's.
   */
  cwd: string;
  lastActivity: string;
  /**
   * For a subagent, the name of its root.
   */
  rootName: string | null;
  /**
   * The entry that matches best.
   */
  entryId: string | null;
  /**
   * One line of plain text around the match. Never trusted.
   */
  snippet: string;
}
export interface ResumeParams {
  /**
   * Words that must all occur. The last may be unfinished. Empty: the latest sessions.
   */
  text?: string;
  /**
   * Sessions of this project come first. Absent: the first workspace folder.
   */
  cwd?: string | null;
  limit?: number;
  /**
   * The session on show, which stays on show if none is opened.
   */
  sessionId?: string | null;
}
export interface DeleteParams {
  sessionId?: string | null;
  /**
   * Delete nothing yet: say what would go, and give `confirm`.
   */
  ask?: boolean;
  /**
   * Another session than `sessionId`, by its id or name. With `--yes` after it, `ask` is off.
   */
  target?: string | null;
}
export interface TreeParams {
  sessionId: string;
  limit?: number | null;
  around?: string | null;
  promptsOnly?: boolean;
  text?: string;
}
export interface Tree {
  leafId: string | null;
  /**
   * In the order to draw them: depth first, older branches first.
   */
  nodes: TreeNode[];
  /**
   * The node that `around` named, or else the leaf.
   */
  focusId: string | null;
  /**
   * How many nodes of the whole tree come before these. 0 if none of them passes the filters.
   */
  earlier: number;
  /**
   * The same for those after. To go on, ask for the page around the first node or the last.
   */
  later: number;
}
export interface TreeNode {
  id: string;
  /**
   * The nearest ancestor that is a node. Bookkeeping lines are not nodes.
   */
  parentId: string | null;
  kind:
    | "user"
    | "assistant"
    | "toolResult"
    | "message"
    | "compaction"
    | "branchSummary"
    | "notice"
    | "command"
    | "aside";
  preview: string;
  timestamp: string;
  label: string | null;
  /**
   * On the path from the first entry to the leaf.
   */
  active: boolean;
  /**
   * How far to indent it, which grows only where the tree branches.
   */
  indent: number;
  /**
   * Its parent has other children too.
   */
  opensBranch: boolean;
}
export interface GotoParams {
  sessionId: string;
  entryId: string;
  restoreFiles?: boolean;
  summarize?: boolean;
}
export interface ForkParams {
  sessionId: string;
  entryId?: string | null;
  restoreFiles?: boolean;
}
export interface LabelParams {
  sessionId: string;
  entryId?: string | null;
  label?: string | null;
}
export interface CompactParams {
  sessionId: string;
  instructions?: string | null;
}
export interface ExportParams {
  sessionId: string;
  format?: "markdown" | "html" | "atif";
  pictureFolder?: string | null;
}
export interface Exported {
  text: string;
  /**
   * For `atif`: each picture in base64, by its file's name.
   */
  pictures: {
    [k: string]: string;
  };
}
export interface ExportFileParams {
  sessionId: string;
  path?: string | null;
}
export interface ImportParams {
  path: string;
  /**
   * Used when the log's own directory does not exist here.
   */
  cwd?: string | null;
}
export interface ChangesParams {
  sessionId: string;
  uri?: string | null;
  byCell?: boolean;
}
export interface Changes {
  /**
   * Oldest first, descendants' included. A hunk is under the newest change that touched it.
   */
  changes: Change[];
  /**
   * The session's directory.
   */
  cwd: string | null;
}
export interface Change {
  id: string;
  sessionId: string;
  /**
   * The cell. Empty for the sum of pending work that is older than `changes.keep_days`.
   */
  entryId: string;
  timestamp: string;
  files: FileChange[];
}
export interface FileChange {
  /**
   * Where the file is now, if a later change has renamed it.
   */
  uri: string;
  kind: "created" | "modified" | "deleted" | "renamed";
  oldUri: string | null;
  /**
   * `pending` while any hunk is.
   */
  state: "pending" | "kept" | "undone";
  hunks: Hunk[];
  /**
   * What hunks cannot show: a binary, a mode, a link, or why it cannot be undone.
   */
  note: string | null;
  undoable: boolean;
  /**
   * Someone else may have made it, so an undo leaves it out unless it is named.
   */
  ambiguous: boolean;
  /**
   * The first 200 URIs, if the row stands for several ignored files. Its own is then no file.
   */
  folded: string[];
}
export interface Hunk {
  id: string;
  state: "pending" | "kept" | "undone";
  /**
   * Where it starts in the file's present text, unsaved text included, from 0.
   */
  line: number;
  /**
   * How many lines it covers there: 0 for a pure removal.
   */
  lineCount: number;
  /**
   * The lines that it took away, without their endings.
   */
  removed: string[];
  added: string[];
  /**
   * Edited since, so it is undone only when it is named.
   */
  overlapped: boolean;
  /**
   * Up to three lines before it, if `context` was asked for.
   */
  above: string[];
  below: string[];
  /**
   * In a notebook, the cell that it starts in, from 0. `line` is then one of the JSON.
   */
  cell: number | null;
  /**
   * Where it starts in that cell's source.
   */
  cellLine: number;
  /**
   * The agent that last touched it.
   */
  sessionId: string;
}
export interface PendingParams {
  sessionId?: string | null;
  /**
   * Take in every recent session of the client's folders. It is implied without `sessionId`.
   */
  workspace?: boolean;
  /**
   * Only this file, or the files in this folder.
   */
  uri?: string | null;
  /**
   * The last page's `next`.
   */
  after?: string | null;
  /**
   * Give each hunk the lines around it.
   */
  context?: boolean;
}
export interface Pending {
  /**
   * By URI. Past 200, the fullest folders take a row each. Open files always have their own.
   *
   * A hunk that another session's has written over is left out for as long as that is pending.
   */
  files: PendingFile[];
  /**
   * Those with pending work, the most recently active first. Their counts cover every page.
   */
  sessions: PendingSession[];
  /**
   * Of files, on every page.
   */
  count: number;
  next: string | null;
}
export interface PendingFile {
  /**
   * Where the file is now, if a later change has renamed it.
   */
  uri: string;
  kind: "created" | "modified" | "deleted" | "renamed";
  oldUri: string | null;
  /**
   * `pending` while any hunk is.
   */
  state: "pending" | "kept" | "undone";
  hunks: Hunk[];
  /**
   * What hunks cannot show: a binary, a mode, a link, or why it cannot be undone.
   */
  note: string | null;
  undoable: boolean;
  /**
   * Someone else may have made it, so an undo leaves it out unless it is named.
   */
  ambiguous: boolean;
  /**
   * The first 200 URIs, if the row stands for several ignored files. Its own is then no file.
   */
  folded: string[];
  /**
   * The root, or the session that was asked about.
   */
  sessionId: string;
  /**
   * If the row is a folder: for how many of that session's files. Its `uri` opens it.
   */
  files: number;
}
export interface PendingSession {
  sessionId: string;
  name: string;
  files: number;
}
export interface ReviewParams {
  /**
   * Null for the whole workspace.
   */
  sessionId: string | null;
  /**
   * As in `prime.changes.pending`.
   */
  workspace?: boolean;
  /**
   * Only this file, or the files in this folder.
   */
  uri?: string | null;
  /**
   * In place of `uri`: a name from the session's directory. With `:LINE`, the hunk there.
   */
  path?: string | null;
  changeId?: string | null;
  hunkId?: string | null;
  /**
   * If an undo cannot restore some file, it fails and does nothing, until it is sent again.
   */
  warn?: boolean;
}
export interface Reviewed {
  reply: string | null;
  refused: string[];
}
export interface CommentParams {
  sessionId: string;
  hunkId: string;
  text: string;
}
export interface OriginalParams {
  sessionId: string | null;
  workspace?: boolean;
  uri: string;
}
export interface Original {
  text: string;
}
export interface StartReviewParams {
  sessionId: string;
  branch?: string | null;
}
export interface FindingsParams {
  /**
   * Absent: every workspace folder.
   */
  cwd?: string | null;
}
export interface ReviewFindings {
  /**
   * Those whose lines have not been rewritten.
   */
  findings: ReviewFinding[];
}
export interface ReviewFinding {
  /**
   * From 1, as in the message that lists them.
   */
  number: number;
  uri: string;
  /**
   * In the file's present text, unsaved text included, from 0.
   */
  line: number;
  /**
   * That line, without its ending.
   */
  text: string;
  severity: "error" | "warning" | "information";
  /**
   * Plain text. Never trusted.
   */
  message: string;
}
export interface HarnessParams {
  sessionId?: string | null;
  cwd?: string | null;
}
export interface HarnessListing {
  entries: HarnessItem[];
  /**
   * A sentence for each file that could not be used.
   */
  problems: string[];
}
export interface HarnessItem {
  kind: "prompt" | "memory" | "skill" | "subagent";
  id: string;
  title: string;
  summary: string;
  scope: "session" | "project" | "global";
  /**
   * The Markdown file, which can be edited by hand.
   */
  path: string;
  /**
   * prime-lsp changes only its `own` entries, and only those can be shared.
   */
  source: "own" | "repository" | "home";
  /**
   * The file of a different entry with this id, which this one takes the place of.
   */
  hides: string | null;
  verdict: Verdict;
  /**
   * An estimate of what it adds to every request. 0 if the system prompt does not name it.
   */
  tokens: number;
}
export interface Verdict {
  result: "helped" | "harmed" | "inconclusive" | "untested";
  /**
   * What the result rests on, or why there was no test.
   */
  reason: string;
  withIt: Tally;
  withoutIt: Tally;
  /**
   * The one that made the replays. The verdict says nothing of another.
   */
  model: string | null;
  timestamp: string | null;
  replays: Replay[];
}
export interface Tally {
  runs: number;
  passed: number;
  /**
   * The mean of a run.
   */
  tokens: number;
}
export interface Replay {
  /**
   * It is in no list of sessions, but opens like any other until its case is deleted.
   */
  sessionId: string;
  caseId: string;
  /**
   * Its harness had the text under test.
   */
  withIt: boolean;
  /**
   * `tampered` changed the check's files, and counts as failed. An `error` is not counted.
   */
  outcome: "passed" | "failed" | "tampered" | "error";
  tokens: number;
}
export interface ShareParams {
  sessionId?: string | null;
  cwd?: string | null;
  /**
   * Each is `ID`, or `KIND/ID` where two kinds have that id.
   *
   * @minItems 1
   */
  ids: string[];
  /**
   * Replace a different version that the repository has.
   */
  overwrite?: boolean;
}
export interface EntryParams {
  sessionId?: string | null;
  cwd?: string | null;
  /**
   * An entry's, as `prime.harness` gives it.
   */
  path: string;
}
export interface RefineParams {
  sessionId: string;
  instructions?: string | null;
  scope?: "session" | "project" | "global";
  prove?: boolean;
  preview?: boolean;
  answer?: ("accept" | "drop") | null;
}
export interface HistoryParams {
  sessionId?: string | null;
  cwd?: string | null;
  /**
   * Also list what cells wrote with `rlm.harness`.
   */
  direct?: boolean;
}
export interface Refinements {
  /**
   * Oldest first.
   */
  refinements: Refinement[];
  /**
   * A sentence for each record that could not be read.
   */
  problems: string[];
}
export interface Refinement {
  id: string;
  sessionId: string;
  timestamp: string;
  trigger:
    | "user"
    | "agent"
    | "repeated_failure"
    | "correction"
    | "review"
    | "compaction"
    | "rollback"
    | "cell";
  scope: "session" | "project" | "global";
  instructions: string | null;
  summary: string;
  rationale: string;
  expectedOutcome: string;
  evidence: Evidence[];
  edits: RefinementEdit[];
  outcome: "applied" | "unchanged" | "rejected" | "failed" | "rolled_back";
  /**
   * Why it was rejected or failed.
   */
  reason: string | null;
  /**
   * For a rollback, the refinement that it undid.
   */
  reverts: string | null;
  /**
   * How many sessions have since started with one of its entries in their prompt.
   */
  sessions: number;
  /**
   * How often its entries have since been fetched, called or given to a subagent.
   */
  uses: number;
  /**
   * The error that triggered it.
   */
  error: string | null;
  /**
   * How often the error that triggered it has come back; null if no error did.
   */
  recurrences: number | null;
  verdict: Verdict;
}
export interface Evidence {
  entryId: string;
  preview: string;
}
export interface RefinementEdit {
  action: "create" | "update" | "delete";
  kind: "prompt" | "memory" | "skill" | "subagent";
  id: string;
  title: string;
  reason: string;
  before: string | null;
  after: string | null;
  /**
   * Unified.
   */
  diff: string;
}
export interface RollbackParams {
  sessionId?: string | null;
  cwd?: string | null;
  refinementId: string;
}
export interface HarnessCheckParams {
  sessionId: string;
  ids?: string[];
}
export interface ModelChoices {
  models: ModelChoice[];
  default: string | null;
  /**
   * Why there is no default, with the remedy.
   */
  problem: string | null;
  /**
   * Those for which `prime.login` stores a key.
   */
  providers: string[];
}
export interface ModelChoice {
  name: string;
  detail: string;
  /**
   * It can be used once `prime.models.download` has fetched it.
   */
  needsDownload: boolean;
}
export interface LoginParams {
  provider: string;
  /**
   * Null forgets the stored key.
   */
  key: string | null;
}
export interface DownloadParams {
  /**
   * `local/OWNER/REPOSITORY/FILE.gguf`. Absent: the one that `local` stands for.
   */
  model?: string | null;
  /**
   * `describe` fetches nothing: call it for the size before asking the user, and for progress.
   */
  action?: "describe" | "start" | "cancel";
}
export interface Download {
  model: string;
  state: "absent" | "running" | "done" | "failed";
  /**
   * The host that it comes from.
   */
  source: string;
  file: string;
  size: number;
  /**
   * In bytes, as `size` is. What an interrupted download received is kept.
   */
  received: number;
  /**
   * Why it failed, with the remedy.
   */
  problem: string | null;
}
export interface PermissionsParams {
  sessionId: string;
  permissions: "plan" | "ask" | "workspace" | "full";
}
export interface ApproveParams {
  sessionId: string;
  approvalId: string;
  decision: "once" | "turn" | "always" | "refuse";
  reason?: string | null;
}
export interface TrustParams {
  cwd?: string | null;
  trusted?: boolean;
}
export interface LineParams {
  sessionId: string;
  line?: string;
}
export interface ExperimentParams {
  sessionId: string;
  attempt?: number | null;
  width?: number;
}
/**
 * The session's latest experiment, ready to draw. None of its text is trusted.
 */
export interface ExperimentView {
  /**
   * Without the attempts' diffs and output.
   */
  experiment: Experiment | null;
  heading: string;
  /**
   * Lines of text, for a font of fixed width.
   */
  plot: string[];
  /**
   * The same plot. Its axes are in `currentColor`.
   */
  svg: string;
  /**
   * The table: a row of headings, then one for each attempt.
   */
  cells: string[][];
  /**
   * The same rows, aligned.
   */
  table: string[];
  /**
   * Of the attempt that was asked for: its verdict and output as `#` lines, then its diff.
   */
  detail: string | null;
}
export interface Jobs {
  reply: string | null;
  jobs: JobInfo[];
}
export interface JobInfo {
  id: string;
  /**
   * The agent that started it.
   */
  sessionId: string;
  name: string;
  /**
   * Never trusted.
   */
  command: string;
  /**
   * `lost`: it ended with its session's worker, in a crash, an upgrade or a shutdown.
   */
  state: "running" | "exited" | "stopped" | "lost";
  /**
   * Set once it has exited. Negative for a signal.
   */
  exitCode: number | null;
  startedAt: string;
}
export interface JobParams {
  sessionId: string;
  job: string;
}
export interface JobOutput {
  job: JobInfo;
  /**
   * The end of its output, as plain text. Never trusted.
   */
  text: string;
}
export interface EditorRequests {
  /**
   * Give the buffer's present text.
   */
  "prime/buffer": {
    params: DocumentParams;
    result: BufferText;
  };
  /**
   * Save the buffer with no prompt, no change of focus and, where possible, no formatter.
   */
  "prime/save": {
    params: DocumentParams;
    result: Acted;
  };
  /**
   * The disk has changed: reload the buffer if it is clean, even if it is hidden.
   */
  "prime/reload": {
    params: DocumentParams;
    result: Acted;
  };
  /**
   * The disk has changed: keep the buffer's unsaved text, and let the next save pass unwarned.
   */
  "prime/rebase": {
    params: DocumentParams;
    result: Acted;
  };
  /**
   * Add, remove and edit cells of an open notebook, in one step. Other cells keep their outputs.
   */
  "prime/cells": {
    params: CellsParams;
    result: Acted;
  };
  /**
   * Ask the editor's language servers.
   */
  "prime/language": {
    params: LanguageParams;
    result: LanguageAnswer;
  };
}
export interface DocumentParams {
  /**
   * That of a notebook which is open by its cells ends in `#cells`.
   */
  uri: string;
}
export interface BufferText {
  /**
   * As it would be saved, without a BOM. Null when the editor does not have the file.
   */
  text: string | null;
  /**
   * What `workspace/applyEdit` will name. It changes whenever the text does.
   */
  version?: number;
  dirty?: boolean;
  /**
   * The editor's name for the encoding in which it would save.
   */
  encoding?: string;
  /**
   * False if `prime/save` would run a formatter now. The server then writes the file itself.
   */
  savesExactly?: boolean;
}
export interface Acted {
  ok: boolean;
  reason?: string | null;
}
/**
 * Indexes count the cells as they are before the edit.
 */
export interface CellsParams {
  /**
   * That of a notebook which is open by its cells ends in `#cells`.
   */
  uri: string;
  /**
   * Each cell's source. If the notebook has others by now, refuse.
   */
  expected: string[];
  sources: CellSource[];
  /**
   * In order.
   */
  splices: CellSplice[];
}
export interface CellSource {
  index: number;
  source: string;
}
export interface CellSplice {
  start: number;
  end: number;
  cells: NotebookCell[];
}
export interface NotebookCell {
  /**
   * `code`, `markdown` or `raw`.
   */
  kind: string;
  source: string;
  /**
   * As an `.ipynb` file holds them.
   */
  outputs: {
    [k: string]: unknown;
  }[];
  executionCount: number | null;
  /**
   * The index of the cell whose metadata it takes over.
   */
  replaces: number | null;
}
export interface LanguageParams {
  method: "diagnostics" | "definition" | "references" | "hover" | "symbols" | "rename";
  /**
   * Absent: the whole workspace, for `diagnostics` and `symbols`. Load the file if need be.
   */
  uri: string | null;
  position: Position | null;
  query: string | null;
  newName: string | null;
  /**
   * For `diagnostics`: wait this long for a new report, unless no server has the file.
   */
  waitMs: number;
}
/**
 * One field is set, or `error`. A rename is not applied by the editor.
 */
export interface LanguageAnswer {
  diagnostics?: Diagnostic[];
  /**
   * `{uri, range}`.
   */
  locations?: {
    [k: string]: unknown;
  }[];
  hover?: string | null;
  /**
   * `{name, kind, container?, uri, range}`, flattened; `kind` is LSP's number.
   */
  symbols?: {
    [k: string]: unknown;
  }[];
  /**
   * `{uri, range, newText}`.
   */
  edits?: {
    [k: string]: unknown;
  }[];
  error?: string | null;
}
/**
 * Replace the entry that has this id, or else append it.
 */
export interface EntryEvent {
  sessionId: string;
  /**
   * Rises with each event of a session.
   */
  seq: number;
  type: "entry";
  entry: Entry;
}
/**
 * Append to a field of a running entry.
 */
export interface DeltaEvent {
  sessionId: string;
  /**
   * Rises with each event of a session.
   */
  seq: number;
  type: "delta";
  id: string;
  field: "text" | "thinking";
  text: string;
}
/**
 * Replace what is known of the agent. Attached clients get their descendants' too.
 */
export interface AgentEvent {
  sessionId: string;
  /**
   * Rises with each event of a session.
   */
  seq: number;
  type: "agent";
  agent: AgentInfo;
}
/**
 * Replace the session's copy with `snapshot`, or, if `sessionId` is empty, all rows.
 */
export interface ResetEvent {
  sessionId: string;
  /**
   * Rises with each event of a session.
   */
  seq: number;
  type: "reset";
  /**
   * What `prime.attach` would return. Null if `sessionId` is empty or the log cannot be read.
   */
  snapshot: Snapshot | null;
  /**
   * If `sessionId` is empty: the rows that the client's `prime.agents` calls would now return.
   */
  agents: AgentInfo[] | null;
}
/**
 * Ask again for this topic, if it is on show. Every client gets it.
 */
export interface ChangedEvent {
  sessionId: string;
  /**
   * Rises with each event of a session.
   */
  seq: number;
  type: "changed";
  topic: "changes" | "harness" | "findings" | "experiment";
  /**
   * If only these files' hunks can have changed, as after typing.
   */
  uris: string[] | null;
}
/**
 * The session has been deleted: forget it. Every client gets one for each agent of the tree.
 */
export interface RemovedEvent {
  sessionId: string;
  /**
   * Rises with each event of a session.
   */
  seq: number;
  type: "removed";
}
