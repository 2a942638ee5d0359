// Changed files in VS Code's own diff editors.
import * as vscode from "vscode";
import { fileName } from "../format";
import type { Hunk } from "../protocol";
import { own } from "../registry";
import type { Server } from "../server/connection";
import type { ChangedFile, Review } from "./store";

export const ORIGINAL = "prime-original";
/** The notebook editor reads only from file systems. */
const ORIGINAL_NOTEBOOK = "prime-notebook";
/** Marks the empty right side of a deleted file. */
const GONE = "gone";

export function provideOriginals(server: Server, review: Review): void {
  const textOf = async (shown: vscode.Uri) => {
    if (shown.query === GONE) return "";
    const uri = shown.with({ scheme: "file" }).toString();
    return (await server.call("prime.changes.original", { ...review.scope, uri })).text;
  };
  const texts = own(new vscode.EventEmitter<vscode.Uri>());
  own(
    vscode.workspace.registerTextDocumentContentProvider(ORIGINAL, {
      onDidChange: texts.event,
      provideTextDocumentContent: textOf,
    }),
  );

  const files = own(new vscode.EventEmitter<vscode.FileChangeEvent[]>());
  let mtime = Date.now();
  const refuse = () => {
    throw vscode.FileSystemError.NoPermissions();
  };
  const notebooks: vscode.FileSystemProvider = {
    onDidChangeFile: files.event,
    watch: () => new vscode.Disposable(() => undefined),
    stat: () => ({ type: vscode.FileType.File, ctime: 0, mtime, size: 0 }),
    readFile: async (uri) => Buffer.from(await textOf(uri)),
    readDirectory: refuse,
    createDirectory: refuse,
    writeFile: refuse,
    delete: refuse,
    rename: refuse,
  };
  const options = { isReadonly: true, isCaseSensitive: true };
  own(vscode.workspace.registerFileSystemProvider(ORIGINAL_NOTEBOOK, notebooks, options));

  // Typing in one file leaves the rows of the others as they were.
  const drawn = new WeakMap<object, ChangedFile | undefined>();
  const isOutdated = (shown: { uri: vscode.Uri }, scheme: string) => {
    if (shown.uri.scheme !== scheme) return false;
    const [row] = review.rows(shown.uri.with({ scheme: "file", query: "" }));
    const isSame = drawn.has(shown) && drawn.get(shown) === row;
    drawn.set(shown, row);
    return !isSame;
  };
  own(
    review.onChange(() => {
      for (const document of vscode.workspace.textDocuments) {
        if (isOutdated(document, ORIGINAL)) texts.fire(document.uri);
      }
      for (const notebook of vscode.workspace.notebookDocuments) {
        if (!isOutdated(notebook, ORIGINAL_NOTEBOOK)) continue;
        mtime = Date.now();
        files.fire([{ type: vscode.FileChangeType.Changed, uri: notebook.uri }]);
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

function sidesOf({ uri, kind }: ChangedFile, scheme = ORIGINAL): [vscode.Uri, vscode.Uri] {
  const original = uri.with({ scheme });
  return [original, kind === "deleted" ? original.with({ query: GONE }) : uri];
}

/** A file with no hunks left to review opens as itself. */
export async function openDiff(review: Review, uri: vscode.Uri, hunk?: Hunk): Promise<void> {
  const [file] = review.rows(uri).length
    ? review.rows(uri)
    : (await review.page({ uri: uri.toString() })).files;
  if (file?.folded.length) return openFolded(file.folded);
  const first = hunk ?? file?.hunks[0];
  if (!file || !first) return vscode.commands.executeCommand("vscode.open", uri);
  const sides = sidesOf(file, first.cell === null ? ORIGINAL : ORIGINAL_NOTEBOOK);
  const selection = new vscode.Range(first.line, 0, first.line, 0);
  const title = `${fileName(uri.path)} (Prime's changes)`;
  await vscode.commands.executeCommand("vscode.diff", ...sides, title, { selection });
}

export async function openAllDiffs(review: Review): Promise<void> {
  const files = review.files.filter(({ hunks }) => hunks.length);
  const sides = new Map(files.map((file) => [file.uri.fsPath, [file.uri, ...sidesOf(file)]]));
  if (!sides.size) throw new Error("There are no hunks to review.");
  await vscode.commands.executeCommand("vscode.changes", "Prime's changes", [...sides.values()]);
}
