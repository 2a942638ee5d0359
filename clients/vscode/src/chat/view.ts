import * as vscode from "vscode";
import { activeContext, workingDirectory } from "../editor/context";
import { asOpened } from "../editor/paths";
import type { ChatParams, ChatResult, PromptContext } from "../protocol";
import { background, command, execute, messageOf, own } from "../registry";
import { throttle } from "../throttle";
import { frameOf, type Sources } from "./frame";
import { openLink } from "./links";
import { ACTIONS, type Call, type Host, type TranscriptEvent, type Update } from "./messages";
import { pageHtml } from "./page";

const BATCH_MS = 30;

/** The command that opens each view that a slash command can ask for. */
const VIEWS: Record<NonNullable<ChatResult["view"]>, string> = {
  agents: "showAgents",
  tree: "showTree",
  changes: "changes.focus",
  harness: "harness.focus",
  refinements: "showRefinements",
  models: "pickModel",
};

/** The extension's side of the chat page. */
export class ChatView implements vscode.WebviewViewProvider {
  private readonly registration = vscode.window.registerWebviewViewProvider("primeLsp.chat", this, {
    webviewOptions: { retainContextWhenHidden: true },
  });
  private view: vscode.WebviewView | undefined;
  private ready = false;
  /** What must not be lost while the page loads. The rest is sent afresh when it has. */
  private early: Update[] = [];
  private events: TranscriptEvent[] = [];
  private lastFrame = "";

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly sources: Sources,
  ) {
    const { setup, agents, conversation, review } = sources;
    own(conversation.onSwitch(({ created }) => this.showSession(created)));
    own(
      conversation.onSnapshot(({ entries, hasMore }) => {
        this.events = [];
        this.postFrame();
        this.post({ type: "page", page: { entries, hasMore } });
      }),
    );
    own(
      conversation.onEvent((event) => {
        this.events.push(event);
        this.flushEvents();
      }),
    );
    own(conversation.onFailure((text) => this.post({ type: "failure", text })));
    own(setup.onChange(this.refresh));
    own(agents.onChange(this.refresh));
    own(review.onChange(this.refresh));
    own(vscode.window.onDidChangeActiveTextEditor(this.refresh));
    own(vscode.window.onDidChangeTextEditorSelection(this.refresh));
    command("focusChat", () => this.focus());
    command("resume", () => conversation.send({ text: "" }));
    command("newSession", () => Promise.all([conversation.open(undefined), this.focus()]));
  }

  dispose(): void {
    this.registration.dispose();
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    const dist = vscode.Uri.joinPath(this.context.extensionUri, "dist");
    this.view = view;
    view.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [dist] };
    view.webview.html = pageHtml(view.webview, dist);
    view.webview.onDidReceiveMessage((call: Call) => this.answer(call));
    view.onDidDispose(() => {
      this.view = undefined;
      this.ready = false;
    });
  }

  shows(sessionId: string): boolean {
    return !!this.view?.visible && this.sources.conversation.sessionId === sessionId;
  }

  async focus(): Promise<void> {
    await execute("chat.focus");
    this.postWhenReady({ type: "focus" });
  }

  addToDraft(text: string): void {
    this.postWhenReady({ type: "draft", text });
  }

  /** Send a prompt from the editor, and show the chat while the focus stays there. */
  async ask(text: string, context: PromptContext, writes = false): Promise<void> {
    await execute("chat.focus", { preserveFocus: true });
    try {
      const file = writes && context.activeFile;
      if (file) await this.sources.conversation.openOneThatCanWrite(vscode.Uri.parse(file));
      await this.send({ text, context, mode: "follow_up" });
    } catch (error) {
      this.addToDraft(text);
      throw error;
    }
  }

  readonly refresh = throttle(BATCH_MS, () => this.postFrame());

  private readonly flushEvents = throttle(BATCH_MS, () => {
    if (this.events.length) this.post({ type: "events", events: this.events });
    this.events = [];
  });

  private readonly host: Host = {
    ready: async () => {
      this.ready = true;
      this.lastFrame = "";
      this.showSession(false);
      for (const update of this.early.splice(0)) this.post(update);
      await this.sources.conversation.attach();
    },
    send: ({ text, mode, images, withEditorContext }) =>
      this.send({ text, mode, context: { ...(withEditorContext && activeContext()), images } }),
    saveDraft: async (sessionId, text) => {
      await this.context.workspaceState.update(draftKey(sessionId), text || undefined);
    },
    older: async (before) => {
      const { entries, hasMore } = await this.sources.server.call("prime.attach", {
        ...this.session(),
        before,
      });
      return { entries, hasMore };
    },
    complete: async (prefix) => {
      const { sessionId } = this.sources.conversation;
      const params = { prefix, sessionId, cwd: this.directory() };
      return (await this.sources.server.call("prime.complete", params)).items;
    },
    unqueue: async (id) =>
      (await this.sources.server.call("prime.unqueue", { ...this.session(), id })).draft ?? "",
    approve: async (params) => {
      await this.sources.server.call("prime.approve", params);
    },
    fork: (entryId) => execute("fork", entryId),
    openSession: (sessionId) => execute("openAgent", sessionId),
    openChanges: (path) => execute("openDiff", asOpened(path)),
    openLink: (href) => openLink(href, this.directory() ?? "/"),
    copy: async (text) => vscode.env.clipboard.writeText(text),
    run: async (action) => {
      if (ACTIONS.includes(action)) await execute(action);
    },
  };

  private async answer({ id, method, args }: Call): Promise<void> {
    try {
      const value: unknown = await Reflect.apply(this.host[method], undefined, args);
      this.post({ type: "answer", id, value });
    } catch (error) {
      this.post({ type: "answer", id, error: messageOf(error) });
    }
  }

  private async send(
    message: Pick<ChatParams, "text" | "mode" | "context">,
  ): Promise<string | null> {
    const { setup, conversation } = this.sources;
    const { draft, view, reply } = await conversation.send(message);
    // The model may have been set up outside the editor.
    if (setup.problem) background(setup.checkModels());
    if (draft) this.addToDraft(draft);
    if (!view) return reply;
    void execute(VIEWS[view]);
    return null;
  }

  private session(): { sessionId: string } {
    return { sessionId: this.sources.conversation.requireSession() };
  }

  private directory(): string | undefined {
    return this.sources.conversation.agent?.cwd ?? workingDirectory();
  }

  private showSession(created: boolean): void {
    const { sessionId } = this.sources.conversation;
    // What was typed while the session was being made stays in the box, and is that session's.
    if (created) background(this.host.saveDraft(undefined, ""));
    const draft = created ? undefined : this.context.workspaceState.get(draftKey(sessionId), "");
    this.events = [];
    this.post({ type: "session", sessionId, draft });
    this.postFrame();
  }

  private postFrame(): void {
    if (!this.ready) return;
    const frame = frameOf(this.sources);
    const drawn = JSON.stringify(frame);
    if (drawn !== this.lastFrame) this.post({ type: "frame", frame });
    this.lastFrame = drawn;
  }

  private postWhenReady(update: Update): void {
    if (this.ready) this.post(update);
    else this.early.push(update);
  }

  private post(update: Update): void {
    if (this.ready) void this.view?.webview.postMessage(update);
  }
}

function draftKey(sessionId: string | undefined): string {
  return `draft:${sessionId ?? "new"}`;
}
