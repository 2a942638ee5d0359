// Figures and states as the views and the chat page both word them.
import type { AgentInfo, Totals } from "./protocol";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function count(n: number, noun: string): string {
  return `${n} ${noun}${n === 1 ? "" : "s"}`;
}

export function tokens(n: number): string {
  return `${compact.format(n)} tokens`;
}

/** The cost where the price is known, and else the tokens. */
export function spent({ cost, tokens: used }: Totals): string {
  if (!used) return "";
  if (!cost) return tokens(used);
  return cost < 0.01 ? "<$0.01" : `$${cost.toFixed(2)}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 59_500) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export function size(bytes: number): string {
  return bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

export function ago(timestamp: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(timestamp)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return `${count(Math.floor(minutes / (24 * 60)), "day")} ago`;
}

export function fileName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export interface Standing {
  /** The name of a codicon. */
  icon: string;
  tone?: "busy" | "warning" | "error";
  text: string;
}

/** Whether there is work to stop: its own, or that of subagents for which it waits. */
export function isBusy(agent: AgentInfo | undefined): boolean {
  return agent?.state === "running" || !!agent?.waiting;
}

const ICONS: Record<AgentInfo["phase"], Omit<Standing, "text">> = {
  needs_approval: { icon: "bell-dot", tone: "warning" },
  running: { icon: "loading~spin", tone: "busy" },
  waiting: { icon: "watch", tone: "busy" },
  archived: { icon: "archive" },
  failed: { icon: "error", tone: "error" },
  limit: { icon: "warning", tone: "warning" },
  stopped: { icon: "circle-slash" },
  idle: { icon: "pass" },
  inactive: { icon: "circle-large-outline" },
};

/** What its descendants do. Empty when they all rest. */
function below({ needsUser, runningBelow, approval }: AgentInfo): string {
  const asking = needsUser - (approval ? 1 : 0);
  if (asking) return `${asking} ${asking === 1 ? "needs" : "need"} approval`;
  return runningBelow ? `${runningBelow} running` : "";
}

export function standing(agent: AgentInfo): Standing {
  const own = agent.phase === "inactive" ? ago(agent.lastActivity) : agent.label;
  const text = [own, below(agent)].filter(Boolean).join(" · ");
  return { ...ICONS[agent.needsUser ? "needs_approval" : agent.phase], text };
}
