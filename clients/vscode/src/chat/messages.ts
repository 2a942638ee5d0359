// The contract between the extension and the chat page.
import type { Standing } from "../format";
import type {
  AgentInfo,
  Approval,
  ApproveParams,
  ChatParams,
  Completion,
  DeltaEvent,
  Entry,
  EntryEvent,
  Image,
} from "../protocol";

/** The commands, under `primeLsp.`, that the page may run. */
export const ACTIONS = [
  "abort",
  "changes.focus",
  "checkModels",
  "downloadModel",
  "installServer",
  "jobs",
  "keepSession",
  "login",
  "manageTrust",
  "newSession",
  "pickModel",
  "pickPermissions",
  "pickThinking",
  "restartServer",
  "resume",
  "setServerPath",
  "showAgents",
  "showLog",
  "undoSession",
] as const;
export type Action = (typeof ACTIONS)[number];

export interface Remedy {
  title: string;
  action: Action;
}

export interface Problem {
  title: string;
  text: string;
  remedies: Remedy[];
}

export interface AgentRow {
  sessionId: string;
  name: string;
  standing: Standing;
}

export type Choices = Pick<ChatParams, "model" | "thinking" | "permissions">;

/** Everything on the page but the transcript. */
export interface Frame {
  agent?: AgentInfo;
  ancestors: AgentRow[];
  children: AgentRow[];
  /** Sessions to go back to, for a page that has none. */
  recent: AgentRow[];
  /** The agent's own, and its descendants'. */
  approvals: (Approval & { sessionId: string; name: string })[];
  choices: Choices;
  problem?: Problem;
  editorContext?: string;
  changes: { files: number; added: number; removed: number };
}

export interface Page {
  entries: Entry[];
  hasMore: boolean;
}

export type TranscriptEvent = EntryEvent | DeltaEvent;

export interface Prompt {
  text: string;
  mode: ChatParams["mode"];
  images: Image[];
  withEditorContext: boolean;
}

/** What the page can ask of the extension. */
export interface Host {
  ready: () => Promise<void>;
  /** Gives a slash command's reply, if there is one to show. */
  send: (prompt: Prompt) => Promise<string | null>;
  saveDraft: (sessionId: string | undefined, text: string) => Promise<void>;
  older: (before: string) => Promise<Page>;
  complete: (prefix: string) => Promise<Completion[]>;
  /** Gives the text of the prompt that was taken back. */
  unqueue: (id: string) => Promise<string>;
  approve: (params: ApproveParams) => Promise<void>;
  fork: (entryId: string) => Promise<void>;
  openSession: (sessionId: string) => Promise<void>;
  openChanges: (path: string) => Promise<void>;
  openLink: (href: string) => Promise<void>;
  copy: (text: string) => Promise<void>;
  run: (action: Action) => Promise<void>;
}

export interface Call {
  id: number;
  method: keyof Host;
  args: unknown[];
}

export type Update =
  /** Another session is on show. Without `draft`, the message box keeps its text. */
  | { type: "session"; sessionId?: string; draft?: string }
  | { type: "page"; page: Page }
  | { type: "events"; events: TranscriptEvent[] }
  | { type: "frame"; frame: Frame }
  /** Add this to the message box. */
  | { type: "draft"; text: string }
  | { type: "failure"; text: string }
  | { type: "focus" }
  | { type: "answer"; id: number; value?: unknown; error?: string };
