"""Listing and reading agents, none of which wakes one."""

from dataclasses import dataclass
from pathlib import Path

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Done, Nothing, SessionParams
from prime_lsp.protocol.command import Command
from prime_lsp.protocol.public import agents
from prime_lsp.protocol.public.agents import AgentInfo, Agents, AgentsParams
from prime_lsp.protocol.public.events import AttachParams, Snapshot


@dataclass(eq=False)
class AgentsService:
    _index: SessionIndex
    _subscriptions: Subscriptions
    _supervisor: Supervisor

    async def list_level(self, params: AgentsParams, caller: Caller) -> Agents:
        index = self._index
        index.scan()
        if params.parent_id is None:
            found = sorted(index.children(None), key=lambda a: a.last_activity, reverse=True)
        else:
            found = index.children(index.get(params.parent_id).session_id)
        if params.cwd is not None:
            below = f"{Path(params.cwd).resolve()}/".replace("//", "/")
            found = [info for info in found if f"{info.cwd}/".startswith(below)]
        self._subscriptions.follow_agents(caller)
        return Agents(agents=[info for info in found if params.archived or not info.archived])

    async def describe(self, params: SessionParams, caller: Caller) -> AgentInfo:
        return self._index.find(params.session_id)

    async def attach(self, params: AttachParams, caller: Caller) -> Snapshot:
        snapshot = self._subscriptions.snapshot(params)
        self._subscriptions.attach(caller, params.session_id)
        return snapshot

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
        if any(a.state != "inactive" for a in self._index.subtree(params.session_id)):
            await self._supervisor.call(params.session_id, command, params)
        return Nothing()
