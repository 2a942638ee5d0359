"""Listing and reading agents, none of which wakes one."""

from dataclasses import dataclass

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Done, Nothing, SessionParams
from prime_lsp.protocol.command import Command
from prime_lsp.protocol.internal.daemon import Subscribed
from prime_lsp.protocol.public import agents
from prime_lsp.protocol.public.agents import AgentInfo, Agents, AgentsParams
from prime_lsp.protocol.public.events import AttachParams, Snapshot


@dataclass(eq=False)
class AgentsService:
    _index: SessionIndex
    _subscriptions: Subscriptions
    _supervisor: Supervisor

    async def list_level(self, params: AgentsParams, caller: Caller) -> Agents:
        return Agents(agents=self._subscriptions.list_agents(caller, params))

    async def describe(self, params: SessionParams, caller: Caller) -> AgentInfo:
        return self._index.find(params.session_id)

    async def attach(self, params: AttachParams, caller: Caller) -> Snapshot:
        return self._subscriptions.snapshot(caller, params)

    async def resubscribe(self, params: Subscribed, caller: Caller) -> Nothing:
        self._subscriptions.resubscribe(caller, params)
        return Nothing()

    async def detach(self, params: SessionParams, caller: Caller) -> Nothing:
        self._subscriptions.detach(caller, self._index.get(params.session_id).session_id)
        return Nothing()

    async def abort(self, params: SessionParams, caller: Caller) -> Nothing:
        return await self._unless_inactive(agents.ABORT, params)

    async def stop(self, params: SessionParams, caller: Caller) -> Nothing:
        return await self._unless_inactive(agents.STOP, params)

    async def usage(self, params: SessionParams, caller: Caller) -> Done:
        info, *descendants = self._index.subtree(params.session_id)
        lines = [f"This agent: {info.usage}"]
        if info.context_window:
            lines.append(f"Context: {info.context_tokens:,} of {info.context_window:,} tokens")
        if descendants:
            lines.append(f"With its {len(descendants)} subagents: {info.tree_usage}")
            dearest = sorted(descendants, key=lambda a: a.usage.tokens, reverse=True)[:20]
            lines += [f"  - {agent.name}: {agent.usage}" for agent in dearest]
        return Done(reply="\n".join(x if x.startswith(" ") else f"- {x}" for x in lines))

    async def _unless_inactive(
        self, command: Command[SessionParams, Nothing], params: SessionParams
    ) -> Nothing:
        if any(a.state != "inactive" or a.has_jobs for a in self._index.subtree(params.session_id)):
            await self._supervisor.call(params.session_id, command, params)
        return Nothing()
