"""Waking an inactive agent at the time that it asked for."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

import anyio
from anyio.abc import TaskGroup

from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import SessionParams
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.daemon import LOAD
from prime_lsp.protocol.public.agents import AgentInfo

# Timers stand still while a laptop sleeps, so the wall clock is read again this often.
_LONGEST_SLEEP_SECONDS = 60

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Scheduler:
    _index: SessionIndex
    _supervisor: Supervisor
    _tasks: TaskGroup
    _greeted: anyio.Event

    def start(self) -> None:
        self._due: dict[str, datetime] = {}
        self._held: dict[str, set[str]] = {}
        """By archived agent, the descendants that came due and were not woken."""
        self._changed = anyio.Event()
        for info in self._index.active():
            self.note(info)
        self._tasks.start_soon(self._run)

    def note(self, info: AgentInfo) -> None:
        if info.wake_at and info.state == "inactive" and not info.archived:
            self._due[info.session_id] = datetime.fromisoformat(info.wake_at)
            self._changed.set()
        else:
            self._due.pop(info.session_id, None)
        if not info.archived and (held := self._held.pop(info.session_id, None)):
            for below in self._index.subtree(info.session_id):
                if below.session_id in held:
                    self.note(below)

    async def forget(self, session_ids: Collection[str]) -> None:
        for session_id in session_ids:
            self._due.pop(session_id, None)
            self._held.pop(session_id, None)

    async def _run(self) -> None:
        await self._greeted.wait()
        while True:
            self._changed = anyio.Event()
            now = datetime.now(UTC)
            for session_id in [session for session, due in self._due.items() if due <= now]:
                del self._due[session_id]
                self._tasks.start_soon(self._wake, session_id)
            sleeps = (
                min((due - now).total_seconds(), _LONGEST_SLEEP_SECONDS)
                for due in self._due.values()
            )
            with anyio.move_on_after(min(sleeps, default=None)):
                await self._changed.wait()

    async def _wake(self, session_id: str) -> None:
        index = self._index
        try:
            for above in index.ancestors(index.get(session_id)):
                if above.archived:
                    self._held.setdefault(above.session_id, set()).add(session_id)
                    return
            await self._supervisor.call(session_id, LOAD, SessionParams(session_id=session_id))
        except PrimeError as error:
            logger.warning("Session %s was not woken: %s", session_id, error)
