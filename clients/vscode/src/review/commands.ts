import * as vscode from "vscode";
import { submitText } from "../dialogs";
import { inert } from "../inert";
import type { ReviewParams } from "../protocol";
import { command, rowCommand } from "../registry";
import type { Server } from "../server/connection";
import { openAllDiffs, openDiff, ORIGINAL, provideOriginals } from "./diff";
import { fileUri, hunksIn, reveal } from "./places";
import type { ListedHunk, Review } from "./store";

/** A lens gives a file and a hunk, a row a file or a session, a title bar a URI, a key nothing. */
type Target = vscode.Uri | { uri?: vscode.Uri; hunk?: ListedHunk; sessionId?: string } | undefined;

/** Other documents, such as git's, have a file's path too, but other text at each line. */
const REVIEW_SCHEMES = ["file", ORIGINAL];
const OTHER_VERSION = "This is another version of the file: open the file itself.";

function activeFile(): vscode.Uri | undefined {
  const document = vscode.window.activeTextEditor?.document;
  return document ? fileUri(document) : vscode.window.activeNotebookEditor?.notebook.uri;
}

function fileOf(target: Target): vscode.Uri {
  const uri = target instanceof vscode.Uri ? target : (target?.uri ?? activeFile());
  if (!uri) throw new Error("Open a changed file first.");
  if (!REVIEW_SCHEMES.includes(uri.scheme)) throw new Error(OTHER_VERSION);
  return uri.with({ scheme: "file", query: "" });
}

/** A row stands for its own session's work. */
function filesOf(review: Review, target: Target): ReviewParams {
  const row = target instanceof vscode.Uri ? undefined : target;
  if (row?.sessionId && !row.uri) return { sessionId: row.sessionId };
  const scope = row?.sessionId ? { sessionId: row.sessionId } : review.scope;
  return { ...scope, uri: fileOf(target).toString() };
}

function namedHunk(target: Target): ListedHunk | undefined {
  return target instanceof vscode.Uri ? undefined : target?.hunk;
}

async function hunkOf(
  review: Review,
  target: Target,
): Promise<{ sessionId: string; hunkId: string }> {
  let hunk = namedHunk(target);
  const editor = vscode.window.activeTextEditor;
  if (!hunk && editor) {
    if (fileUri(editor.document).scheme !== "file") throw new Error(OTHER_VERSION);
    const { line } = editor.selection.active;
    await review.refresh(); // The listed lines may be from before the last keys.
    hunk = hunksIn(review, editor.document).find(
      (each) => each.line <= line && line < each.line + Math.max(each.lineCount, 1),
    );
  }
  if (!hunk) throw new Error("The cursor is not in a hunk: Prime: Next Hunk goes to one.");
  return { sessionId: hunk.rootId, hunkId: hunk.id };
}

/** Go to the next or the previous hunk, through the files and round again. */
async function step(review: Review, direction: 1 | -1): Promise<void> {
  const path = activeFile()?.path ?? "";
  const cell = vscode.window.activeNotebookEditor?.selection.start;
  const line = vscode.window.activeTextEditor?.selection.active.line ?? 0;
  const distance = (hunk: ListedHunk) =>
    cell === undefined ? hunk.line - line : (hunk.cell ?? 0) - cell || hunk.cellLine - line;
  const stops = review.files
    .filter(({ kind }) => kind !== "deleted")
    .flatMap(({ uri, hunks }) => hunks.map((hunk) => ({ uri, hunk })))
    .sort(
      (a, b) => direction * (a.uri.path.localeCompare(b.uri.path) || a.hunk.line - b.hunk.line),
    );
  const ahead = stops.find(
    ({ uri, hunk }) => direction * (uri.path.localeCompare(path) || distance(hunk)) > 0,
  );
  const stop = ahead ?? stops[0];
  if (!stop) throw new Error("There are no hunks to review.");
  await reveal(stop.uri, stop.hunk);
}

export function registerReviewCommands(server: Server, review: Review): void {
  provideOriginals(server, review);

  const decide = async (verb: "keep" | "undo" | "redo", params: ReviewParams) => {
    const { refused } = await server.call(`prime.changes.${verb}`, { ...params, warn: true });
    if (refused.length) void vscode.window.showWarningMessage(inert(refused.join(" ")));
    await review.refresh();
  };
  for (const verb of ["keep", "undo"] as const) {
    command(`${verb}All`, () => decide(verb, review.scope));
    // For the chat's buttons.
    command(`${verb}Session`, () => decide(verb, { sessionId: review.scope.sessionId }));
    rowCommand(`${verb}File`, (target: Target) => decide(verb, filesOf(review, target)));
    command(`${verb}Hunk`, async (target: Target) => decide(verb, await hunkOf(review, target)));
  }
  command("redo", () => decide("redo", review.scope));

  command("commentOnHunk", async (target: Target) => {
    const hunk = await hunkOf(review, target);
    await submitText(
      { title: "Comment on this hunk", prompt: "It goes to the agent that made the change." },
      (text) => server.call("prime.changes.comment", { ...hunk, text }),
    );
  });
  command("openDiff", (target: Target) => openDiff(review, fileOf(target), namedHunk(target)));
  command("openAllDiffs", () => openAllDiffs(review));
  rowCommand("openFile", (target: Target) =>
    vscode.commands.executeCommand("vscode.open", fileOf(target)),
  );
  command("nextHunk", () => step(review, 1));
  command("previousHunk", () => step(review, -1));
}
