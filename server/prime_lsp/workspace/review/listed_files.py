"""The files whose hunks clients have listed, so that they list them again after any edit."""

import os
from collections.abc import Callable
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from prime_lsp.workspace.capture.watcher import Watcher

_SETTLE_SECONDS = 0.3


class ListedFiles:
    def __init__(self, tasks: TaskGroup, announce: Callable[[str, str | None], None]) -> None:
        """`announce` gets a session, and the URI if only that file's hunks can have changed."""
        self._tasks = tasks
        self._announce = announce
        self._sessions: dict[str, dict[str, dict[str, bool]]] = {}
        """By folder and name, each with `is_reviewed`."""
        self._watcher: Watcher | None = None

    def add(self, path: Path, session_id: str, *, is_reviewed: bool = True) -> None:
        if self._watcher is None:
            self._watcher = Watcher("")
            self._tasks.start_soon(self._follow, self._watcher)
        folder = str(path.parent)
        names = self._sessions.setdefault(folder, {})
        if path.name not in names:
            self._watcher.add(folder)
        names.setdefault(path.name, {})[session_id] = is_reviewed

    def changed(self, path: Path | str) -> None:
        folder, name = os.path.split(path)
        for session_id, is_reviewed in self._sessions.get(folder, {}).pop(name, {}).items():
            # A file that is gone may turn out to have been renamed.
            is_alone = is_reviewed and os.path.lexists(path)
            self._announce(session_id, Path(path).as_uri() if is_alone else None)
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
