// What the editor knows, in the protocol's terms.
import { dirname } from "node:path";
import * as vscode from "vscode";
import { fileName } from "../format";
import type { Diagnostic, PromptContext, Range } from "../protocol";

const SEVERITIES = ["error", "warning", "information", "hint"] as const;

export function toRange({ start, end }: vscode.Range): Range {
  return {
    start: { line: start.line, character: start.character },
    end: { line: end.line, character: end.character },
  };
}

export function toDiagnostic(uri: vscode.Uri, diagnostic: vscode.Diagnostic): Diagnostic {
  return {
    uri: uri.toString(),
    range: toRange(diagnostic.range),
    message: diagnostic.message,
    severity: SEVERITIES[diagnostic.severity],
    source: diagnostic.source,
  };
}

export function fileEditor(): vscode.TextEditor | undefined {
  const editor = vscode.window.activeTextEditor;
  return editor?.document.uri.scheme === "file" ? editor : undefined;
}

/** A file, and a part of it with the problems reported there. */
export function contextOf(document: vscode.TextDocument, range: vscode.Range): PromptContext {
  const uri = document.uri.toString();
  if (range.isEmpty) return { activeFile: uri };
  return {
    activeFile: uri,
    selection: { uri, range: toRange(range), text: document.getText(range) },
    diagnostics: vscode.languages
      .getDiagnostics(document.uri)
      .filter((each) => each.range.intersection(range))
      .map((each) => toDiagnostic(document.uri, each)),
  };
}

/** A file counts by itself. Of a text that is no file, such as an untitled one, only a selection does. */
function contextEditor(): vscode.TextEditor | undefined {
  const editor = vscode.window.activeTextEditor;
  return fileEditor() ?? (editor?.selection.isEmpty ? undefined : editor);
}

/** Git's version of a file has the file's name, and must not pass for it. */
function nameOf({ path, scheme }: vscode.Uri): string {
  return ["file", "untitled"].includes(scheme) ? fileName(path) : `${fileName(path)} (${scheme})`;
}

export function activeContext(): PromptContext {
  const editor = contextEditor();
  if (!editor) return {};
  const { document, selection } = editor;
  if (document.uri.scheme === "file") return contextOf(document, selection);
  return { texts: [{ name: nameOf(document.uri), text: document.getText(selection) }] };
}

/** How the chat names what `activeContext` would send. */
export function activeContextLabel(): string | undefined {
  const editor = contextEditor();
  if (!editor) return undefined;
  const name = nameOf(editor.document.uri);
  const { isEmpty, start, end } = editor.selection;
  if (isEmpty) return name;
  const last = end.character === 0 ? end.line : end.line + 1;
  return `${name}:${start.line + 1}${last > start.line + 1 ? `-${last}` : ""}`;
}

/** Where a new session works: the folder of the active file, or else the first one. */
export function workingDirectory(): string | undefined {
  const file = fileEditor()?.document.uri;
  const folder =
    (file && vscode.workspace.getWorkspaceFolder(file)) ?? vscode.workspace.workspaceFolders?.[0];
  return folder?.uri.fsPath ?? (file && dirname(file.fsPath));
}
