"""Finding the new name of a file that somebody else has renamed. Everything here blocks."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from prime_lsp.protocol.stored.changes import Delta, Moved, Version, file_of
from prime_lsp.supervision.file_status import lstat
from prime_lsp.workspace.disk import read_exactly
from prime_lsp.workspace.git import GitError, listed, staged
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.ignore import Rules

_MOST_SEARCHED = 100_000
_MOST_COMPARED = 2_000
_LEAST_SHARED = 0.7


class Missing(NamedTuple):
    uri: str
    root: Path
    version: Version
    """As the agent left it."""
    since: str
    inode: tuple[int, int] | None
    """With its modification time, when it was last seen."""
    left: Sequence[str]
    """Its former names. It may have gone back to one that git's HEAD has."""


def find_moved(
    missing: Sequence[Missing], firsts: Mapping[str, Delta], store: Store
) -> list[Moved]:
    """`firsts` has, by URI, the first step of each file that the agent has changed."""
    files = {root: dict(_new_files(root)) for root in {each.root for each in missing}}
    for lost in missing:
        for name in lost.left:
            if found := lstat(file_of(name)):
                files[lost.root][name] = str(file_of(name)), found
    inodes = {
        (s.st_ino, s.st_mtime_ns): uri for its in files.values() for uri, (_, s) in its.items()
    }
    budget, taken, moves = iter(range(_MOST_COMPARED)), set[str](), []

    def is_free(uri: str, lost: Missing) -> bool:
        """The agent may have gone on with it under its new name, but it did not create it."""
        first = firsts.get(uri)
        return uri not in taken and (
            not first or (bool(first.before) and first.timestamp > lost.since)
        )

    def likeness(lost: Missing) -> Iterator[tuple[float, str]]:
        old, size = store.get(lost.version.digest), lost.version.size
        since = int(datetime.fromisoformat(lost.since).timestamp())
        for uri, (path, found) in files[lost.root].items() if old else ():
            is_near = found.st_ctime >= since and size / 2 <= found.st_size <= size * 2
            if is_near and is_free(uri, lost):
                if next(budget, None) is None:
                    return
                yield _shared(old or b"", read_exactly(path, found) or b""), uri

    for lost in missing:
        uri = inodes.get(lost.inode) if lost.inode else None
        if not (uri and is_free(uri, lost)):
            *_, second, best = [(0.0, ""), (0.0, ""), *sorted(likeness(lost))]
            uri = best[1] if best[0] >= _LEAST_SHARED and best[0] > second[0] else None
        if uri:
            taken.add(uri)
            moves.append(Moved(uri=uri, old_uri=lost.uri))
            if uri in firsts:
                moves[-1].timestamp = lost.since
    return moves


def _new_files(root: Path) -> Iterator[tuple[str, tuple[str, os.stat_result]]]:
    """By URI, those that git's HEAD lacks, or all where there is none."""
    names: Iterator[str] = Rules.of_workspace(root).walk(str(root))
    with suppress(GitError):
        new = [*staged(root, "--diff-filter=A"), *listed(root, "--others", "--exclude-standard")]
        names = (str(root / name) for name in new)
    for path in islice(names, _MOST_SEARCHED):
        if found := lstat(path):
            yield Path(path).as_uri(), (path, found)


def _shared(one: bytes, other: bytes) -> float:
    """The share of their lines that both have."""
    mine, theirs = Counter(one.splitlines()), Counter(other.splitlines())
    return (mine & theirs).total() / max(mine.total(), theirs.total(), 1)
