"""What the user does to pending work outside a review: committing it, and renaming its file."""

import hashlib
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from weakref import WeakKeyDictionary

import anyio
from anyio.to_thread import run_sync

from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.stored.changes import file_of
from prime_lsp.supervision.file_status import lstat
from prime_lsp.workspace import git
from prime_lsp.workspace.history.change_log import ChangeLogs, Line
from prime_lsp.workspace.history.forms import lines_of
from prime_lsp.workspace.history.ledger import Chain, Ledger
from prime_lsp.workspace.history.steps import Step
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.pacing import paced
from prime_lsp.workspace.review.listed_files import ListedFiles
from prime_lsp.workspace.review.lister import Lister
from prime_lsp.workspace.review.listing import PAGE_ROWS
from prime_lsp.workspace.review.plans import Planner, Scope
from prime_lsp.workspace.review.renamed import Missing, find_moved
from prime_lsp.workspace.review.reviewer import Reviewer

_REPORT_SECONDS = 0.3
"""How long the record of an agent's own commit or rename can take, or an editor's save."""

_Inode = tuple[int, int]


class Outside:
    def __init__(
        self,
        lister: Lister,
        reviewer: Reviewer,
        store: Store,
        logs: ChangeLogs,
        listed: ListedFiles,
        catch_up: Callable[[Scope], Awaitable[bool]],
    ) -> None:
        """`catch_up` takes in the agents' latest records. False if a watcher has yet to report."""
        self._lister = lister
        self._reviewer = reviewer
        self._store = store
        self._logs = logs
        self._listed = listed
        self._catch_up = catch_up
        self._reflogs: WeakKeyDictionary[Ledger, dict[Path, int]] = WeakKeyDictionary()
        """By tree and workspace, how much has been read."""
        self._seen: WeakKeyDictionary[Ledger, dict[str, _Inode | None]] = WeakKeyDictionary()
        """By tree and URI, a pending file's inode and time. None once it has been looked for."""

    async def follow(self, scope: Scope, uri: str | None) -> bool:
        """Whether any record has changed. `scope` is a whole tree."""
        pending = await self._lister.unsettled(scope, uri)
        if not pending:
            return False
        is_changed = await self.follow_renames(scope, list(islice(pending, PAGE_ROWS)))
        for root in list(scope.ledger.workspaces):
            with suppress(git.GitError):
                is_changed |= await self._follow_commits(scope, Path(root))
        return is_changed

    async def _follow_commits(self, scope: Scope, root: Path) -> bool:
        reflog, offsets = (
            git.git_dir(root) / "logs/HEAD",
            self._reflogs.setdefault(scope.ledger, {}),
        )
        found, offset = lstat(reflog), offsets.get(root, 0)
        if found is None:
            return False
        self._listed.add(reflog, scope.session_id, is_reviewed=False)
        if found.st_size == offset:
            return False
        if 0 < (wait := found.st_mtime + _REPORT_SECONDS - time.time()) <= _REPORT_SECONDS:
            await anyio.sleep(wait)
        if not await self._catch_up(scope):
            return False
        offsets[root] = found.st_size
        is_changed = False
        for commit, moment in git.commits(str(reflog), offset if offset < found.st_size else 0):
            pending = await self._lister.unsettled(scope, None)
            made = [
                c
                async for c, chosen in paced(pending.items())
                if _seconds(chosen[0].step) <= moment
            ]
            if made and commit not in scope.ledger.commits:
                names = {str(file_of(chain.uri)): chain async for chain in paced(made)}
                files = await run_sync(git.committed, root, commit, names.keys())
                for name, data in files.items():
                    is_changed |= await self._keep(scope, names[name], data, moment)
        return is_changed

    async def _keep(self, scope: Scope, chain: Chain, data: bytes | None, moment: float) -> bool:
        """What of the file's pending work is in this committed version."""
        reviewer, digest = self._reviewer, data is not None and hashlib.sha256(data).hexdigest()
        earlier = [step for step in chain.steps if _seconds(step) <= moment]
        same = [
            s for s in earlier if (s.delta.after is not None and s.delta.after.digest) == digest
        ]
        run = _unbroken(earlier[: earlier.index(same[-1]) + 1]) if same else []
        marks = partial(Planner.marks, chains=[chain], mark="kept", is_chosen=set(run).__contains__)
        flips = await reviewer.plan(scope, marks)
        reviewer.record(scope.ledger, flips, timestamp())
        if len(run) == len(earlier):
            return bool(flips)
        is_as_now = data == await self._lister.present(file_of(chain.uri))
        whole = partial(Planner.review, chains=[chain], action="keep", change_id=None)
        rest = await reviewer.plan(scope, whole)
        for flip in rest:
            if flip.net and flip.net.hunks:
                located = flip.net.hunks.locate(lines_of(chain.uri, data) or [])
                held = (
                    s for s in located if s.state == "made" or (is_as_now and s.state == "edited")
                )
                await reviewer.keep_hunks(flip, {p.id for s in held for p in s.pieces}.__contains__)
            elif is_as_now:
                flip.finish()
        reviewer.record(scope.ledger, rest, timestamp())
        return any(flip.done for flip in (*flips, *rest))

    async def follow_renames(self, scope: Scope, chains: Collection[Chain]) -> bool:
        """Look for those of these files that are gone."""
        if not await self._missing(scope, chains):
            return False
        await anyio.sleep(_REPORT_SECONDS)
        if not await self._catch_up(scope):
            return False
        known = scope.ledger.chains
        missing = await self._missing(scope, list(known.all))
        firsts = {
            uri: chain.steps[0].delta
            async for uri, chain in paced(dict(known.at).items())
            if chain.steps
        }
        seen = self._seen[scope.ledger]
        seen |= dict.fromkeys(lost.uri for lost in missing)
        moves = await run_sync(find_moved, missing, firsts, self._store) if missing else []
        for moved in moves:
            seen.pop(moved.uri, None)
            self._logs.add(scope.session_id, Line(moved=moved))
        return bool(moves)

    async def _missing(self, scope: Scope, chains: Iterable[Chain]) -> list[Missing]:
        missing, seen = [], self._seen.setdefault(scope.ledger, {})
        async for chain in paced(chain for chain in chains if chain.steps):
            uri, last = chain.uri, chain.steps[-1]
            standing = (step.delta.after for step in reversed(chain.steps) if not step.is_undone)
            version = next(standing, chain.steps[0].delta.before)
            if (
                version is None
                or last.delta.ignored
                or scope.ledger.chains.at.get(uri) is not chain
            ):
                continue
            if found := lstat(file_of(uri)):
                seen[uri] = (found.st_ino, found.st_mtime_ns)
            elif seen.get(uri, True):
                root, since = Path(last.cell.change.root), last.delta.timestamp
                missing.append(Missing(uri, root, version, since, seen.get(uri), chain.left))
        return missing


def _seconds(step: Step) -> float:
    return datetime.fromisoformat(step.delta.timestamp).timestamp()


def _unbroken(steps: list[Step]) -> list[Step]:
    """The last of these, and those before it that lead to it with nobody else's edit between."""
    start = len(steps) - 1
    while start and steps[start - 1].delta.after == steps[start].delta.before:
        start -= 1
    return steps[start:]
