"""Listing and reading agents, none of which wakes one."""

from dataclasses import dataclass
from pathlib import Path

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Done, Encoded, Nothing, SessionParams
from prime_lsp.protocol.internal.daemon import Subscribed
from prime_lsp.protocol.public import agents
from prime_lsp.protocol.public.agents import AgentInfo, AgentsParams
from prime_lsp.protocol.public.chat import ABORT, ChatResult, NextParams
from prime_lsp.protocol.public.events import AttachParams, Snapshot


@dataclass(eq=False)
class AgentsService:
    _index: SessionIndex
    _subscriptions: Subscriptions
    _supervisor: Supervisor

    async def list_level(self, params: AgentsParams, caller: Caller) -> Encoded:
        await self._index.scan_in_turns()
        return self._subscriptions.list_agents(caller, params)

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

    async def abort(self, params: SessionParams, caller: Caller) -> ChatResult:
        info = self._index.get(params.session_id)
        if self._is_active(info.session_id) or info.can_stop or info.queue:
            return await self._supervisor.call(params.session_id, ABORT, params)
        return ChatResult(session_id=params.session_id)

    async def stop(self, params: SessionParams, caller: Caller) -> Nothing:
        if self._is_active(params.session_id):
            await self._supervisor.call(params.session_id, agents.STOP, params)
        return Nothing()

    async def next_to_answer(self, params: NextParams, caller: Caller) -> ChatResult:
        """The rest of this tree, then the other trees of the caller's folders, then round again."""
        here = self._index.get(params.session_id) if params.session_id else None
        folders = caller.folders or [caller.cwd]
        asking = [
            root.session_id
            for root in self._index.active()
            if root.parent_id is None
            and root.needs_user
            and any(map(Path(root.cwd).is_relative_to, folders))
        ]
        roots = self._index.roster.in_order([*asking, *([here.root_id] if here else [])])
        rows = [info for root_id in roots for info in self._index.subtree(root_id)]
        start = rows.index(here) + 1 if here in rows else 0
        if found := next((info for info in rows[start:] + rows[:start] if info.is_asking), None):
            return ChatResult(session_id=found.session_id)
        return ChatResult(session_id=params.session_id or "", reply="No agent needs you.")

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

    def _is_active(self, session_id: str) -> bool:
        return any(a.state != "inactive" or a.has_jobs for a in self._index.subtree(session_id))
