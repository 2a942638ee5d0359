"""Telling clients when a harness that they have listed changes, whoever changes it."""

import logging
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.harness.catalog import Harness
from prime_lsp.harness.footprint import Footprint, footprint
from prime_lsp.protocol.public.events import ChangedEvent
from prime_lsp.workspace.capture.watcher import Watcher

_SETTLE_SECONDS = 0.1
_POLL_SECONDS = 2
"""Only where the system cannot watch files."""
_MOST_FOR_A_CLIENT = 8

logger = logging.getLogger(__name__)

_Key = tuple[str, str]
"""The top of a work tree, and a root session or nothing."""


@dataclass
class _Watched:
    harness: Harness
    seen: Footprint = field(default_factory=Footprint)


class HarnessWatch:
    def __init__(self, subscriptions: Subscriptions, tasks: TaskGroup) -> None:
        self._subscriptions = subscriptions
        self._tasks = tasks
        self._listed: dict[Caller, list[_Key]] = {}
        self._watched: dict[_Key, _Watched] = {}
        self._watcher: Watcher | None = None
        self._folders: set[str] = set()
        self._lock = anyio.Lock(fast_acquire=True)

    async def follow(self, caller: Caller, harness: Harness, root_id: str) -> None:
        """Call it before listing, so that no change falls between the two."""
        key = (str(harness.root), root_id)
        async with self._lock:
            if caller.connection.closed:
                return
            others = [other for other in self._listed.get(caller, []) if other != key]
            self._listed[caller] = [*others, key][-_MOST_FOR_A_CLIENT:]
            if key not in self._watched:
                if self._watcher is None:
                    self._watcher = Watcher("")
                    self._tasks.start_soon(self._run, self._watcher)
                self._watched[key] = watched = _Watched(harness)
                await self._look(watched)

    def disconnected(self, caller: Caller) -> None:
        if self._listed.pop(caller, None):
            self._rewatch()

    async def _run(self, watcher: Watcher) -> None:
        while True:
            with anyio.move_on_after(None if watcher.is_watching else _POLL_SECONDS):
                await watcher.wait()
            await anyio.sleep(_SETTLE_SECONDS)
            try:
                async with self._lock:
                    await self._check(watcher)
            except Exception:
                logger.exception("A change to a harness may have been missed")

    async def _check(self, watcher: Watcher) -> None:
        touched = watcher.drain()
        for (_, root_id), watched in list(self._watched.items()):
            before = watched.seen
            if touched is None or any(map(before.concerns, touched)):
                await self._look(watched)
                if watched.seen.digest != before.digest:
                    self._subscriptions.publish(ChangedEvent(session_id=root_id, topic="harness"))

    async def _look(self, watched: _Watched) -> None:
        """A folder may be filled before its watch is set, so look until none is new."""
        while True:
            watched.seen = await run_sync(footprint, watched.harness)
            if not self._rewatch():
                return

    def _rewatch(self) -> bool:
        """True if a folder is new."""
        listed = {key for keys in self._listed.values() for key in keys}
        self._watched = {key: self._watched[key] for key in listed & self._watched.keys()}
        wanted = {folder for watched in self._watched.values() for folder in watched.seen.folders}
        assert self._watcher
        for folder in self._folders - wanted:
            self._watcher.remove(folder)
        for folder in wanted:  # One may have been replaced by another of the same name.
            self._watcher.add(folder)
        has_new, self._folders = bool(wanted - self._folders), wanted
        return has_new
