"""Listing work for review. A file costs nothing until it or its records change."""

import heapq
import os
import stat
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

import anyio
from anyio.to_thread import run_sync

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.changes import (
    Change,
    FileChange,
    PendingFile,
    PendingParams,
    ReviewState,
)
from prime_lsp.protocol.stored.changes import file_of
from prime_lsp.settings.paths import Paths
from prime_lsp.supervision.file_status import lstat
from prime_lsp.text.decoding import BOM, decode, valid_unicode
from prime_lsp.workspace.disk import may_change_unseen, stamp_of
from prime_lsp.workspace.editing.files import Files
from prime_lsp.workspace.history.forms import has_lines
from prime_lsp.workspace.history.ledger import Chain, Chains
from prime_lsp.workspace.history.nets import Chosen, Sum, Summer, cancels_out, sort_parts
from prime_lsp.workspace.history.steps import UNDONE, Step
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.pacing import aside, paced
from prime_lsp.workspace.review import listing, rows
from prime_lsp.workspace.review.listed_files import ListedFiles
from prime_lsp.workspace.review.plans import PENDING, Layer, Scope
from prime_lsp.workspace.review.rows import Row

_Kind = Literal["pending", "context", "all", "cells"]
"""Pending work, alone or with the lines around it; all work, as sums or cell by cell."""

_FILES_AT_ONCE = 50
"""Before the daemon's other work gets a turn."""


@dataclass(eq=False, slots=True)
class _Known:
    """What has been worked out for one file, as one session sees it."""

    summer: Summer | None = None
    version: int = -1
    pending: list[Chosen] = field(default_factory=list)
    rows: dict[_Kind, tuple[Hashable, list[Row]]] = field(default_factory=dict)
    """For each kind of listing, with the state of the file that they were drawn against."""


class Lister:
    def __init__(self, paths: Paths, files: Files, store: Store, listed: ListedFiles) -> None:
        self._paths = paths
        self._files = files
        self._store = store
        self._listed = listed
        self._known: defaultdict[str, WeakKeyDictionary[Chain, _Known]] = defaultdict(
            WeakKeyDictionary
        )
        self._unsettled: dict[str, tuple[object, dict[Chain, list[Chosen]]]] = {}
        """By session, with the state of the records that it was worked out from."""
        self._lock = anyio.Lock(fast_acquire=True)
        """Held while a thread works on what is known."""

    def forget(self, session_ids: Collection[str]) -> None:
        """Their ledger is gone, and the next one counts its versions afresh."""
        for session_id in session_ids:
            self._unsettled.pop(session_id, None)
            self._known.pop(session_id, None)

    def chains(
        self, scope: Scope, known: Chains, uri: str | None, among: Collection[Chain]
    ) -> list[Chain]:
        """Those of a file, of a folder or of the ignored files, in workspaces that still exist."""
        names = names_of(uri) if uri else set()
        below = tuple(f"{name}/" for name in names)

        def is_below(chain: Chain) -> bool:
            held = [chain.origin, *(move.uri for move in chain.moves)]
            return any(name in names or name.startswith(below) for name in held)

        if uri is None:
            found = list(among)
        elif listing.is_folded(uri):
            found = [
                chain for chain in list(among) if chain.steps and chain.steps[-1].delta.ignored
            ]
        elif os.path.isfile(file_of(uri)):
            found = [c for name in names for c in list(known.named.get(name, ())) if c in among]
        else:
            found = list(filter(is_below, list(among)))
        gone = self._gone(scope)
        return [
            c for c in dict.fromkeys(found) if c.steps and c.steps[-1].cell.change.root not in gone
        ]

    async def unsettled(self, scope: Scope, uri: str | None) -> dict[Chain, list[Chosen]]:
        """The files that have pending parts, as far as the records alone can tell."""
        state = (scope.ledger.version, self._gone(scope))
        held = self._unsettled.get(scope.session_id)
        if uri is None and held and held[0] == state:
            return held[1]
        chains = await self._chains(scope, uri, scope.ledger.unsettled())
        known = {chain: self._known_of(scope, chain) async for chain in paced(chains)}

        def sort(stale: list[tuple[Chain, int, list[Step]]]) -> None:
            for chain, version, steps in stale:
                its = known[chain]
                pending = sort_parts(steps, scope.layer, self._store).get(PENDING, [])
                its.pending = [] if pending and cancels_out(pending) else pending
                its.version, its.rows = version, {}

        async with self._lock:
            stale = [
                (c, c.version, list(c.steps))
                async for c in paced(chains)
                if known[c].version != c.version
            ]
            if stale:
                await run_sync(sort, stale)
        async for chain, version, _ in paced(stale):
            is_whole_tree = scope.session_id == scope.ledger.root_id
            if is_whole_tree and not known[chain].pending and chain.version == version:
                scope.ledger.settle(chain)
                known[chain].summer = None
        found = {chain: its.pending async for chain, its in paced(known.items()) if its.pending}
        if uri is None:
            self._unsettled[scope.session_id] = (state, found)
        return found

    async def changes(self, scope: Scope, uri: str | None, by_cell: bool) -> list[Change]:
        await self.unsettled(scope, uri)
        chains = await self._chains(scope, uri, scope.ledger.chains.all)
        found = await self._rows(scope, chains, "cells" if by_cell else "all")
        return await aside(len(found), listing.by_change, found)

    async def pending(
        self, scopes: Sequence[Scope], params: PendingParams, top: str
    ) -> tuple[list[PendingFile], dict[str, int], int, str | None]:
        """A page of rows, the count of files for each session and in all, and the next page."""
        uri, after = params.uri, params.after
        kind: _Kind = "context" if params.context else "pending"
        named: dict[Scope, dict[str, list[Chain]]] = {}
        ignored: dict[Scope, list[Chain]] = {}
        for scope in scopes:
            found = await self.unsettled(scope, uri)
            named[scope], shut = await aside(len(found), _by_name, found, listing.is_folded(uri))
            if shut:
                ignored[scope] = shut
        opened = {path.as_uri() for path in self._files.buffers.paths()}
        uris = set().union(*named.values())
        folded = await aside(len(uris), listing.fold_folders, uris, top, opened)
        later = (name for name in folded if name > (after or "") and name not in opened)
        ahead = await aside(len(folded), heapq.nsmallest, listing.PAGE_ROWS + 1, later)
        page = ahead[: listing.PAGE_ROWS] + [n for n in opened if n in folded and not after]
        files, counts = [], {}
        for name in (name for name in page if folded[name]):
            held, folder = set(folded[name]), FileChange(uri=name, kind="modified", hunks=[])
            files += [
                PendingFile(**vars(folder), session_id=scope.session_id, files=count)
                for scope, by_name in named.items()
                if (count := len(by_name.keys() & held))
            ]
        for scope, by_name in named.items():
            drawn = [name for name in page if not folded[name] and name in by_name]
            chains = [chain for name in drawn for chain in by_name[name]]
            shown = await self._pending_files(scope, chains, kind)
            counts[scope.session_id] = len(by_name) - len(drawn) + len(shown)
            if scope in ignored and (fold := await self._ignored_row(scope, ignored[scope])):
                counts[scope.session_id] += 1
                shown += [] if after else [fold]
            files += [PendingFile(**vars(file), session_id=scope.session_id) for file in shown]
        following = page[listing.PAGE_ROWS - 1] if len(ahead) > listing.PAGE_ROWS else None
        covered = listing.covered(files) if len(counts) > 1 else {}
        for file in [file for file in files if any(hunk.id in covered for hunk in file.hunks)]:
            file.hunks = [hunk for hunk in file.hunks if hunk.id not in covered]
            if not (file.hunks or file.note or file.old_uri):
                files.remove(file)
                counts[file.session_id] -= 1
        drawn = [name for name in page if not folded[name]]
        count = len(uris) - len(drawn) + len({file.uri for file in files if not file.files})
        return sorted(files, key=lambda file: file.uri), counts, count, following

    async def covered(self, scopes: Sequence[Scope], uri: str) -> dict[str, str]:
        """As `listing.covered`, for one file."""
        files = [
            PendingFile(**vars(file), session_id=scope.session_id)
            for scope in scopes
            for file in await self._pending_files(
                scope, list(await self.unsettled(scope, uri)), "pending"
            )
        ]
        return listing.covered(files)

    async def original(self, scopes: Sequence[Scope], uri: str) -> str:
        path, nets = file_of(uri), []
        for scope in scopes:
            for chain, pending in (await self.unsettled(scope, uri)).items():
                known = self._known_of(scope, chain)
                async with self._lock:
                    nets += (await run_sync(self._sum, known, pending, scope)).nets
        nets.sort(key=lambda net: net.last.delta.timestamp, reverse=True)
        present = await self._files.current(path)
        data = await run_sync(rows.original, path.name, nets, present, self._store)
        if data is None:
            raise PrimeError(f"{path} is a binary file, so it has no text to compare.")
        return valid_unicode((decode(data) or "").removeprefix(BOM))

    async def present(self, path: Path) -> bytes | None:
        found = lstat(path)
        try:
            is_file = found is not None and stat.S_ISREG(found.st_mode)
            is_shown = found and is_file and has_lines(path.name, found.st_size // 2)
            return await self._files.current(path) if is_shown else None
        except (PrimeError, OSError):  # a folder by now, or too large: its hunks show as edited
            return None

    async def _chains(self, scope: Scope, uri: str | None, among: Collection[Chain]) -> list[Chain]:
        return await aside(len(among), self.chains, scope, scope.ledger.chains, uri, among)

    async def _pending_files(
        self, scope: Scope, chains: Sequence[Chain], kind: _Kind
    ) -> list[FileChange]:
        files: dict[str, list[FileChange]] = {}
        for row in await self._rows(scope, chains, kind):
            if row.file.state == "pending":
                hunks = [hunk for hunk in row.file.hunks if hunk.state == "pending"]
                file = row.file.model_copy(update={"hunks": hunks})
                files.setdefault(file.uri, []).append(file)
        return [reduce(listing.joined, same) for same in files.values()]

    async def _ignored_row(self, scope: Scope, chains: Sequence[Chain]) -> FileChange | None:
        first = await self._pending_files(scope, chains[: listing.PAGE_ROWS], "pending")
        count = len(first) + len(chains[listing.PAGE_ROWS :])
        if count < 2 or not first:
            return next(iter(first), None)
        return listing.fold_ignored(first, count, Path(chains[0].steps[-1].cell.change.root))

    async def _rows(self, scope: Scope, chains: Sequence[Chain], kind: _Kind) -> list[Row]:
        found: dict[Chain, list[Row]] = {}
        stale: list[tuple[Chain, _Known, Hashable, bytes | None]] = []

        def draw() -> None:
            for chain, known, state, present in stale:
                found[chain] = list(self._draw(scope, chain, known, kind, present))
                if state and known.version == chain.version:
                    known.rows[kind] = (state, found[chain])

        async for index, chain in paced(enumerate(chains, 1)):
            known, path = self._known_of(scope, chain), file_of(chain.uri)
            state = self._state_of(chain, path)
            if known.pending:
                self._listed.add(path, scope.session_id)
            if state and (held := known.rows.get(kind)) and held[0] == state:
                found[chain] = held[1]
            else:
                found[chain] = []
                is_text = not all(step.delta.ignored for step in chain.steps)
                stale.append((chain, known, state, await self.present(path) if is_text else None))
            if stale and (len(stale) == _FILES_AT_ONCE or index == len(chains)):
                async with self._lock:
                    await run_sync(draw)
                stale.clear()
        return [row for its in found.values() for row in its]

    def _draw(
        self, scope: Scope, chain: Chain, known: _Known, kind: _Kind, present: bytes | None
    ) -> Iterable[Row]:
        def key(step: Step, part: str) -> tuple[Layer, str] | None:
            if kind != "cells":
                layer = scope.layer(step, part)
                return (layer, "") if layer and layer != PENDING else None
            is_own = step.cell.session_id in scope.sessions and not step.netted
            is_shown = is_own and not scope.ledger.has_expired(step.review(part))
            return (Layer(step.mark(part)), step.cell.change.id) if is_shown else None

        sums: list[tuple[Layer, Sum]] = []
        if kind in ("all", "cells"):
            for (layer, _), chosen in sort_parts(chain.steps, key, self._store).items():
                if layer.mark != "merged" or kind == "cells":
                    sums.append((layer, Summer(self._store).sum(chosen, scope.sessions)))
        if kind != "cells" and known.pending:
            sums.append((PENDING, self._sum(known, known.pending, scope)))
        for layer, total in sums:
            state: ReviewState = "undone" if layer.mark in UNDONE else "kept"
            state = "pending" if layer == PENDING else state
            if row := rows.row_of(
                chain, total, state, present, scope.sessions, self._store, kind == "context"
            ):
                yield rows.as_made(row, total) if kind == "cells" else row

    def _gone(self, scope: Scope) -> set[str]:
        """The subagents' worktrees that have been removed."""
        owner, roots = self._paths.worktree_owner, map(Path, list(scope.ledger.workspaces))
        return {str(root) for root in roots if owner(root) and not (root / ".git").exists()}

    def _state_of(self, chain: Chain, path: Path) -> Hashable:
        """It differs whenever the file's rows may. None if that cannot be told."""
        found = lstat(path)
        if found and may_change_unseen(found):
            return None
        typing = tuple(buffer.used for buffer in self._files.buffers.of(path))
        return chain.version, found and stamp_of(found), typing, self._store.prunings

    def _known_of(self, scope: Scope, chain: Chain) -> _Known:
        known = self._known[scope.session_id]
        return known.get(chain) or known.setdefault(chain, _Known())

    def _sum(self, known: _Known, pending: list[Chosen], scope: Scope) -> Sum:
        summer = known.summer = known.summer or Summer(self._store)
        return summer.sum(pending, scope.sessions)


def _by_name(
    found: dict[Chain, list[Chosen]], is_unfolded: bool
) -> tuple[dict[str, list[Chain]], list[Chain]]:
    """The chains by their URIs, and apart from those the ignored ones that share a row."""
    shut = [chain for chain, parts in found.items() if parts[-1].step.delta.ignored]
    shut = [] if len(shut) < 2 or is_unfolded else shut
    named: dict[str, list[Chain]] = {}
    for chain, parts in found.items():
        if not (shut and parts[-1].step.delta.ignored):
            named.setdefault(chain.uri, []).append(chain)
    return named, sorted(shut, key=lambda chain: found[chain][0].step.delta.before is None)


def names_of(uri: str) -> set[str]:
    """Editors escape URIs differently, and may have reached the file through a link."""
    path = file_of(uri)
    names = (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path)))
    return {name.as_uri() for name in names}
