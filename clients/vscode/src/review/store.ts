import * as vscode from "vscode";
import type { Conversation } from "../chat/conversation";
import { asOpened } from "../editor/paths";
import type { Hunk, PendingFile, PendingSession } from "../protocol";
import { background, own, setContext } from "../registry";
import type { Server } from "../server/connection";
import { coalesce, throttle } from "../throttle";

/** A hunk, with the session under which it is listed. */
export type ListedHunk = Hunk & { rootId: string };

/** What one session has left to review in one file, or in a folder of many. */
export interface ChangedFile extends Omit<PendingFile, "uri" | "hunks"> {
  uri: vscode.Uri;
  hunks: ListedHunk[];
  added: number;
  removed: number;
}

export interface Page {
  files: ChangedFile[];
  sessions: PendingSession[];
  count: number;
  next: string | null;
}

/** Which page: of a file or folder, of one session's work, after an earlier page. */
export interface Place {
  uri?: string;
  sessionId?: string;
  after?: string;
}

const BURST_MS = 150;

function changedFile(file: PendingFile): ChangedFile {
  const lines = (side: "added" | "removed") =>
    file.hunks.reduce((sum, hunk) => sum + hunk[side].length, 0);
  return {
    ...file,
    uri: asOpened(vscode.Uri.parse(file.uri).fsPath),
    hunks: file.hunks.map((hunk) => ({ ...hunk, rootId: file.sessionId })),
    added: lines("added"),
    removed: lines("removed"),
  };
}

/** The pending work of the workspace's recent sessions, and of the open one. */
export class Review {
  /** The first page. */
  top: Page = { files: [], sessions: [], count: 0, next: null };
  private byPath = new Map<string, ChangedFile[]>();
  /** The files to ask about again, or undefined for all. */
  private stale: Set<string> | undefined;
  private readonly changes = own(new vscode.EventEmitter<void>());
  readonly onChange = this.changes.event;

  constructor(
    private readonly server: Server,
    private readonly conversation: Conversation,
  ) {
    const refresh = () => background(this.refresh());
    const updateSoon = throttle(BURST_MS, () => background(this.update()));
    own(server.onStale(refresh));
    own(conversation.onSwitch(refresh));
    own(conversation.onSnapshot(refresh));
    own(
      server.onEvent((event) => {
        if (event.type === "agent") {
          const listed = this.top.sessions.find(({ sessionId }) => sessionId === event.sessionId);
          if (listed && listed.name !== event.agent.name) refresh();
        }
        if (event.type !== "changed" || event.topic !== "changes") return;
        if (!event.uris) this.stale = undefined;
        for (const uri of event.uris ?? []) this.stale?.add(uri);
        updateSoon();
      }),
    );
  }

  get files(): ChangedFile[] {
    return this.top.files;
  }

  /** Of files, on every page. */
  get count(): number {
    return this.top.count;
  }

  get scope(): { sessionId: string | null; workspace: true } {
    return { sessionId: this.conversation.rootId ?? null, workspace: true };
  }

  /** A row for each session that has changed it. */
  rows(uri: vscode.Uri | undefined): ChangedFile[] {
    return (uri?.scheme === "file" && this.byPath.get(uri.fsPath)) || [];
  }

  hunks(uri: vscode.Uri | undefined): ListedHunk[] {
    return this.rows(uri)
      .flatMap((row) => row.hunks)
      .sort((a, b) => a.line - b.line);
  }

  async page({ sessionId, ...place }: Place = {}): Promise<Page> {
    const scope = sessionId ? { sessionId } : this.scope;
    const page = await this.server.call("prime.changes.pending", { ...scope, ...place });
    return { ...page, files: page.files.map(changedFile) };
  }

  refresh(): Promise<void> {
    this.stale = undefined;
    return this.update();
  }

  private readonly update = coalesce(async () => {
    const { stale } = this;
    if (stale?.size === 0 || !this.server.running) return;
    this.stale = new Set();
    const isInPlace = stale && (await Promise.all([...stale].map((uri) => this.replace(uri))));
    if (!isInPlace?.every(Boolean)) this.top = await this.page();
    this.byPath = new Map();
    for (const file of this.files) this.byPath.set(file.uri.fsPath, [...this.rows(file.uri), file]);
    setContext("hasChanges", this.count > 0);
    setContext("changedPaths", [...this.byPath.keys()]);
    this.changes.fire();
  });

  /** False if the file has gained or lost a row, which changes the counts. */
  private async replace(uri: string): Promise<boolean> {
    const old = this.rows(asOpened(vscode.Uri.parse(uri).fsPath));
    const { files } = await this.page({ uri });
    const pairs = new Map(
      old.map((row) => [row, files.find((f) => f.sessionId === row.sessionId)]),
    );
    this.top.files = this.files.map((row) => pairs.get(row) ?? row);
    return files.length === old.length && [...pairs.values()].every(Boolean);
  }
}
