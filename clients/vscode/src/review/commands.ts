import * as vscode from "vscode";
import { submitText } from "../dialogs";
import { inert } from "../inert";
import type { Hunk, ReviewParams } from "../protocol";
import { command, rowCommand } from "../registry";
import type { Server } from "../server/connection";
import { openDiff, ORIGINAL, provideOriginals } from "./diff";
import type { Review } from "./store";

/** A lens gives a file and a hunk, a row a file, a title bar a URI, and a key nothing. */
type Target = vscode.Uri | { uri: vscode.Uri; hunk?: Hunk } | undefined;

/** Other documents, such as git's, have a file's path too, but other text at each line. */
const REVIEW_SCHEMES = ["file", ORIGINAL];
const OTHER_VERSION = "This is another version of the file: open the file itself.";

function fileOf(target: Target): vscode.Uri {
  const uri =
    target instanceof vscode.Uri
      ? target
      : (target?.uri ?? vscode.window.activeTextEditor?.document.uri);
  if (!uri) throw new Error("Open a changed file first.");
  if (!REVIEW_SCHEMES.includes(uri.scheme)) throw new Error(OTHER_VERSION);
  return uri.with({ scheme: "file", query: "" });
}

function namedHunk(target: Target): Hunk | undefined {
  return target instanceof vscode.Uri ? undefined : target?.hunk;
}

function hunkOf(review: Review, target: Target): Hunk {
  const named = namedHunk(target);
  if (named) return named;
  const editor = vscode.window.activeTextEditor;
  if (editor && editor.document.uri.scheme !== "file") throw new Error(OTHER_VERSION);
  const line = editor?.selection.active.line ?? 0;
  const underCursor = (hunk: Hunk) =>
    hunk.line <= line && line < hunk.line + Math.max(hunk.lineCount, 1);
  const hunk = review.file(fileOf(target))?.hunks.find(underCursor);
  if (!hunk) throw new Error("The cursor is not in a hunk: Prime: Next Hunk goes to one.");
  return hunk;
}

/** Go to the next or the previous hunk, through the files and round again. */
async function step(review: Review, direction: 1 | -1): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const path = editor?.document.uri.path ?? "";
  const line = editor?.selection.active.line ?? 0;
  const stops = review.files
    .filter(({ kind }) => kind !== "deleted")
    .flatMap(({ uri, hunks }) => hunks.map((hunk) => ({ uri, line: hunk.line })));
  if (direction < 0) stops.reverse();
  const ahead = stops.find(
    (stop) => direction * (stop.uri.path.localeCompare(path) || stop.line - line) > 0,
  );
  const stop = ahead ?? stops[0];
  if (!stop) throw new Error("There are no hunks to review.");
  await vscode.window.showTextDocument(stop.uri, {
    selection: new vscode.Range(stop.line, 0, stop.line, 0),
  });
}

export function registerReviewCommands(server: Server, review: Review): void {
  provideOriginals(server, review);

  const decide = async (verb: "keep" | "undo" | "redo", scope: Omit<ReviewParams, "sessionId">) => {
    const { refused } = await server.call(`prime.changes.${verb}`, {
      sessionId: review.sessionId,
      ...scope,
    });
    if (refused.length) void vscode.window.showWarningMessage(inert(refused.join(" ")));
    await review.refresh();
  };
  for (const verb of ["keep", "undo"] as const) {
    command(`${verb}All`, () => decide(verb, {}));
    rowCommand(`${verb}File`, (target: Target) => decide(verb, { uri: fileOf(target).toString() }));
    command(`${verb}Hunk`, (target: Target) => decide(verb, { hunkId: hunkOf(review, target).id }));
  }
  command("redo", () => decide("redo", {}));

  command("commentOnHunk", async (target: Target) => {
    const hunkId = hunkOf(review, target).id;
    const { sessionId } = review;
    await submitText(
      { title: "Comment on this hunk", prompt: "It goes to the agent that made the change." },
      (text) => server.call("prime.changes.comment", { sessionId, hunkId, text }),
    );
  });
  command("openDiff", (target: Target) => openDiff(review, fileOf(target), namedHunk(target)));
  rowCommand("openFile", (target: Target) =>
    vscode.commands.executeCommand("vscode.open", fileOf(target)),
  );
  command("nextHunk", () => step(review, 1));
  command("previousHunk", () => step(review, -1));
}
