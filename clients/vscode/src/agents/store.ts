import * as vscode from "vscode";
import { asOpened } from "../editor/paths";
import { isAsking } from "../format";
import type { AgentInfo } from "../protocol";
import { background, own } from "../registry";
import type { Server } from "../server/connection";
import { throttle } from "../throttle";

export interface AgentsChange {
  /** Agents whose own row has changed. */
  updated: Set<string>;
  /** Agents whose whole level has: they are new, in or out of the archive, or newly a parent. */
  listed: Set<string>;
  /** Whether any level can have changed, as when an agent has been deleted. */
  all: boolean;
}

const BATCH_MS = 150;
/** How many sessions are listed at first. Those that work or need the user always are. */
const PAGE = 100;
/** As many of each folder's latest are known too, however old they are. */
export const RECENT = 5;

function noChange(): AgentsChange {
  return { updated: new Set(), listed: new Set(), all: false };
}

/** An archived agent stays in the lists while it or a descendant works or needs the user. */
export function isListed({ archived, canStop, needsUser, runningBelow }: AgentInfo): boolean {
  return !archived || canStop || needsUser + runningBelow > 0;
}

/** What this window knows of every agent, kept current by `agent` events. */
export class AgentStore {
  private readonly agents = new Map<string, AgentInfo>();
  /** The levels that have been listed, by parent. The roots are under `null`. */
  private readonly levels = new Map<string | null, Promise<void>>();
  private readonly opened = new Set<string>();
  private limit = PAGE;
  private withArchived = false;
  /** How many sessions the list of roots has left out. */
  more = 0;
  private batch: AgentsChange = noChange();
  private readonly changes = own(new vscode.EventEmitter<AgentsChange>());
  private readonly events = own(
    new vscode.EventEmitter<{ before?: AgentInfo; after: AgentInfo }>(),
  );

  /** Batched, for drawing. */
  readonly onChange = this.changes.event;
  /** Each event as it comes. */
  readonly onTransition = this.events.event;

  constructor(private readonly server: Server) {
    own(
      server.onEvent((event) => {
        if (event.type === "agent") this.update(event.agent);
        else if (event.type === "removed") this.forget(event.sessionId);
        else if (event.type === "reset" && event.agents) this.replace(event.agents);
      }),
    );
    own(
      server.onConnect(() => {
        const parents = new Set([null, ...this.levels.keys()]);
        this.levels.clear();
        for (const parent of parents) background(this.load(parent));
      }),
    );
  }

  get(sessionId: string | null | undefined): AgentInfo | undefined {
    return sessionId ? this.agents.get(sessionId) : undefined;
  }

  /** From the root down to the parent. */
  ancestors(agent: AgentInfo): AgentInfo[] {
    const parent = this.get(agent.parentId);
    return parent ? [...this.ancestors(parent), parent] : [];
  }

  /** The known ones: roots by recency, and children in the order that they were made. */
  children(parentId: string | null): AgentInfo[] {
    const level = [...this.agents.values()].filter((agent) => agent.parentId === parentId);
    return parentId ? level : level.sort((a, b) => b.lastActivity.localeCompare(a.lastActivity));
  }

  listed(parentId: string | null): AgentInfo[] {
    return this.children(parentId).filter(isListed);
  }

  /** The known agents that wait for the user. */
  asking(): AgentInfo[] {
    return [...this.agents.values()].filter(isAsking);
  }

  /** How many agents of this window's sessions wait for the user, known or not. */
  needUser(): number {
    return this.ourRoots().reduce((sum, root) => sum + root.needsUser, 0);
  }

  /** Whether its session works in one of this window's folders, or has been opened here. */
  isOurs(agent: AgentInfo): boolean {
    const { cwd } = this.get(agent.rootId) ?? agent;
    return this.opened.has(agent.rootId) || !!vscode.workspace.getWorkspaceFolder(asOpened(cwd));
  }

  /** The rows that sum up all that this window's sessions do. */
  ourRoots(): AgentInfo[] {
    return this.children(null).filter((root) => this.isOurs(root));
  }

  adopt(rootId: string): void {
    this.opened.add(rootId);
  }

  /** Make sure that a level is known: all of an agent's children, or a page of the roots. */
  async load(parentId: string | null): Promise<void> {
    if (!this.server.running) return;
    let level = this.levels.get(parentId);
    if (!level) {
      level = parentId ? this.listChildren(parentId) : this.listRoots();
      this.levels.set(parentId, level);
      level.catch(() => this.levels.delete(parentId));
    }
    await level;
  }

  get showsArchived(): boolean {
    return this.withArchived;
  }

  toggleArchived(): Promise<void> {
    this.withArchived = !this.withArchived;
    return this.listAgain();
  }

  loadMore(): Promise<void> {
    this.limit *= 2;
    return this.listAgain();
  }

  /** As one change, since VS Code loses a click that comes while it draws the rows again. */
  private async listAgain(): Promise<void> {
    this.levels.delete(null);
    await this.load(null);
    this.batch.all = true;
    this.flush();
  }

  private async listChildren(parentId: string): Promise<void> {
    const { agents } = await this.server.call("prime.agents", { parentId, archived: true });
    this.setLevel(parentId, agents);
  }

  private async listRoots(): Promise<void> {
    const params = { archived: this.withArchived, limit: this.limit };
    const { agents, more } = await this.server.call("prime.agents", params);
    const present = new Set(agents.map(({ sessionId }) => sessionId));
    const leftOut = this.children(null).filter(
      ({ sessionId, archived }) =>
        this.opened.has(sessionId) && !present.has(sessionId) && (more > 0 || archived),
    );
    this.more = more;
    this.setLevel(null, [...agents, ...leftOut]);
    for (const { uri } of more ? (vscode.workspace.workspaceFolders ?? []) : []) {
      const latest = await this.server.call("prime.agents", { cwd: uri.fsPath, limit: RECENT });
      this.learn(latest.agents);
    }
  }

  private setLevel(parentId: string | null, agents: AgentInfo[]): void {
    const present = new Set(agents.map(({ sessionId }) => sessionId));
    for (const { sessionId } of this.children(parentId)) {
      if (!present.has(sessionId)) this.forget(sessionId);
    }
    this.learn(agents);
    // A map keeps the order of insertion, and the server's order is the right one.
    for (const agent of agents) {
      this.agents.delete(agent.sessionId);
      this.agents.set(agent.sessionId, agent);
    }
  }

  learn(agents: AgentInfo[]): void {
    for (const agent of agents) {
      const known = this.get(agent.sessionId);
      const moved =
        !known || isListed(known) !== isListed(agent) || !known.childCount !== !agent.childCount;
      this.batch[moved ? "listed" : "updated"].add(agent.sessionId);
      this.agents.set(agent.sessionId, agent);
    }
    this.announce();
  }

  private update(after: AgentInfo): void {
    const before = this.get(after.sessionId);
    this.learn([after]);
    this.events.fire({ before, after });
  }

  private forget(sessionId: string): void {
    this.agents.delete(sessionId);
    this.levels.delete(sessionId);
    this.batch.all = true;
    this.announce();
  }

  private replace(rows: AgentInfo[]): void {
    const replaced = new Map(this.agents);
    this.agents.clear();
    this.learn(rows);
    for (const after of rows) {
      const before = replaced.get(after.sessionId);
      if (before) this.events.fire({ before, after });
    }
    background(this.listAgain()); // A reset does not say how many it has left out.
  }

  private readonly announce = throttle(BATCH_MS, () => this.flush());

  private flush(): void {
    const { batch } = this;
    this.batch = noChange();
    this.changes.fire(batch);
  }
}
