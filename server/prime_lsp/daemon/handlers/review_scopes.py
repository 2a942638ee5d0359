"""Whose work a review command is about, with its records brought up to date."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary, WeakSet

import anyio

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.roster import Brief
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.changes import OriginalParams, PendingParams, ReviewParams
from prime_lsp.workspace.history.change_log import Line
from prime_lsp.workspace.history.ledger import Ledger
from prime_lsp.workspace.ignore import holds_home
from prime_lsp.workspace.locks import Locks
from prime_lsp.workspace.review.outside import Outside
from prime_lsp.workspace.review.plans import Scope


class ReviewScopes:
    def __init__(
        self,
        index: SessionIndex,
        captures: CaptureService,
        recover: Callable[[Ledger], Awaitable[None]],
    ) -> None:
        """`recover` finishes a review that a crash interrupted. It gets each ledger once."""
        self._index = index
        self._captures = captures
        self._recover = recover
        self._locks = Locks()
        self._recovered: WeakSet[Ledger] = WeakSet()
        self._resting: WeakKeyDictionary[Ledger, set[str]] = WeakKeyDictionary()
        """The sessions whose spool was last found empty while they had no kernel."""
        store, logs = captures.workspaces.store, captures.logs
        self.outside = Outside(
            captures.lister, captures.reviewer, store, logs, captures.listed, self._catch_up
        )

    def lock(self, scope: Scope) -> anyio.Lock:
        """To be held while records are added."""
        return self._locks[scope.ledger.root_id]

    async def of(self, session_id: str, uri: str | None) -> Scope:
        """With `uri`, only that file or folder will be looked at."""
        root_id = self._index.get(session_id).root_id
        members = self._index.roster.members(root_id)
        tree = Scope(await self._captures.ledgers.of(root_id, members), root_id, set(members))
        await self._catch_up(tree)
        lock = self.lock(tree)
        if tree.ledger not in self._recovered or not lock.locked():
            async with lock:
                if tree.ledger not in self._recovered:
                    await self._recover(tree.ledger)
                    self._recovered.add(tree.ledger)
                for step, netted in tree.ledger.refilled():
                    self._captures.logs.add(step.cell.session_id, Line(netted=netted))
                if await self.outside.follow(tree, uri):
                    self._captures.announce(root_id)
        if session_id == root_id:
            return tree
        below = {info.session_id for info in self._index.subtree(session_id)}
        return Scope(tree.ledger, session_id, below)

    async def named(
        self,
        params: PendingParams | ReviewParams | OriginalParams,
        caller: Caller,
        folders: list[Path] | None = None,
    ) -> list[Scope]:
        """The most recently active first. `folders` takes the place of the caller's."""
        if params.session_id is not None and not params.workspace:
            return [await self.of(params.session_id, params.uri)]
        own = self._index.get(params.session_id).root_id if params.session_id else None
        folders = folders or self._captures.folders_of(caller)
        recent = self._index.roster.recent_roots(timestamp(self._captures.settings().expiry()))
        scopes = []
        for info in recent:
            if info.session_id == own:
                scopes.append(await self.of(own, params.uri))
            elif not info.archived and _works_in(info, folders):
                with suppress(PrimeError):  # Its own chat says what is wrong with its records.
                    scopes.append(await self.of(info.session_id, params.uri))
        if own and all(info.session_id != own for info in recent):
            scopes.append(await self.of(own, params.uri))
        return scopes

    async def _catch_up(self, scope: Scope) -> bool:
        resting = self._resting.setdefault(scope.ledger, set())
        for session_id in scope.sessions:
            is_loaded = self._index.is_loaded(session_id)
            if is_loaded or session_id not in resting:
                await self._captures.supervised.take(session_id)
                (resting.discard if is_loaded else resting.add)(session_id)
        return not any(map(self._captures.capture.is_watched, scope.sessions))


def _works_in(info: Brief, folders: list[Path]) -> bool:
    """A folder that holds the home directory is no project, so it takes in no other."""
    cwd = Path(info.cwd)
    return any(
        outer == inner or (inner.is_relative_to(outer) and not holds_home(outer))
        for folder in folders
        for outer, inner in ((folder, cwd), (cwd, folder))
    )
