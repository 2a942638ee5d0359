import { dirname } from "node:path";
import * as vscode from "vscode";
import { count, fileName } from "../format";
import type { PendingSession } from "../protocol";
import { own } from "../registry";
import { treeItem } from "../treeItem";
import type { ChangedFile, Page, Review } from "./store";

interface NextPage {
  folder: string | undefined;
  after: string;
}

type Row = ChangedFile | PendingSession | NextPage;

const { Collapsed, Expanded } = vscode.TreeItemCollapsibleState;

function fileRow(file: ChangedFile): vscode.TreeItem {
  const { uri, kind, note, added, removed, files, sessionId } = file;
  const folder = dirname(vscode.workspace.asRelativePath(uri));
  const lines = [added && `+${added}`, removed && `−${removed}`].filter(Boolean).join(" ");
  const facts = [files ? count(files, "file") : lines, kind !== "modified" && kind, note];
  const description = [...facts, folder !== "." && folder].filter(Boolean).join(" · ");
  const open = { title: "Open Changes", command: "primeLsp.openDiff", arguments: [uri] };
  return treeItem({
    id: `${sessionId} ${uri.toString()}`,
    label: fileName(uri.path),
    resourceUri: uri,
    description,
    tooltip: `${uri.fsPath}\n${description}`,
    ...(files
      ? { collapsibleState: Collapsed, contextValue: "group" }
      : { command: open, contextValue: "file" }),
  });
}

function itemOf(row: Row): vscode.TreeItem {
  if ("uri" in row) return fileRow(row);
  if ("after" in row) {
    return treeItem({ id: `after ${row.after}`, label: "More files", collapsibleState: Collapsed });
  }
  return treeItem({
    id: row.sessionId,
    label: row.name,
    description: count(row.files, "file"),
    collapsibleState: Expanded,
    contextValue: "group",
  });
}

/** The Changes view: a row for each file that is still to review, under its session if need be. */
export function showChangesView(review: Review): void {
  const more = ({ next }: Page, folder?: string) => (next ? [{ folder, after: next }] : []);
  const below = async (folder?: string, after?: string): Promise<Row[]> => {
    const page = await review.page(folder, after);
    // An open file has a row at the top already.
    const files = page.files.filter((file) => file.files || !review.rows(file.uri).length);
    return [...files, ...more(page, folder)];
  };
  const roots = (): Row[] => {
    const { files, sessions } = review.top;
    const isOwn = sessions.every(({ sessionId }) => sessionId === review.scope.sessionId);
    return [...(isOwn ? files : sessions), ...more(review.top)];
  };
  const getChildren = (parent?: Row): Row[] | Promise<Row[]> => {
    if (!parent) return roots();
    if ("uri" in parent) return below(parent.uri.toString());
    if ("after" in parent) return below(parent.folder, parent.after);
    return review.files.filter(({ sessionId }) => sessionId === parent.sessionId);
  };
  const redraws = own(new vscode.EventEmitter<void>());
  let drawn = "";
  const tree = own(
    vscode.window.createTreeView<Row>("primeLsp.changes", {
      treeDataProvider: { onDidChangeTreeData: redraws.event, getChildren, getTreeItem: itemOf },
    }),
  );
  own(
    review.onChange(() => {
      const badge = { value: review.count, tooltip: `${count(review.count, "file")} to review` };
      tree.badge = review.count ? badge : undefined;
      // A redraw loses a click that is on its way, so there is none without a reason.
      const shown = JSON.stringify([...roots(), ...review.files].map(itemOf));
      const hasPages = review.top.next !== null || review.files.some(({ files }) => files);
      if (shown !== drawn || hasPages) redraws.fire();
      drawn = shown;
    }),
  );
}
