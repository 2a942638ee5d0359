"""Letting the old change records of busy trees expire, a few times in each `changes.keep_days`."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.handlers.review_scopes import ReviewScopes
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.settings.paths import Paths
from prime_lsp.workspace import git
from prime_lsp.workspace.history.change_log import Line
from prime_lsp.workspace.history.expiry import expiries, horizon_of
from prime_lsp.workspace.history.ledger import Chain
from prime_lsp.workspace.pacing import paced

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Expiry:
    _paths: Paths
    _index: SessionIndex
    _captures: CaptureService
    _scopes: ReviewScopes
    _tasks: TaskGroup

    def __post_init__(self) -> None:
        self._busy: set[str] = set()
        """The sessions that have changed files since the last round."""
        self._due = 0.0

    def recorded(self, session_id: str, line: Line) -> None:
        if line.change:
            self._busy.add(session_id)
            if time.time() > self._due:
                self._due = math.inf
                self._tasks.start_soon(self._round)

    async def _round(self) -> None:
        settings, busy, self._busy = self._captures.settings(), self._busy, set()
        expiry, known = timestamp(settings.expiry()), self._index.known
        async for root_id in paced({info.root_id async for s in paced(busy) if (info := known(s))}):
            members = self._index.roster.members(root_id)
            if self._captures.logs.hold_any_before(expiry, members):
                try:
                    await self._expire(root_id, expiry)
                except PrimeError:
                    pass  # It has been deleted, or its own chat says what is wrong.
                except Exception:
                    logger.exception("The old changes of %s did not expire", root_id)
        self._due = time.time() + settings.upkeep_seconds

    async def _expire(self, root_id: str, expiry: str) -> None:
        captures, scope = self._captures, await self._scopes.of(root_id, None)
        ledger, store = scope.ledger, captures.workspaces.store
        async with self._scopes.lock(scope):
            if not (horizon := await run_sync(horizon_of, list(ledger.cells.values()), expiry)):
                return
            await ledger.regroup()
            captures.reviewer.seal(scope)
            chains = await run_sync(self._free, list(ledger.chains.all), set(ledger.workspaces))
            records = await run_sync(expiries, chains, horizon, store)
            async for session_id, expired in paced(records):
                if self._index.known(session_id):
                    captures.logs.add(session_id, Line(expired=expired))
                    captures.announce(session_id)
            await ledger.regroup()

    def _free(self, chains: list[Chain], workspaces: set[str]) -> list[Chain]:
        """Without those that a merge, or a commit of what is staged, has yet to meet."""
        worktrees, staged = set(), set[str]()
        for root in map(Path, workspaces):
            if self._paths.worktree_owner(root) and (root / ".git").exists():
                worktrees.add(str(root))
            with suppress(git.GitError):
                staged.update((root / name).as_uri() for name in git.staged(root))
        return [
            chain
            for chain in chains
            if chain.steps
            and chain.steps[-1].cell.change.root not in worktrees
            and chain.uri not in staged
        ]
