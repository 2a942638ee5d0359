"""The latest description of every agent that the daemon has mentioned."""

from collections import defaultdict
from collections.abc import Iterable

from prime_lsp.client.daemon import DaemonClient
from prime_lsp.protocol.base import Nothing
from prime_lsp.protocol.internal.daemon import STATUS
from prime_lsp.protocol.public.agents import AGENTS, AgentInfo, AgentsParams


class Roster:
    def __init__(self, client: DaemonClient) -> None:
        self.clock = 0
        """How many events have been heard. Read it before a request, for `learn`."""
        self._client = client
        self._agents: dict[str, AgentInfo] = {}
        self._children: defaultdict[str | None, dict[str, None]] = defaultdict(dict)
        self._heard_at: dict[str, int] = {}

    def get(self, session_id: str | None) -> AgentInfo | None:
        return self._agents.get(session_id or "")

    def hear(self, agent: AgentInfo) -> None:
        self.clock += 1
        self._heard_at[agent.session_id] = self.clock
        self._put(agent)

    def learn(self, agents: Iterable[AgentInfo], asked_at: int) -> None:
        """An event that overtook the answer is at least as new, so it stands."""
        for agent in agents:
            if self._heard_at.get(agent.session_id, 0) <= asked_at:
                self._put(agent)

    async def load(self, parent_id: str | None) -> None:
        """One level, and all below it in trees that have a worker: any of those may be at work."""
        workers = (await self._client.call(STATUS, Nothing())).workers
        await self._load(parent_id, {worker.session_id for worker in workers})

    async def _load(self, parent_id: str | None, live_roots: set[str]) -> None:
        asked_at = self.clock
        params = AgentsParams(parent_id=parent_id, archived=True)
        agents = (await self._client.call(AGENTS, params)).agents
        self.learn(agents, asked_at)
        for agent in agents:
            if agent.child_count and (agent.root_id in live_roots or self.is_busy(agent)):
                await self._load(agent.session_id, live_roots)

    def lacks_parent_of(self, agent: AgentInfo) -> bool:
        return self.lineage(agent)[0].parent_id is not None

    def children(self, parent_id: str | None) -> list[AgentInfo]:
        found = (self._agents[child] for child in self._children.get(parent_id, ()))
        return [agent for agent in found if not agent.archived]

    def subtree(self, agent: AgentInfo) -> list[AgentInfo]:
        found = [agent]
        for member in found:
            found += self.children(member.session_id)
        return found

    def lineage(self, agent: AgentInfo) -> list[AgentInfo]:
        """From its root down to itself."""
        found = [agent]
        while (parent := self.get(found[0].parent_id)) and len(found) <= len(self._agents):
            found.insert(0, parent)
        return found

    def is_busy(self, agent: AgentInfo | None) -> bool:
        """It or a descendant is at work."""
        members = self.subtree(agent) if agent else []
        return any(member.state == "running" or member.waiting for member in members)

    def _put(self, agent: AgentInfo) -> None:
        self._agents[agent.session_id] = agent
        self._children[agent.parent_id][agent.session_id] = None
