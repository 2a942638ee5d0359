"""What the user does to pending work outside a review: committing it, and renaming its file."""

import hashlib
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.stored.changes import Moved, Version, file_of
from prime_lsp.supervision.file_status import lstat
from prime_lsp.workspace import git
from prime_lsp.workspace.history.change_log import ChangeLogs, Line
from prime_lsp.workspace.history.forms import lines_of
from prime_lsp.workspace.history.ledger import Chain
from prime_lsp.workspace.history.nets import Chosen
from prime_lsp.workspace.history.steps import Step
from prime_lsp.workspace.ignore import Rules
from prime_lsp.workspace.review.listed_files import ListedFiles
from prime_lsp.workspace.review.lister import Lister
from prime_lsp.workspace.review.listing import PAGE_ROWS
from prime_lsp.workspace.review.plans import Planner, Scope
from prime_lsp.workspace.review.restorer import holds
from prime_lsp.workspace.review.reviewer import Reviewer

_REPORT_SECONDS = 0.3
"""How long the record of an agent's own commit or rename can take, or an editor's save."""
_MOST_SEARCHED = 100_000


class Outside:
    def __init__(
        self,
        lister: Lister,
        reviewer: Reviewer,
        logs: ChangeLogs,
        listed: ListedFiles,
        catch_up: Callable[[Scope], Awaitable[bool]],
    ) -> None:
        """`catch_up` takes in the agents' latest records. False if a watcher has yet to report."""
        self._lister = lister
        self._reviewer = reviewer
        self._logs = logs
        self._listed = listed
        self._catch_up = catch_up
        self._reflogs: dict[tuple[str, str], int] = {}
        """By tree and workspace, how much has been read."""
        self._seen: dict[str, tuple[int, int] | None] = {}
        """By URI, a pending file's inode and time. None once it has been looked for."""

    async def follow(self, scope: Scope, uri: str | None) -> bool:
        """Whether any record has changed. `scope` is a whole tree."""
        pending = await self._lister.unsettled(scope, uri)
        if not pending:
            return False
        is_changed = await self._follow_renames(scope, pending)
        for root in list(scope.ledger.workspaces):
            with suppress(git.GitError):
                is_changed |= await self._follow_commits(scope, Path(root))
        return is_changed

    async def _follow_commits(self, scope: Scope, root: Path) -> bool:
        reflog, key = git.git_dir(root) / "logs/HEAD", (scope.ledger.root_id, str(root))
        found, offset = lstat(reflog), self._reflogs.get(key, 0)
        if found is None:
            return False
        self._listed.add(reflog, scope.session_id, is_reviewed=False)
        if found.st_size == offset:
            return False
        if 0 < (wait := found.st_mtime + _REPORT_SECONDS - time.time()) <= _REPORT_SECONDS:
            await anyio.sleep(wait)
        if not await self._catch_up(scope):
            return False
        self._reflogs[key] = found.st_size
        is_changed = False
        for commit, moment in git.commits(str(reflog), offset if offset < found.st_size else 0):
            pending = await self._lister.unsettled(scope, None)
            made = [c for c, chosen in pending.items() if _seconds(chosen[0].step) <= moment]
            if made and commit not in scope.ledger.commits:
                names = {str(file_of(chain.uri)): chain for chain in made}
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
        if same or data == await self._lister.present(file_of(chain.uri)):
            kept = set(earlier[: earlier.index(same[-1]) + 1] if same else earlier)
            marks = partial(Planner.marks, chains=[chain], mark="kept", is_chosen=kept.__contains__)
            flips = await reviewer.plan(scope, marks)
        else:
            whole = partial(Planner.review, chains=[chain], action="keep", change_id=None)
            flips = await reviewer.plan(scope, whole)
            lines = lines_of(chain.uri, data) or []
            for flip in flips:
                if flip.net and flip.net.hunks and data is not None:
                    made = (s for s in flip.net.hunks.locate(lines) if s.state == "made")
                    ids = {piece.id for seen in made for piece in seen.pieces}
                    await reviewer.keep_hunks(flip, ids.__contains__)
        reviewer.record(scope.ledger, flips, timestamp())
        return any(flip.done for flip in flips)

    async def _follow_renames(self, scope: Scope, pending: dict[Chain, list[Chosen]]) -> bool:
        if not self._missing(scope, islice(pending, PAGE_ROWS)):
            return False
        await anyio.sleep(_REPORT_SECONDS)
        if not await self._catch_up(scope):
            return False
        missing = self._missing(scope, await self._lister.unsettled(scope, None))
        taken = set(scope.ledger.chains.at)
        wanted = [(c.uri, c.steps[-1], self._seen.get(c.uri)) for c in missing]
        self._seen |= dict.fromkeys(chain.uri for chain in missing)
        moves = await run_sync(_search, wanted, taken) if wanted else []
        for moved in moves:
            self._logs.add(scope.session_id, Line(moved=moved))
        return bool(moves)

    def _missing(self, scope: Scope, chains: Iterable[Chain]) -> list[Chain]:
        missing = []
        for chain in chains:
            uri, last = chain.uri, chain.steps[-1]
            if last.delta.after is None or last.delta.ignored or last.is_undone:
                continue
            if found := lstat(file_of(uri)):
                self._seen[uri] = (found.st_ino, found.st_mtime_ns)
            elif self._seen.get(uri, True) and scope.ledger.chains.at.get(uri) is chain:
                missing.append(chain)
        return missing


def _seconds(step: Step) -> float:
    return datetime.fromisoformat(step.delta.timestamp).timestamp()


def _search(
    wanted: Sequence[tuple[str, Step, tuple[int, int] | None]], taken: set[str]
) -> list[Moved]:
    """Where each file has gone: it is the same inode, or the one new file with its bytes."""
    by_inode, by_size = dict[tuple[int, int], str](), dict[int, list[tuple[str, int]]]()
    for root in {step.cell.change.root for _, step, _ in wanted}:
        names = Rules.of_workspace(Path(root)).walk(root)
        for _, path in zip(range(_MOST_SEARCHED), names, strict=False):
            if found := lstat(path):
                by_inode[found.st_ino, found.st_mtime_ns] = path
                by_size.setdefault(found.st_size, []).append((path, int(found.st_ctime)))

    def copies(step: Step, version: Version) -> list[str]:
        return [
            path
            for path, changed_at in by_size.get(version.size or -1, ())
            if changed_at >= int(_seconds(step)) and holds(Path(path), version)
        ]

    moves = []
    for uri, step, inode in wanted:
        assert step.delta.after
        same = [by_inode[inode]] if inode in by_inode and inode else []
        paths = same or copies(step, step.delta.after)
        uris = [name for path in paths if (name := Path(path).as_uri()) not in taken]
        if len(uris) == 1:
            moves.append(Moved(uri=uris[0], old_uri=uri))
            taken.add(uris[0])
    return moves
