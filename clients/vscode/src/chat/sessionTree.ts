// `/tree`: pick any point of the session, on any branch, and go there.
import * as vscode from "vscode";
import { whileShowing } from "../dialogs";
import { inert } from "../inert";
import type { Tree, TreeNode, TreeParams } from "../protocol";
import { background, command, tell } from "../registry";
import type { Server } from "../server/connection";
import { coalesce } from "../throttle";
import type { Conversation } from "./conversation";
import type { ChatView } from "./view";

const ICONS: Record<TreeNode["kind"], string> = {
  user: "account",
  assistant: "sparkle",
  toolResult: "terminal",
  message: "mail",
  compaction: "fold",
  branchSummary: "git-merge",
  notice: "info",
  command: "terminal-bash",
  aside: "comment",
};

const PAGE = 500;
const MAX_QUERY_CHARS = 1000;

interface Point extends vscode.QuickPickItem {
  node: TreeNode;
  /** It stands for the nodes beyond this one, which is at an end of the page. */
  isMore?: boolean;
}

type Fetch = (page: Pick<TreeParams, "around" | "text">) => Promise<Tree>;

function points({ nodes, leafId, earlier, later }: Tree, isSearched: boolean): Point[] {
  const more = (count: number, icon: string, where: string, node?: TreeNode): Point[] => {
    const label = `$(${icon}) ${count.toLocaleString("en")} ${where}`;
    return count && node ? [{ node, label, isMore: true, alwaysShow: true }] : [];
  };
  const rows = nodes.map((node) => {
    const rails = "│\u2003".repeat(Math.max(node.indent - 1, 0));
    const branch = node.indent ? `${rails}${node.opensBranch ? "├" : "│"}\u2003` : "";
    const place = node.id === leafId ? "you are here" : node.active ? "" : "other branch";
    return {
      node,
      label: `${branch}$(${ICONS[node.kind]}) ${inert(node.preview)}`,
      description: inert([node.label, place].filter(Boolean).join(" · ")),
      alwaysShow: isSearched,
    };
  });
  return [
    ...more(earlier, "arrow-up", "earlier", nodes[0]),
    ...rows,
    ...more(later, "arrow-down", "later", nodes.at(-1)),
  ];
}

async function pickPoint(fetch: Fetch, around?: string): Promise<TreeNode | undefined> {
  const first = await fetch({ around });
  const picker = vscode.window.createQuickPick<Point>();
  picker.title = "Go to a point in the session";
  picker.placeholder = "Type to search every branch";
  picker.matchOnDescription = true;
  /** What the listed page was asked for with. */
  let listed = { around, text: "" };
  const list = (tree: Tree) => {
    picker.items = points(tree, listed.text !== "");
    const rows = picker.items.filter(({ isMore }) => !isMore);
    const start = rows.find(({ node }) => node.id === tree.focusId) ?? rows.at(-1);
    picker.activeItems = start ? [start] : [];
    return start;
  };
  // The picker searches a whole tree by itself.
  const isWhole = !first.earlier && !first.later;
  const isCurrent = () => isWhole || (listed.around === around && listed.text === typed());
  const typed = () => picker.value.trim().slice(0, MAX_QUERY_CHARS);
  const refresh = coalesce(async () => {
    if (isCurrent()) return;
    const page = { around, text: typed() };
    picker.busy = true;
    const tree = await fetch(page).finally(() => (picker.busy = false));
    listed = page;
    focused = list(tree);
  });
  let focused = list(first);
  picker.onDidChangeValue(() => background(refresh()));
  picker.show();
  return new Promise<TreeNode | undefined>((resolve) => {
    const accept = async () => {
      let [point] = picker.selectedItems;
      // A second click or key, before that page is on show, must not choose from it.
      if (point?.isMore && point.node.id === around && typed() === listed.text) return;
      // Enter can come before the results of the last key.
      if (!isCurrent()) point = await refresh().then(() => focused);
      // It can also come before the window has drawn them, and then selects nothing of theirs.
      else if (!isWhole && !picker.items.some((item) => item === point)) point = focused;
      if (point?.isMore) {
        around = point.node.id;
        await refresh();
      } else resolve(point?.node);
    };
    picker.onDidAccept(() => background(accept()));
    picker.onDidHide(() => resolve(undefined));
  }).finally(() => picker.dispose());
}

interface Move extends vscode.QuickPickItem {
  run(): Promise<unknown>;
}

async function pickMove(title: string, moves: Move[]): Promise<void> {
  await (await vscode.window.showQuickPick(moves, { title }))?.run();
}

export function registerSessionTree(
  server: Server,
  conversation: Conversation,
  chat: ChatView,
): void {
  const forks = (sessionId: string, entryId: string): Move[] => {
    const fork = async (restoreFiles: boolean) => {
      const moved = await server.call("prime.tree.fork", { sessionId, entryId, restoreFiles });
      if (restoreFiles) tell(moved);
      chat.takeBack(moved);
      await chat.focus();
    };
    return [
      {
        label: "Edit this prompt",
        description: "The files stay as they are",
        run: () => fork(false),
      },
      {
        label: "Edit this prompt and restore the files",
        description: "As they were before it",
        run: () => fork(true),
      },
    ];
  };

  const moves = (sessionId: string, node: TreeNode): Move[] => {
    const entryId = node.id;
    const go = async (how: { restoreFiles?: boolean; summarize?: boolean }) => {
      const moved = await server.call("prime.tree.goto", { sessionId, entryId, ...how });
      // The chat shows the move itself, but not a file that could not be put back.
      if (how.restoreFiles) tell(moved);
    };
    const relabel = async () => {
      const label = await vscode.window.showInputBox({ title: "Label", value: node.label ?? "" });
      if (label === undefined) return;
      await server.call("prime.tree.label", { sessionId, entryId, label: label.trim() || null });
    };
    return [
      { label: "Go here", description: "The files stay as they are", run: () => go({}) },
      {
        label: "Go here and restore the files",
        description: "As they were then",
        run: () => go({ restoreFiles: true }),
      },
      {
        label: "Go here with a summary",
        description: "The agent remembers the branch that you leave",
        run: () => whileShowing("Summarising the branch…", go({ summarize: true })),
      },
      ...(node.kind === "user" ? forks(sessionId, entryId) : []),
      { label: "Label this point…", run: relabel },
    ];
  };

  command("showTree", async (given?: string | { sessionId?: string; entryId?: string }) => {
    const at = typeof given === "string" ? { entryId: given } : given;
    if (at?.sessionId) await conversation.open(at.sessionId);
    const sessionId = conversation.requireSession();
    const fetch: Fetch = (page) => server.call("prime.tree", { sessionId, limit: PAGE, ...page });
    const node = await pickPoint(fetch, at?.entryId);
    if (node) await pickMove(inert(node.preview), moves(sessionId, node));
  });
  command("fork", (entryId: string) =>
    pickMove("Go back to before this prompt", forks(conversation.requireSession(), entryId)),
  );
}
