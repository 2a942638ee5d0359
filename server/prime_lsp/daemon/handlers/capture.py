"""Workers say when their cells begin and end, and are told what the cells changed."""

import logging
import secrets
import time
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.protocol.base import Nothing, SessionParams
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.capture import (
    Captured,
    CellParams,
    CollectParams,
    EndParams,
    Token,
    TokenParams,
    Touched,
    WorkspaceParams,
)
from prime_lsp.protocol.public.agents import AgentInfo
from prime_lsp.protocol.public.events import ChangedEvent
from prime_lsp.protocol.stored.changes import Delta
from prime_lsp.settings.config import ChangesSettings
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.loading import load_config
from prime_lsp.settings.paths import Paths, project_root
from prime_lsp.settings.secrets import PLACEHOLDER
from prime_lsp.text.decoding import is_utf8
from prime_lsp.text.style import plain
from prime_lsp.workspace.capture.capture import Capture
from prime_lsp.workspace.capture.reads import Reads
from prime_lsp.workspace.capture.supervised import Supervised
from prime_lsp.workspace.capture.workspaces import Workspaces
from prime_lsp.workspace.editing.files import Files
from prime_lsp.workspace.history.change_log import ChangeLogs
from prime_lsp.workspace.history.journal import Journal
from prime_lsp.workspace.history.ledger import Ledgers
from prime_lsp.workspace.history.retention import pending_digests
from prime_lsp.workspace.ignore import holds_home
from prime_lsp.workspace.pacing import paced
from prime_lsp.workspace.review.listed_files import ListedFiles
from prime_lsp.workspace.review.lister import Lister
from prime_lsp.workspace.review.reviewer import Reviewer
from prime_lsp.workspace.review.wording import cell_summary

_ANNOUNCE_SECONDS = 0.05
_MOST_ANNOUNCED_FILES = 8
_FULL_DISK_SECONDS = 0.25
_LARGEST_SETTINGS_BYTES = 2**20
_SHORTEST_DISUSE_SECONDS = 60

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class CaptureService:
    _paths: Paths
    _index: SessionIndex
    _subscriptions: Subscriptions
    _tasks: TaskGroup
    _files: Files
    _reads: Reads

    def __post_init__(self) -> None:
        files, journal = self._files, Journal(self._paths)
        logs = self.logs = ChangeLogs(self._paths)
        self.ledgers = Ledgers(logs)
        self._settings = ChangesSettings()
        self._unannounced: dict[str, set[str | None]] = {}
        self._is_awaiting_room = False
        self.workspaces = Workspaces(self._paths, self.settings, self._tasks)
        self.capture = Capture(self.workspaces, files, logs, journal, self._root_of, self.announce)
        store = self.workspaces.store
        logs.flush_versions = store.flush
        self.supervised = Supervised(
            self._paths, store, files, logs, self.capture, self._root_of, self.settings
        )
        self.supervised.on_step.append(self._reads.follow_step)
        self._epoch = secrets.token_hex(4)
        self.listed = ListedFiles(self._tasks, self.announce)
        self.lister = Lister(self._paths, files, store, self.listed)
        self.reviewer = Reviewer(
            self._paths, files, store, self.capture, logs, journal, self.lister
        )
        self.workspaces.wanted = lambda: pending_digests(self._paths, self.settings().expiry())

    def settings(self) -> ChangesSettings:
        """The user's own, as the store is no one project's. While they are broken, the last."""
        try:
            self._settings = load_config(self._paths).changes
        except SettingsError as error:
            logger.warning("The store keeps its former limits: %s", error)
        return self._settings

    def folders_of(self, caller: Caller) -> list[Path]:
        return self._files.buffers.folders_of(caller.connection) or [caller.cwd.resolve()]

    def opened(self, path: Path) -> None:
        """A file that was folded or on another page gets a row of its own while it is open."""
        for ledger in self.ledgers:
            if ledger.is_unsettled(path.as_uri()):
                self.announce(ledger.root_id, path.as_uri())

    def announce(self, session_id: str, uri: str | None = None) -> None:
        """Have clients list the changes again, or those of one file, once for a burst."""
        if not self._unannounced:
            self._tasks.start_soon(self._publish)
        self._unannounced.setdefault(session_id, set()).add(uri)

    def note_own_step(self, session_id: str, delta: Delta) -> None:
        """The file holds nothing new to the agent, so `write()` need not wait for a `read()`."""
        self._reads.follow_step(session_id, delta)

    def start(self) -> None:
        running = [info.session_id for info in self._index.active() if info.state == "running"]
        self._tasks.start_soon(_guarded, self.capture.resume(running))

    async def close(self) -> None:
        self.capture.flush()

    async def prepare(self, params: WorkspaceParams, caller: Caller) -> Nothing:
        self.workspaces.start(params.cwd, params.limits)
        return Nothing()

    async def begin(self, params: CellParams, caller: Caller) -> Nothing:
        workspace = await self.workspaces.ready(params.cwd, params.limits)
        if not caller.connection.closed:
            await self.capture.begin(params, workspace)
            self._reads.cell_began(params)
            self._flush()
        return Nothing()

    async def end(self, params: EndParams, caller: Caller) -> Captured:
        captured = await self._end(params.session_id, params.reported_until, params.entry_id)
        captured.gaps = self.workspaces.start(params.cwd, params.limits).gaps()
        return captured

    async def collect(self, params: CollectParams, caller: Caller) -> Captured:
        return await self._end(params.session_id, params.moment, params.entry_id)

    async def take_spool(self, params: SessionParams, caller: Caller) -> Nothing:
        await self.supervised.take(params.session_id)
        self.workspaces.prune_if_due()
        return Nothing()

    async def own_files(self, params: SessionParams, caller: Caller) -> Touched:
        await self.logs.load(params.session_id)
        log = self.logs[params.session_id]
        deltas = log.deltas(reversed(log.changes.values()))
        own = (delta for delta in deltas if not delta.doubt)
        return Touched(paths=await _unignored_paths(own))

    async def token(self, params: TokenParams, caller: Caller) -> Token:
        if not params.is_watched:
            await self.supervised.take(params.session_id)
            return Token(token=f"{self._epoch}-{self.supervised.steps}")
        workspace = await self.workspaces.ready(params.cwd, params.limits)
        await self.capture.barrier(workspace)
        is_blind = not workspace.is_surveyed or workspace.file_index.uncovered
        return Token(token=secrets.token_hex(8) if is_blind else workspace.token)

    def agent_changed(self, info: AgentInfo) -> None:
        """A dead worker's cell is ended by its successor, or here if the turn is given up."""
        if info.state != "running" and self.capture.is_in_cell(info.session_id):
            self._tasks.start_soon(_guarded, self.capture.end(info.session_id))
            self._reads.cell_ended(info.session_id)
        if info.state == "inactive" and info.parent_id is None:
            self._close_unused()

    async def finish(self, session_ids: list[str]) -> None:
        """Record the last changes of sessions that have stopped, so that none comes later."""
        for session_id in session_ids:
            with suppress(PrimeError):  # Its records cannot be read, or it is half deleted.
                await self.supervised.take(session_id)
                await self.capture.end(session_id)
        self._flush()

    async def record_published(self) -> None:
        """Return once the records on disk name every version that was stored before the call."""
        for info in self._index.active():
            if info.state != "inactive" or info.has_jobs:
                with suppress(PrimeError):
                    await self.supervised.take(info.session_id)
        self._flush()

    def forget(self, root_id: str, session_ids: list[str]) -> None:
        """These sessions of that tree have been deleted."""
        self._forget_ledgers({root_id})
        for session_id in session_ids:
            self.logs.forget(session_id)
            self._reads.unload(session_id)

    def check_recorded(self, path: Path) -> None:
        """An edit that returns can be reviewed and undone, whatever crashes next."""
        if not self._flush():
            raise PrimeError(
                f"{path} was changed, but {self._paths.state_dir} has no room for the record "
                "that undo needs; do not repeat the change, and ask the user to free some space."
            )

    async def _end(self, session_id: str, since: str, entry_id: str | None) -> Captured:
        """Gives the changes of that cell, and any others since, such as a background task's."""
        await self.supervised.take(session_id)
        problems = self.supervised.problems.pop(session_id, []) + await self.capture.end(session_id)
        self._reads.cell_ended(session_id)
        await self.logs.load(session_id)
        log, cwd = self.logs[session_id], Path(self._index.get(session_id).cwd)
        new = (c for c in log.changes.values() if c.entry_id == entry_id or c.timestamp > since)
        captured = Captured(problems=problems)
        if deltas := log.deltas(new):
            captured.summary = await cell_summary(deltas, cwd)
            captured.files = await _unignored_paths(deltas)
            captured.redacted = await run_sync(self._redacted, deltas)
        return captured

    def _redacted(self, deltas: list[Delta]) -> dict[str, str]:
        store, mark, found = self.workspaces.store, PLACEHOLDER.encode(), {}
        for delta in reversed(deltas):
            before, after = delta.before, delta.after
            if before and after and not delta.doubt and after.size <= _LARGEST_SETTINGS_BYTES:
                count = (store.get(after.digest) or b"").count(mark)
                old = store.get(before.digest) if count and not before.mtime_ns else None
                if old and is_utf8(old) and old.count(mark) < count:
                    found[delta.names[0]] = plain(old.decode())
        return found

    def _close_unused(self) -> None:
        """Past `keep_days` no workspace lists a session, so its records can leave memory."""
        seconds = max(self._settings.keep_seconds, _SHORTEST_DISUSE_SECONDS)
        if closed := self.logs.close_unused(time.time() - seconds):
            self._forget_ledgers(closed)

    def _forget_ledgers(self, session_ids: set[str]) -> None:
        for ledger in self.ledgers:
            if not session_ids.isdisjoint(ledger.sessions):
                self.ledgers.forget(ledger.root_id)
                self.lister.forget(ledger.sessions)

    def _root_of(self, session_id: str) -> Path:
        cwd = Path(self._index.get(session_id).cwd)
        root = project_root(cwd)
        return cwd if holds_home(root) else root

    def _flush(self) -> bool:
        is_flushed = self.capture.flush()
        if not (is_flushed or self._is_awaiting_room):
            self._is_awaiting_room = True
            self._tasks.start_soon(self._await_room)
        return is_flushed

    async def _await_room(self) -> None:
        while self._is_awaiting_room:
            await anyio.sleep(_FULL_DISK_SECONDS)
            self._is_awaiting_room = not self.capture.flush()

    async def _publish(self) -> None:
        await anyio.sleep(_ANNOUNCE_SECONDS)
        self._flush()
        unannounced, self._unannounced = self._unannounced, {}
        files: dict[str, set[str | None]] = {}
        for info in filter(None, map(self._index.known, unannounced)):
            for member in (info, *self._index.ancestors(info)):
                files.setdefault(member.session_id, set()).update(unannounced[info.session_id])
        for session_id, uris in files.items():
            is_few = None not in uris and len(uris) <= _MOST_ANNOUNCED_FILES
            named = sorted(filter(None, uris)) if is_few else None
            event = ChangedEvent(session_id=session_id, topic="changes", uris=named)
            self._subscriptions.publish(event)


async def _unignored_paths(deltas: Iterable[Delta]) -> list[str]:
    return list({delta.names[0]: None async for delta in paced(deltas) if not delta.ignored})


async def _guarded(work: Awaitable[object]) -> None:
    try:
        await work
    except Exception:
        logger.exception("An interrupted cell was not captured whole")
