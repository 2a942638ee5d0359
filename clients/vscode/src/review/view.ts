import { dirname } from "node:path";
import * as vscode from "vscode";
import { count, fileName } from "../format";
import type { PendingSession } from "../protocol";
import { background, own } from "../registry";
import { coalesce } from "../throttle";
import { treeItem } from "../treeItem";
import type { ChangedFile, Page, Place, Review } from "./store";

type NextPage = Place & { after: string };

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
  if ("after" in row) {
    return treeItem({ id: JSON.stringify(row), label: "More files", collapsibleState: Collapsed });
  }
  if ("uri" in row) return fileRow(row);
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
  /** The pages that VS Code has asked for since the last redraw. */
  const opened = new Map<string, Place>();
  let pages = new Map<string, Row[]>();
  let drawn = "";

  const more = ({ next }: Page, place?: Place) => (next ? [{ ...place, after: next }] : []);
  const load = async (place: Place): Promise<Row[]> => {
    const page = await review.page(place);
    // An open file has a row at the top already.
    const files = page.files.filter((file) => file.files || !review.rows(file.uri).length);
    return [...files, ...more(page, place)];
  };
  const below = (place: Place): Row[] | Promise<Row[]> => {
    const key = JSON.stringify(place);
    opened.set(key, place);
    return pages.get(key) ?? load(place);
  };
  const roots = (): Row[] => {
    const { files, sessions } = review.top;
    const isOwn = sessions.every(({ sessionId }) => sessionId === review.scope.sessionId);
    return [...(isOwn ? files : sessions), ...more(review.top)];
  };
  const getChildren = (parent?: Row): Row[] | Promise<Row[]> => {
    if (!parent) return roots();
    if ("after" in parent) return below(parent);
    if ("uri" in parent) return below({ uri: parent.uri.toString(), sessionId: parent.sessionId });
    return review.files.filter(({ sessionId }) => sessionId === parent.sessionId);
  };

  // A redraw loses the clicks that come before it has its rows. So they are fetched ahead of it,
  // and there is none without a reason.
  const redraws = own(new vscode.EventEmitter<void>());
  const redraw = coalesce(async () => {
    const loading = [...opened].map(async ([key, place]) => [key, await load(place)] as const);
    const loaded = await Promise.allSettled(loading); // A page's session may have been deleted.
    pages = new Map(loaded.flatMap((page) => (page.status === "fulfilled" ? [page.value] : [])));
    const shown = JSON.stringify([roots(), review.files, ...pages.values()].flat().map(itemOf));
    if (shown === drawn && pages.size === opened.size) return;
    drawn = shown;
    opened.clear();
    redraws.fire();
  });
  const tree = own(
    vscode.window.createTreeView<Row>("primeLsp.changes", {
      treeDataProvider: { onDidChangeTreeData: redraws.event, getChildren, getTreeItem: itemOf },
    }),
  );
  own(
    review.onChange(() => {
      const badge = { value: review.count, tooltip: `${count(review.count, "file")} to review` };
      tree.badge = review.count ? badge : undefined;
      background(redraw());
    }),
  );
}
