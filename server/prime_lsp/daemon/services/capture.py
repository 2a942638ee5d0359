"""Workers say when their cells begin and end, and are given the changes to log."""

import logging
import secrets
from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from prime_lsp.daemon.service import Caller, Service
from prime_lsp.daemon.services.files import FilesService
from prime_lsp.protocol import capture
from prime_lsp.protocol.agents import AgentInfo
from prime_lsp.protocol.base import Nothing, SessionParams
from prime_lsp.protocol.capture import Captured, CellParams, Token, WorkspaceParams
from prime_lsp.protocol.command import handles
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.events import ChangedEvent
from prime_lsp.settings.config import ChangesSettings
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.loading import load_config
from prime_lsp.workspace.capture import Capture
from prime_lsp.workspace.journal import Journal
from prime_lsp.workspace.reviewer import Reviewer
from prime_lsp.workspace.workspaces import Workspaces

if TYPE_CHECKING:
    from prime_lsp.daemon.server import Daemon

_ANNOUNCE_SECONDS = 0.05
_FULL_DISK_SECONDS = 0.25

logger = logging.getLogger(__name__)


class CaptureService(Service):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__(daemon)
        files, journal = daemon.service(FilesService).files, Journal(daemon.paths)
        self._reads = daemon.service(FilesService).reads
        self._settings = ChangesSettings()
        self._unannounced: set[str] = set()
        self._is_awaiting_room = False
        self.workspaces = Workspaces(daemon.paths, self.settings, daemon.tasks)
        self.capture = Capture(self.workspaces, files, journal, self.announce)
        self.reviewer = Reviewer(daemon.paths, files, self.workspaces.store, self.capture, journal)
        daemon.service(FilesService).on_edited.append(self._check_recorded)

    def settings(self) -> ChangesSettings:
        """The user's own, as the store is no one project's. While they are broken, the last."""
        try:
            self._settings = load_config(self.daemon.paths).changes
        except SettingsError as error:
            logger.warning("The store keeps its former limits: %s", error)
        return self._settings

    def announce(self, session_id: str) -> None:
        """Have clients list the changes again, once for a burst."""
        if not self._unannounced:
            self.daemon.tasks.start_soon(self._publish)
        self._unannounced.add(session_id)

    def started(self) -> None:
        running = [info.session_id for info in self.daemon.roster if info.state == "running"]
        self.daemon.tasks.start_soon(_guarded, self.capture.resume(running))
        self.daemon.audience.on_agent.append(self._agent_changed)

    async def close(self) -> None:
        self.capture.flush()

    @handles(capture.PREPARE)
    async def prepare(self, params: WorkspaceParams, caller: Caller) -> Nothing:
        self.workspaces.start(params.cwd, params.limits)
        return Nothing()

    @handles(capture.BEGIN)
    async def begin(self, params: CellParams, caller: Caller) -> Nothing:
        workspace = await self.workspaces.ready(params.cwd, params.limits)
        if not caller.connection.closed:
            await self.capture.begin(params, workspace)
            self._reads.cell_began(params)
            self._flush()
        return Nothing()

    @handles(capture.END)
    async def end(self, params: CellParams, caller: Caller) -> Captured:
        captured = await self.collect(params, caller)
        captured.gaps = self.workspaces.start(params.cwd, params.limits).gaps()
        return captured

    @handles(capture.COLLECT)
    async def collect(self, params: SessionParams, caller: Caller) -> Captured:
        problems = await self.capture.end(params.session_id)
        self._reads.cell_ended(params.session_id)
        return Captured(changes=await self.reviewer.unlogged(params.session_id), problems=problems)

    @handles(capture.TOKEN)
    async def token(self, params: WorkspaceParams, caller: Caller) -> Token:
        workspace = await self.workspaces.ready(params.cwd, params.limits)
        await self.capture.barrier(workspace)
        is_blind = not workspace.is_surveyed or workspace.ledger.uncovered
        return Token(token=secrets.token_hex(8) if is_blind else workspace.token)

    def _agent_changed(self, info: AgentInfo) -> None:
        """A dead worker's cell is ended by its successor, or here if the turn is given up."""
        if info.state != "running" and self.capture.is_in_cell(info.session_id):
            self.daemon.tasks.start_soon(_guarded, self.capture.end(info.session_id))
            self._reads.cell_ended(info.session_id)

    def _check_recorded(self, path: Path) -> None:
        """An edit that returns can be reviewed and undone, whatever crashes next."""
        if not self._flush():
            raise PrimeError(
                f"{path} was changed, but {self.daemon.paths.state_dir} has no room for the record "
                "that undo needs; do not repeat the change, and ask the user to free some space."
            )

    def _flush(self) -> bool:
        is_flushed = self.capture.flush()
        if not (is_flushed or self._is_awaiting_room):
            self._is_awaiting_room = True
            self.daemon.tasks.start_soon(self._await_room)
        return is_flushed

    async def _await_room(self) -> None:
        while self._is_awaiting_room:
            await anyio.sleep(_FULL_DISK_SECONDS)
            self._is_awaiting_room = not self.capture.flush()

    async def _publish(self) -> None:
        await anyio.sleep(_ANNOUNCE_SECONDS)
        self._flush()
        sessions, self._unannounced = self._unannounced, set()
        roster = self.daemon.roster
        changed = [info for info in roster if info.session_id in sessions]
        above = [ancestor for info in changed for ancestor in roster.ancestors(info)]
        for session_id in dict.fromkeys(info.session_id for info in changed + above):
            self.daemon.publish(ChangedEvent(session_id=session_id, topic="changes"))


async def _guarded(work: Awaitable[object]) -> None:
    try:
        await work
    except Exception:
        logger.exception("An interrupted cell was not captured whole")
