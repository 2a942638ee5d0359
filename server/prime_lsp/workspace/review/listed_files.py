"""The files whose hunks clients have listed, so that they list them again after any edit."""

import os
from collections.abc import Callable
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from prime_lsp.workspace.capture.watcher import Watcher

_SETTLE_SECONDS = 0.3


class ListedFiles:
    def __init__(self, tasks: TaskGroup, announce: Callable[[str], None]) -> None:
        self._tasks = tasks
        self._announce = announce
        self._sessions: dict[str, dict[str, set[str]]] = {}
        """By folder and name."""
        self._watcher: Watcher | None = None

    def add(self, path: Path, session_id: str) -> None:
        if self._watcher is None:
            self._watcher = Watcher("")
            self._tasks.start_soon(self._follow, self._watcher)
        folder = str(path.parent)
        names = self._sessions.setdefault(folder, {})
        if path.name not in names:
            self._watcher.add(folder)
        names.setdefault(path.name, set()).add(session_id)

    def changed(self, path: Path | str) -> None:
        folder, name = os.path.split(path)
        for session_id in self._sessions.get(folder, {}).pop(name, ()):
            self._announce(session_id)
        if self._watcher and self._sessions.get(folder) == {}:
            del self._sessions[folder]
            self._watcher.remove(folder)

    async def _follow(self, watcher: Watcher) -> None:
        while True:
            await watcher.wait()
            await anyio.sleep(_SETTLE_SECONDS)
            touched = watcher.read()
            watcher.take()
            for path in touched:
                self.changed(path)
