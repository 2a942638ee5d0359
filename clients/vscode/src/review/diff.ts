// A changed file in VS Code's own diff editor.
import * as vscode from "vscode";
import { fileName } from "../format";
import type { Hunk } from "../protocol";
import { own } from "../registry";
import type { Server } from "../server/connection";
import type { Review } from "./store";

export const ORIGINAL = "prime-original";
/** Marks the empty right side of a deleted file. */
const GONE = "gone";

export function provideOriginals(server: Server, review: Review): void {
  const changes = own(new vscode.EventEmitter<vscode.Uri>());
  own(
    vscode.workspace.registerTextDocumentContentProvider(ORIGINAL, {
      onDidChange: changes.event,
      async provideTextDocumentContent(shown) {
        if (shown.query === GONE) return "";
        const uri = shown.with({ scheme: "file" }).toString();
        return (await server.call("prime.changes.original", { sessionId: review.sessionId, uri }))
          .text;
      },
    }),
  );
  own(
    review.onChange(() => {
      for (const { uri } of vscode.workspace.textDocuments) {
        if (uri.scheme === ORIGINAL) changes.fire(uri);
      }
    }),
  );
}

async function openFolded(uris: string[]): Promise<void> {
  const items = [...new Set(uris)].map((each) => {
    const uri = vscode.Uri.parse(each);
    return { label: vscode.workspace.asRelativePath(uri), uri };
  });
  const chosen = await vscode.window.showQuickPick(items, { title: "Ignored files that changed" });
  if (chosen) await vscode.commands.executeCommand("vscode.open", chosen.uri);
}

/** A file with no hunks left to review opens as itself. */
export async function openDiff(review: Review, uri: vscode.Uri, hunk?: Hunk): Promise<void> {
  const file = review.file(uri);
  if (file?.folded.length) return openFolded(file.folded);
  const first = hunk ?? file?.hunks[0];
  if (!first) return vscode.commands.executeCommand("vscode.open", uri);
  const original = uri.with({ scheme: ORIGINAL });
  const present = file?.kind === "deleted" ? original.with({ query: GONE }) : uri;
  const selection = new vscode.Range(first.line, 0, first.line, 0);
  const title = `${fileName(uri.path)} (Prime's changes)`;
  await vscode.commands.executeCommand("vscode.diff", original, present, title, { selection });
}
