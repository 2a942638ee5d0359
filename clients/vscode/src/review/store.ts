import * as vscode from "vscode";
import type { Conversation } from "../chat/conversation";
import { asOpened } from "../editor/paths";
import type { Change, FileChange, Hunk } from "../protocol";
import { background, own, setContext } from "../registry";
import type { Server } from "../server/connection";
import { coalesce, throttle } from "../throttle";

/** All that is still to review in one file, whichever cells did it. */
export interface ChangedFile {
  uri: vscode.Uri;
  kind: FileChange["kind"];
  /** From the top of the file down. */
  hunks: Hunk[];
  notes: string[];
  /** The files that this row stands for, if it is the one for those that git ignores. */
  folded: string[];
  added: number;
  removed: number;
}

const TYPING_MS = 200;

function pendingFiles(changes: Change[]): ChangedFile[] {
  const files = new Map<string, ChangedFile>();
  for (const { uri, kind, state, hunks, note, ambiguous, folded } of changes.flatMap(
    (each) => each.files,
  )) {
    if (state !== "pending") continue;
    const file = files.get(uri) ?? {
      uri: asOpened(vscode.Uri.parse(uri).fsPath),
      kind,
      hunks: [],
      notes: [],
      folded: [],
      added: 0,
      removed: 0,
    };
    files.set(uri, file);
    if (kind !== "modified") file.kind = kind;
    file.folded.push(...folded);
    if (note) file.notes.push(note);
    if (ambiguous) file.notes.push("someone else may have made it");
    for (const hunk of hunks.filter((each) => each.state === "pending")) {
      file.hunks.push(hunk);
      file.added += hunk.added.length;
      file.removed += hunk.removed.length;
    }
  }
  for (const file of files.values()) file.hunks.sort((a, b) => a.line - b.line);
  return [...files.values()].sort((a, b) => a.uri.path.localeCompare(b.uri.path));
}

/** The pending changes of the open session's whole tree. */
export class Review {
  files: ChangedFile[] = [];
  private byPath = new Map<string, ChangedFile>();
  private readonly changes = own(new vscode.EventEmitter<void>());
  readonly onChange = this.changes.event;

  constructor(
    private readonly server: Server,
    private readonly conversation: Conversation,
  ) {
    const refresh = () => background(this.refresh());
    const refreshSoon = throttle(TYPING_MS, refresh);
    own(conversation.onSwitch(refresh));
    own(conversation.onSnapshot(refresh));
    own(
      server.onEvent((event) => {
        const ours = event.sessionId === conversation.rootId;
        if (ours && event.type === "changed" && event.topic === "changes") refreshSoon();
      }),
    );
    own(
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        if (this.file(document.uri)) refreshSoon();
      }),
    );
  }

  get sessionId(): string {
    return this.conversation.rootId ?? this.conversation.requireSession();
  }

  file(uri: vscode.Uri | undefined): ChangedFile | undefined {
    return uri?.scheme === "file" ? this.byPath.get(uri.fsPath) : undefined;
  }

  readonly refresh = coalesce(async () => {
    const sessionId = this.conversation.rootId;
    const changes = sessionId
      ? (await this.server.call("prime.changes", { sessionId })).changes
      : [];
    this.files = pendingFiles(changes);
    this.byPath = new Map(this.files.map((file) => [file.uri.fsPath, file]));
    setContext("hasChanges", this.files.length > 0);
    setContext("changedPaths", [...this.byPath.keys()]);
    this.changes.fire();
  });
}
