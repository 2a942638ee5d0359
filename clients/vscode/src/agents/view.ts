import * as vscode from "vscode";
import type { Conversation } from "../chat/conversation";
import { fileName, isBusy, spent, standing } from "../format";
import type { AgentInfo } from "../protocol";
import { background, command, Disconnected, execute, own } from "../registry";
import { coalesce } from "../throttle";
import { treeItem } from "../treeItem";
import type { AgentsChange, AgentStore } from "./store";

const COLORS = {
  busy: "progressBar.background",
  warning: "list.warningForeground",
  error: "list.errorForeground",
};

interface Reveal {
  id: string;
  select: boolean;
  focus?: boolean;
}

/** The Agents view. Its elements are session ids. */
export class AgentsView implements vscode.TreeDataProvider<string> {
  private readonly changes = own(new vscode.EventEmitter<string[] | undefined>());
  readonly onDidChangeTreeData = this.changes.event;
  private readonly tree = vscode.window.createTreeView("primeLsp.agents", {
    treeDataProvider: this,
    showCollapseAll: true,
  });
  private showArchived = false;
  /** The rows to draw again, with all below them. `undefined` is the whole tree. */
  private readonly stale = new Set<string | undefined>();
  /** The rows to bring into view after that: one for each parent, the last one last. */
  private readonly wanted = new Map<string | undefined, Reveal>();
  private readonly drawn = new Set<string>();
  /** A reveal fails if its row goes, so these stay listed until it ends, even if archived. */
  private revealing: string[] = [];

  constructor(
    private readonly agents: AgentStore,
    private readonly conversation: Conversation,
  ) {
    own(agents.onChange((change) => this.refresh(change)));
    own(
      agents.onTransition(({ before, after }) => {
        if (before || !after.parentId || after.rootId !== conversation.rootId) return;
        this.want({ id: after.sessionId, select: false });
      }),
    );
    own(conversation.onSnapshot(() => this.selectCurrent()));
    own(this.tree.onDidChangeVisibility(() => this.selectCurrent()));
    command("showAgents", async () => {
      await execute("agents.focus");
      const id = conversation.sessionId;
      if (id) this.want({ id, select: true, focus: true });
      await this.draw();
    });
    command("toggleArchived", () => {
      this.showArchived = !this.showArchived;
      this.tree.description = this.showArchived ? "with archived" : undefined;
      this.stale.add(undefined);
      return this.draw();
    });
  }

  dispose(): void {
    this.tree.dispose();
  }

  async getChildren(parentId?: string): Promise<string[]> {
    try {
      await this.agents.load(parentId ?? null);
    } catch (error) {
      // What is known stays listed, and the next connection brings the rest.
      if (!(error instanceof Disconnected)) throw error;
    }
    return this.agents
      .children(parentId ?? null)
      .filter((agent) => this.isShown(agent) || this.revealing.includes(agent.sessionId))
      .map((agent) => agent.sessionId);
  }

  getParent(id: string): string | undefined {
    return this.agents.get(id)?.parentId ?? undefined;
  }

  getTreeItem(id: string): vscode.TreeItem {
    const agent = this.agents.get(id);
    if (!agent) return new vscode.TreeItem(id);
    this.drawn.add(id);
    const { icon, tone, text } = standing(agent);
    const { None, Collapsed } = vscode.TreeItemCollapsibleState;
    const folder = this.agents.isOurs(agent) || agent.parentId ? "" : fileName(agent.cwd);
    const description = [folder, text, spent(agent.treeUsage)].filter(Boolean).join(" · ");
    return treeItem({
      id,
      label: agent.name,
      description,
      collapsibleState: agent.childCount ? Collapsed : None,
      iconPath: new vscode.ThemeIcon(icon, tone && new vscode.ThemeColor(COLORS[tone])),
      tooltip: tooltip(agent, description),
      contextValue: agent.archived ? "archived" : isBusy(agent) ? "running" : agent.state,
      command: { title: "Open Chat", command: "primeLsp.openAgent", arguments: [id] },
    });
  }

  private refresh({ updated, listed }: AgentsChange): void {
    for (const id of updated) this.stale.add(id);
    for (const id of listed) this.stale.add(this.getParent(id));
    const waiting = this.agents.ourRoots().reduce((sum, root) => sum + root.needsUser, 0);
    const badge = { value: waiting, tooltip: `${waiting} waiting for approval` };
    this.tree.badge = waiting ? badge : undefined;
    background(this.draw());
  }

  /** One at a time, because a refresh makes a reveal that is under way fail. */
  private readonly draw = coalesce(async () => {
    const stale = [...this.stale];
    const wanted = [...this.wanted.values()];
    this.stale.clear();
    this.wanted.clear();
    if (stale.includes(undefined)) this.changes.fire(undefined);
    else if (stale.length) this.changes.fire(stale.filter((id) => id !== undefined));
    for (const reveal of wanted) await this.reveal(reveal);
  });

  private async reveal({ id, ...how }: Reveal): Promise<void> {
    const agent = this.agents.get(id);
    if (!agent) return;
    const path = [...this.agents.ancestors(agent), agent];
    // VS Code drops one of two overlapping requests for a level, so none may wait for the server.
    await Promise.all(path.map(({ parentId }) => this.agents.load(parentId)));
    const listed = path.every((each) => this.isShown(this.agents.get(each.sessionId) ?? each));
    // Revealing opens the view, which must not happen behind the user's back.
    if (!listed || !this.tree.visible) return;
    this.revealing = path.map(({ sessionId }) => sessionId);
    try {
      await this.tree.reveal(id, how);
    } finally {
      this.revealing = [];
    }
  }

  private want(reveal: Reveal): void {
    const parent = this.getParent(reveal.id);
    // A new agent can be wanted before the store has announced it.
    if (!this.drawn.has(reveal.id)) this.stale.add(parent);
    this.wanted.delete(parent);
    this.wanted.set(parent, reveal);
  }

  private isShown(agent: AgentInfo): boolean {
    return this.showArchived || !agent.archived;
  }

  private selectCurrent(): void {
    const id = this.conversation.sessionId;
    if (!id) return;
    this.want({ id, select: true });
    background(this.draw());
  }
}

function tooltip(agent: AgentInfo, state: string): string {
  const lines = [agent.name, state, ...agent.status, agent.model, agent.cwd];
  return lines.filter(Boolean).join("\n");
}
