// Pending hunks in the text: coloured lines, what they replaced, and Keep, Undo and Comment.
import * as vscode from "vscode";
import { count } from "../format";
import type { Hunk } from "../protocol";
import { own } from "../registry";
import { CELL, fileUri, hunksIn } from "./places";
import type { Review } from "./store";

const SHOWN_LINES = 40;

function linesOf({ line, lineCount }: Hunk): vscode.Range {
  return new vscode.Range(line, 0, line + Math.max(lineCount - 1, 0), Number.MAX_SAFE_INTEGER);
}

function diffOf({ removed, added }: Hunk): vscode.MarkdownString {
  const signed = (sign: string, lines: string[]) => [
    ...lines.slice(0, SHOWN_LINES).map((line) => `${sign} ${line}`),
    ...(lines.length > SHOWN_LINES ? [`${sign} …`] : []),
  ];
  const diff = [...signed("-", removed), ...signed("+", added)].join("\n");
  // Each line starts with a sign, so none of them can close the fence.
  return new vscode.MarkdownString().appendCodeblock(diff, "diff");
}

function lenses(uri: vscode.Uri, hunk: Hunk): vscode.CodeLens[] {
  const at = new vscode.Range(hunk.line, 0, hunk.line, 0);
  // A lens drops an ordinary space after its icon.
  const lens = (icon: string, text: string, name: string) =>
    new vscode.CodeLens(at, {
      title: `$(${icon})\u00a0${text}`,
      command: `primeLsp.${name}`,
      arguments: [{ uri, hunk }],
    });
  const gone = `${count(hunk.removed.length, "line")} ${hunk.added.length ? "replaced" : "removed"}`;
  return [
    lens("check", "Keep", "keepHunk"),
    lens("discard", hunk.overlapped ? "Undo (edited since)" : "Undo", "undoHunk"),
    lens("comment", "Comment", "commentOnHunk"),
    ...(hunk.removed.length ? [lens("diff", gone, "openDiff")] : []),
  ];
}

export function markHunks(review: Review): void {
  const color = (name: string) => new vscode.ThemeColor(name);
  const added = own(
    vscode.window.createTextEditorDecorationType({
      isWholeLine: true,
      backgroundColor: color("diffEditor.insertedLineBackground"),
      borderColor: color("editorGutter.addedBackground"),
      borderStyle: "solid",
      borderWidth: "0 0 0 2px",
      // High-contrast themes have this colour, and no background.
      outlineColor: color("diffEditor.insertedTextBorder"),
      outlineStyle: "dashed",
      outlineWidth: "1px",
      overviewRulerColor: color("editorOverviewRuler.addedForeground"),
    }),
  );
  const removed = own(
    vscode.window.createTextEditorDecorationType({
      isWholeLine: true,
      borderColor: color("editorGutter.deletedBackground"),
      borderStyle: "solid",
      borderWidth: "2px 0 0 0",
      overviewRulerColor: color("editorOverviewRuler.deletedForeground"),
    }),
  );

  const paint = () => {
    for (const editor of vscode.window.visibleTextEditors) {
      const hunks = hunksIn(review, editor.document);
      const mark = (hunk: Hunk) => ({
        range: linesOf(hunk),
        hoverMessage: hunk.removed.length ? diffOf(hunk) : undefined,
      });
      editor.setDecorations(added, hunks.filter((hunk) => hunk.lineCount).map(mark));
      editor.setDecorations(removed, hunks.filter((hunk) => !hunk.lineCount).map(mark));
    }
  };
  own(review.onChange(paint));
  own(vscode.window.onDidChangeVisibleTextEditors(paint));
  own(
    vscode.languages.registerCodeLensProvider([{ scheme: "file" }, { scheme: CELL }], {
      onDidChangeCodeLenses: review.onChange,
      provideCodeLenses: (document) =>
        hunksIn(review, document).flatMap((hunk) => lenses(fileUri(document), hunk)),
    }),
  );
}
