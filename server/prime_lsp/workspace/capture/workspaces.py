"""The workspaces in use: opening and closing them, and pruning the store that they share."""

import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from prime_lsp.protocol.internal.capture import Limits
from prime_lsp.settings.config import ChangesSettings
from prime_lsp.settings.paths import Paths, project_root
from prime_lsp.workspace.capture.workspace import Workspace
from prime_lsp.workspace.history.store import Store

MEGABYTE = 1024 * 1024
_IDLE_SECONDS = 3600
_SETTLE_SECONDS = 0.3
_MOST_IDLE = 8
"""Each holds a file index and one of the user's few inotify instances."""

logger = logging.getLogger(__name__)


class Workspaces:
    def __init__(
        self, paths: Paths, settings: Callable[[], ChangesSettings], tasks: TaskGroup
    ) -> None:
        self.store = Store(paths.state_dir / "store")
        self.on_touched: list[Callable[[Workspace], Awaitable[None]]] = []
        """Told of writes, a few times a second at most."""
        self.is_busy: Callable[[Workspace], bool] = lambda workspace: False
        self.pinned: list[Callable[[], set[str | None]]] = []
        """Each gives digests that pruning must spare. It is called in a thread."""
        self.wanted: Callable[[], set[str | None]] = set
        """The same, for those that may go for their age but not for room."""
        self._paths = paths
        self._settings = settings
        self._tasks = tasks
        self._open: dict[Path, Workspace] = {}
        self._keepers: dict[Path, anyio.CancelScope] = {}
        self._roots: dict[str, Path] = {}
        self._prune_at = 0.0
        self._max_bytes = 0.0

    def __iter__(self) -> Iterator[Workspace]:
        return iter(list(self._open.values()))

    def start(self, cwd: str, limits: Limits) -> Workspace:
        """The workspace for a session's directory. Its baseline is taken in the background."""
        if self._roots.get(cwd) not in self._open:
            self._roots[cwd] = project_root(Path(cwd).resolve())
        return self._at(self._roots[cwd], limits)

    async def ready(self, cwd: str, limits: Limits) -> Workspace:
        workspace = self.start(cwd, limits)
        await workspace.wait_for_baseline()
        real = Path(cwd) if workspace.file_index.covers(cwd) else Path(cwd).resolve()
        if workspace.is_surveyed and not workspace.file_index.covers(str(real)):
            # A repository above, such as one for dot files, ignores the session's own directory.
            self._roots[cwd] = real
            workspace = self._at(real, limits)
            await workspace.wait_for_baseline()
        return workspace

    def close(self, root: Path) -> None:
        if self._open.pop(root, None):
            self._keepers.pop(root).cancel()

    def prune_if_due(self) -> None:
        has_grown = self.store.added_bytes > self._max_bytes / 10
        if has_grown or time.time() > self._prune_at:
            settings = self._settings()
            self._max_bytes = settings.max_store_mb * MEGABYTE
            self._prune_at, self.store.added_bytes = time.time() + settings.upkeep_seconds, 0
            self._tasks.start_soon(self._prune)

    def _at(self, root: Path, limits: Limits) -> Workspace:
        workspace = self._open.get(root)
        is_usable = workspace and workspace.limits == limits and workspace.is_in_place
        if workspace and (is_usable or self.is_busy(workspace)):
            return workspace
        self.close(root)
        idle = [other for other in self if other.is_read and not self.is_busy(other)]
        for other in sorted(idle, key=lambda other: other.last_used)[:-_MOST_IDLE]:
            self.close(other.root)
        self._max_bytes = self._settings().max_store_mb * MEGABYTE
        cache = self._paths.project_dir(root) / "stamps-v1"
        workspace = self._open[root] = Workspace(root, self.store, cache, limits, self._max_bytes)
        self._keepers[root] = anyio.CancelScope()
        self._tasks.start_soon(self._keep, workspace, self._keepers[root])
        return workspace

    async def _keep(self, workspace: Workspace, scope: anyio.CancelScope) -> None:
        try:
            with scope:
                await workspace.take_baseline()
                self.prune_if_due()
                while self.is_busy(workspace) or self._is_wanted(workspace):
                    await self._follow(workspace)
        except Exception:
            logger.exception("Lost track of %s; its baseline will be taken again", workspace.root)
        finally:
            if self._open.get(workspace.root) is workspace:
                self.close(workspace.root)
            workspace.watcher.close()

    async def _follow(self, workspace: Workspace) -> None:
        with anyio.move_on_after(_IDLE_SECONDS):
            await workspace.watcher.wait()
        await anyio.sleep(_SETTLE_SECONDS)
        async with workspace.lock:
            await workspace.watcher.catch_up()
        for listener in self.on_touched:
            await listener(workspace)

    def _is_wanted(self, workspace: Workspace) -> bool:
        is_recent = anyio.current_time() < workspace.last_used + _IDLE_SECONDS
        return is_recent and workspace.root.is_dir()

    async def in_use(self) -> set[str | None]:
        """The versions that open workspaces and worktrees need, whatever their age."""
        in_use: set[str | None] = set()
        for workspace in self:
            async with workspace.lock:
                await run_sync(in_use.update, (e.digest for _, e in workspace.file_index.entries()))
        for digests in self.pinned:
            in_use |= await run_sync(digests)
        return in_use

    async def _prune(self) -> None:
        in_use, settings = await self.in_use(), self._settings()
        limits = (settings.max_store_mb * MEGABYTE, settings.keep_seconds)
        try:
            await run_sync(self.store.prune, in_use, self.wanted, *limits, abandon_on_cancel=True)
        except OSError as error:
            logger.warning("The store was not pruned: %s", error)
