"""Deleting a session with all that was stored for it.

What is to go is first written to `deleting/`, and every step can be repeated, so the next daemon
finishes a deletion that a crash has cut short.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from pydantic import Field

from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.handlers.worktrees import WorktreeService
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.storage import versions
from prime_lsp.daemon.storage.files import remove_stored
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Model
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import AgentInfo
from prime_lsp.protocol.public.events import AgentEvent, ChangedEvent
from prime_lsp.settings.atomic import write_atomically
from prime_lsp.settings.paths import Paths

logger = logging.getLogger(__name__)


class _Doomed(Model):
    root_id: str
    parent_id: str | None
    cwd: Path
    sessions: list[str]
    """Parents before their children."""
    digests: set[str] = Field(default_factory=set)
    """The file versions that their records name."""


@dataclass(eq=False)
class Deletions:
    _paths: Paths
    _index: SessionIndex
    _subscriptions: Subscriptions
    _supervisor: Supervisor
    _captures: CaptureService
    _worktrees: WorktreeService
    _tasks: TaskGroup

    def __post_init__(self) -> None:
        self.on_deleted: list[Callable[[Collection[str]], Awaitable[None]]] = []
        """Each erases what it keeps for these sessions, whose files are gone."""
        self.afterwards: list[Callable[[], Awaitable[None]]] = []
        """Each may `remove` other sessions, which existed only for the deleted ones."""
        self._folder = self._paths.state_dir / "deleting"
        self._lock = anyio.Lock()

    def start(self) -> None:
        for file in self._folder.glob("*.json"):
            try:
                doomed = _Doomed.model_validate_json(file.read_bytes())
            except (OSError, ValueError) as error:
                logger.warning("%s was left as it is: %s", file, error)
                continue
            self._supervisor.barred.update(doomed.sessions)
            self._tasks.start_soon(self._finish, doomed)

    async def delete(self, info: AgentInfo) -> None:
        await self.remove(info)
        await self._follow_up()

    async def remove(self, info: AgentInfo) -> None:
        sessions = [member.session_id for member in self._index.subtree(info.session_id)]
        doomed = _Doomed(
            root_id=info.root_id, parent_id=info.parent_id, cwd=Path(info.cwd), sessions=sessions
        )
        self._note(doomed)
        self._supervisor.barred.update(sessions)
        with anyio.CancelScope(shield=True):
            await self._carry_out(doomed)

    async def _finish(self, doomed: _Doomed) -> None:
        try:
            await self._carry_out(doomed)
            await self._follow_up()
        except PrimeError as error:
            logger.warning("Session %s was not wholly deleted: %s", doomed.sessions[0], error)
        except Exception:
            logger.exception("Session %s was not wholly deleted", doomed.sessions[0])

    async def _follow_up(self) -> None:
        with anyio.CancelScope(shield=True):
            for follow in self.afterwards:
                await follow()

    async def _carry_out(self, doomed: _Doomed) -> None:
        async with self._lock:
            await self._supervisor.evict(doomed.root_id, doomed.sessions[0])
            self._index.scan()
            for session_id in doomed.sessions:  # One may have been started as the tree stopped.
                below = (child.session_id for child in self._index.children(session_id))
                doomed.sessions += [child for child in below if child not in doomed.sessions]
            sessions = doomed.sessions
            self._supervisor.barred.update(sessions)
            try:
                await self._captures.finish(sessions)
                doomed.digests |= await run_sync(versions.named_by, self._paths, sessions)
                self._note(doomed)
                await self._worktrees.discard(sessions[::-1])
                await self._remove_files(doomed)
                await self._remove_versions(doomed)
                for erase in self.on_deleted:
                    await erase(sessions)
                self._file(doomed).unlink(missing_ok=True)
            except OSError as error:
                raise PrimeError(
                    f"{error.filename} cannot be removed ({error.strerror}); fix that, and the "
                    "deletion is finished when the daemon next starts."
                ) from None
            self._supervisor.barred.difference_update(sessions)

    async def _remove_files(self, doomed: _Doomed) -> None:
        try:
            await run_sync(remove_stored, self._paths, doomed.sessions[::-1], doomed.cwd)
        finally:
            self._captures.forget(doomed.root_id, doomed.sessions)
            self._index.erase()
        for session_id in doomed.sessions:  # A listing of changes meanwhile makes an empty one.
            self._paths.change_log(session_id).unlink(missing_ok=True)
        self._subscriptions.remove(doomed.sessions[::-1])
        if doomed.parent_id and (above := self._index.known(doomed.parent_id)):
            for info in (above, *self._index.ancestors(above)):
                self._subscriptions.publish(AgentEvent(session_id=info.session_id, agent=info))
        left = doomed.root_id if doomed.parent_id else ""
        self._subscriptions.publish(ChangedEvent(session_id=left, topic="changes"))

    async def _remove_versions(self, doomed: _Doomed) -> None:
        if doomed.digests:
            workspaces, began = self._captures.workspaces, time.time()
            needed = await workspaces.in_use()
            await self._captures.record_published()
            needed |= await run_sync(versions.named_by_others, self._paths, doomed.sessions)
            await run_sync(workspaces.store.remove, doomed.digests - needed, began)

    def _note(self, doomed: _Doomed) -> None:
        """A full disk must not prevent a deletion, which is how the user makes room."""
        try:
            write_atomically(self._file(doomed), doomed.model_dump_json().encode())
        except OSError as error:
            logger.warning("A deletion is under way with no record of it: %s", error)

    def _file(self, doomed: _Doomed) -> Path:
        return self._folder / f"{doomed.sessions[0]}.json"
