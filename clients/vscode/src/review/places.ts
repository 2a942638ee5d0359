// Where hunks are on the screen: in a file's text, or in the cells of a notebook.
import * as vscode from "vscode";
import type { ListedHunk, Review } from "./store";

export const CELL = "vscode-notebook-cell";

function cellOf(document: vscode.TextDocument): vscode.NotebookCell | undefined {
  if (document.uri.scheme !== CELL) return undefined;
  return vscode.workspace.notebookDocuments
    .flatMap((notebook) => notebook.getCells())
    .find((cell) => cell.document === document);
}

/** The file that a document is, or is a cell of. */
export function fileUri(document: vscode.TextDocument): vscode.Uri {
  return cellOf(document)?.notebook.uri ?? document.uri;
}

/** With the lines that they have in this document. */
export function hunksIn(review: Review, document: vscode.TextDocument): ListedHunk[] {
  const cell = cellOf(document);
  if (!cell) return review.hunks(document.uri);
  return review
    .hunks(cell.notebook.uri)
    .filter((hunk) => hunk.cell === cell.index)
    .map((hunk) => ({ ...hunk, line: Math.min(hunk.cellLine, document.lineCount - 1) }));
}

export async function reveal(uri: vscode.Uri, hunk: ListedHunk): Promise<void> {
  const notebook =
    hunk.cell === null ? undefined : await vscode.workspace.openNotebookDocument(uri);
  const shown = notebook?.cellAt(hunk.cell ?? 0).document.uri ?? uri;
  const line = notebook ? hunk.cellLine : hunk.line;
  await vscode.window.showTextDocument(shown, { selection: new vscode.Range(line, 0, line, 0) });
}
