import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { AgentStore } from "../agents/store";
import { workingDirectory } from "../editor/context";
import { chosenInterpreter } from "../editor/interpreter";
import { asOpened } from "../editor/paths";
import type { AgentInfo, ChatParams, ChatResult, Snapshot } from "../protocol";
import { background, messageOf, own } from "../registry";
import type { Server } from "../server/connection";
import type { Choices, TranscriptEvent } from "./messages";

type Message = Pick<ChatParams, "text" | "mode" | "context">;

/** The session that this window has open: attaching to it, and sending to it. */
export class Conversation {
  sessionId: string | undefined;
  /** What the next new session starts with. */
  private pending: Choices;
  /** Making a session and changing its settings, one at a time and in the user's order. */
  private preparing: Promise<unknown> = Promise.resolve();
  private readonly switches = own(new vscode.EventEmitter<{ created: boolean }>());
  private readonly snapshots = own(new vscode.EventEmitter<Snapshot>());
  private readonly events = own(new vscode.EventEmitter<TranscriptEvent>());
  private readonly failures = own(new vscode.EventEmitter<string>());

  readonly onSwitch = this.switches.event;
  readonly onSnapshot = this.snapshots.event;
  readonly onEvent = this.events.event;
  readonly onFailure = this.failures.event;

  constructor(
    private readonly state: vscode.Memento,
    private readonly server: Server,
    private readonly agents: AgentStore,
  ) {
    this.sessionId = state.get("session");
    this.pending = state.get("choices", {});
    own(server.onConnect(() => void this.attach()));
    own(
      server.onEvent((event) => {
        if (event.sessionId !== this.sessionId) return;
        if (event.type === "entry" || event.type === "delta") this.events.fire(event);
        else if (event.type === "reset" && event.snapshot) this.show(event.snapshot);
        else if (event.type === "reset") void this.attach(); // To learn why there is no snapshot.
      }),
    );
  }

  get agent(): AgentInfo | undefined {
    return this.agents.get(this.sessionId);
  }

  get rootId(): string | undefined {
    return this.agent?.rootId;
  }

  /** What the next message runs with. Nothing is known of a session until it is attached. */
  get choices(): Choices {
    return this.sessionId ? (this.agent ?? {}) : this.pending;
  }

  requireSession(): string {
    if (!this.sessionId)
      throw new Error("No session is open: send a message, or pick one in Agents.");
    return this.sessionId;
  }

  /** Show this session, or with none the page that starts one. */
  async open(sessionId: string | undefined, created = false): Promise<void> {
    const left = this.sessionId;
    if (sessionId === left) return;
    this.sessionId = sessionId;
    background(this.state.update("session", sessionId));
    if (left) background(this.server.call("prime.detach", { sessionId: left }));
    this.switches.fire({ created });
    await this.attach();
  }

  /** The open session or its nearest ancestor that works where the file is, or else a new one. */
  async openOneThatCanWrite(file: vscode.Uri): Promise<void> {
    const folder = vscode.workspace.getWorkspaceFolder(file);
    const canWrite = ({ cwd, parentId, permissions }: AgentInfo) => {
      const place = asOpened(cwd);
      const isThere =
        file.path.startsWith(`${place.path}/`) ||
        (folder ? vscode.workspace.getWorkspaceFolder(place) === folder : !parentId);
      return isThere && !(parentId && permissions === "plan");
    };
    let { agent } = this;
    if (!agent) return;
    while (agent && !canWrite(agent)) agent = this.agents.get(agent.parentId ?? undefined);
    await this.open(agent?.sessionId);
  }

  /** Get the newest page, then the events that follow it. A failure goes to `onFailure`. */
  async attach(): Promise<void> {
    const { sessionId } = this;
    if (!sessionId || !this.server.running) return;
    try {
      const snapshot = await this.server.call("prime.attach", { sessionId });
      if (sessionId === this.sessionId) this.show(snapshot);
    } catch (error) {
      if (sessionId === this.sessionId) this.failures.fire(messageOf(error));
    }
  }

  /** Resolves once a session that is being made here, if any, is the open one. */
  async settled(): Promise<void> {
    await this.preparing;
  }

  async send(message: Message): Promise<ChatResult> {
    // A second message, sent before the first has made the session, belongs in the same one.
    const made = await this.prepare(async () =>
      this.sessionId ? undefined : this.deliver(message),
    );
    return made ?? this.deliver(message);
  }

  /** Send to an agent without opening it. */
  async sendTo(sessionId: string, text: string): Promise<ChatResult> {
    const result = await this.server.call("prime.chat", {
      sessionId,
      text,
      python: chosenInterpreter(this.agents.get(sessionId)?.cwd),
      messageId: randomUUID(),
    });
    if (result.sessionId !== this.sessionId) {
      await this.server.call("prime.detach", { sessionId: result.sessionId });
    }
    return result;
  }

  /** Set it in the open session, or keep it for the one about to be made. */
  async choose(choice: Choices, set: (sessionId: string) => Promise<unknown>): Promise<void> {
    await this.prepare(() => (this.sessionId ? set(this.sessionId) : this.keep(choice)));
  }

  private prepare<T>(step: () => Promise<T>): Promise<T> {
    const done = this.preparing.then(step);
    this.preparing = Promise.allSettled([done]);
    return done;
  }

  private async keep(choice: Choices): Promise<void> {
    this.pending = { ...this.pending, ...choice };
    await this.state.update("choices", this.pending);
  }

  private async deliver(message: Message): Promise<ChatResult> {
    const { sessionId } = this;
    const cwd = workingDirectory();
    if (!sessionId && !cwd)
      throw new Error("Open a folder first, so that the agent has somewhere to work.");
    const target = sessionId ? { sessionId } : { cwd, ...this.pending };
    const result = await this.server.call("prime.chat", {
      ...message,
      ...target,
      python: chosenInterpreter(sessionId ? this.agent?.cwd : cwd),
      messageId: randomUUID(),
    });
    // A command such as `/help` makes no session.
    if (!result.sessionId) return result;
    // Permissions are chosen for one session, and do not outlast it.
    if (!sessionId) background(this.keep({ permissions: undefined }));
    if (this.sessionId === sessionId) await this.open(result.sessionId, !sessionId);
    return result;
  }

  private show(snapshot: Snapshot): void {
    const { ancestors, agent, children, deeper } = snapshot;
    this.agents.adopt(agent.rootId);
    this.agents.learn([...ancestors, agent, ...children, ...deeper]);
    this.snapshots.fire(snapshot);
  }
}
