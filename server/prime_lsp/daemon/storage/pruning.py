"""Removing the scratch data and the variables of sessions that have long been unused."""

import fcntl
import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from prime_lsp.daemon.environments import SessionEnvironments
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.storage.files import cell_output, remove
from prime_lsp.features.pruned import pruned_mark
from prime_lsp.protocol.public.agents import AgentInfo
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.loading import load_config
from prime_lsp.settings.paths import Paths

_DAY_SECONDS = 86_400
_SCRATCH = ("scratch", "kernel", "context.pickle", "jobs", "mcp", "review.txt", "workspace")
"""In a session's folder. Attachments, pictures, plans and harness entries stay."""

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Pruner:
    _paths: Paths
    _index: SessionIndex
    _environments: SessionEnvironments
    _tasks: TaskGroup

    def start(self) -> None:
        self._tasks.start_soon(self._run)

    async def _run(self) -> None:
        while True:
            days = 0.0
            try:
                days = load_config(self._paths).sessions.scratch_days
                await self._prune(days)
            except (SettingsError, OSError) as error:
                logger.warning("Scratch data was not pruned: %s", error)
            await anyio.sleep(max(1, min(days or 1, 1) * _DAY_SECONDS / 4))

    async def _prune(self, days: float) -> None:
        expiry = time.time() - days * _DAY_SECONDS
        # No session counts as older than this file, so an upgrade removes nothing at once.
        since = self._paths.state_dir / "pruning-since"
        if not since.exists():
            since.touch(0o600)
        if not days or since.stat().st_mtime > expiry:
            return
        self._index.scan()
        self._environments.forget_unused(expiry)
        busy = {info.root_id for info in self._index.active() if not _rests(info)}
        trees = self._index.roster.trees()
        resting = [members for root_id, members in trees.items() if root_id not in busy]
        await run_sync(self._prune_trees, resting, expiry, abandon_on_cancel=True)

    def _prune_trees(self, trees: list[list[str]], expiry: float) -> None:
        for tree in trees:
            try:
                self._prune_tree(tree, expiry)
            except OSError as error:
                logger.warning("The scratch data of %s was left: %s", tree[0], error)

    def _prune_tree(self, tree: list[str], expiry: float) -> None:
        paths = self._paths
        # While its root's log is locked, the tree has no worker and none can start.
        with suppress(BlockingIOError, FileNotFoundError), paths.log(tree[0]).open("rb") as log:
            if any(paths.log(member).stat().st_mtime > expiry for member in tree):
                return
            found = {member: data for member in tree if (data := self._scratch(member))}
            if not found or any((paths.worktrees / member).exists() for member in tree):
                return
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for member, data in found.items():
                pruned_mark(paths, member).parent.mkdir(parents=True, exist_ok=True)
                pruned_mark(paths, member).touch()
                for path in data:
                    remove(path)

    def _scratch(self, session_id: str) -> list[Path]:
        folder = self._paths.session_dir(session_id)
        if own := [folder / name for name in _SCRATCH if os.path.lexists(folder / name)]:
            return [*cell_output(self._paths, session_id), *own]
        return []


def _rests(info: AgentInfo) -> bool:
    """Nothing is under way, and no goal or heartbeat will take the work up again."""
    return info.state == "inactive" and not (info.waiting or info.wake_at or info.status)
