import type { AgentStore } from "../agents/store";
import { activeContextLabel } from "../editor/context";
import { standing } from "../format";
import type { AgentInfo } from "../protocol";
import type { Review } from "../review/store";
import type { Server } from "../server/connection";
import type { Setup } from "../server/setup";
import type { Conversation } from "./conversation";
import type { AgentRow, Frame } from "./messages";

/** What the chat draws from. */
export interface Sources {
  server: Server;
  setup: Setup;
  agents: AgentStore;
  conversation: Conversation;
  review: Review;
}

const RECENT = 5;

function row(agent: AgentInfo): AgentRow {
  return { sessionId: agent.sessionId, name: agent.name, standing: standing(agent) };
}

function approvals(agents: AgentStore, agent: AgentInfo): Frame["approvals"] {
  return agents.family(agent.rootId).flatMap((each) => {
    if (!each.approval || ![each, ...agents.ancestors(each)].includes(agent)) return [];
    return [{ sessionId: each.sessionId, name: each.name, ...each.approval }];
  });
}

export function frameOf({ setup, agents, conversation, review }: Sources): Frame {
  const { agent } = conversation;
  const { model, thinking, permissions } = conversation.choices;
  const isOwn = ({ sessionId }: { sessionId: string }) => sessionId === conversation.rootId;
  const changed = review.files.filter(isOwn);
  const listed = agents.children(agent?.sessionId ?? null).filter((each) => !each.archived);
  return {
    agent,
    ancestors: agent ? agents.ancestors(agent).map(row) : [],
    children: agent ? listed.map(row) : [],
    recent: agent
      ? []
      : listed
          .filter((each) => agents.isOurs(each))
          .slice(0, RECENT)
          .map(row),
    approvals: agent ? approvals(agents, agent) : [],
    choices: { model: model ?? setup.models?.default, thinking, permissions },
    problem: setup.problem,
    editorContext: activeContextLabel(),
    changes: {
      files: review.top.sessions.find(isOwn)?.files ?? 0,
      added: changed.reduce((sum, file) => sum + file.added, 0),
      removed: changed.reduce((sum, file) => sum + file.removed, 0),
    },
  };
}
