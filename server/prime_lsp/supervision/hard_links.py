"""The other names of a file in the workspace, all of which a write in place changes."""

import os
from collections import defaultdict
from contextlib import suppress

from prime_lsp.supervision.coverage import Coverage

_MOST_ENTRIES = 200_000


class HardLinks:
    """The workspace is searched only when such a write comes, and once for a cell."""

    def __init__(self, workspace: str, coverage: Coverage) -> None:
        self._workspace = workspace
        self._coverage = coverage
        self._names: defaultdict[int, set[str]] | None = None

    def reset(self) -> None:
        self._names = None

    def add(self, inode: int, *paths: str) -> None:
        if self._names is not None:
            self._names[inode].update(paths)

    def others(self, path: str, found: os.stat_result) -> list[tuple[str, os.stat_result]]:
        if self._names is None:
            self._names = self._search()
        others = []
        for name in self._names.get(found.st_ino, set()) - {path}:
            with suppress(OSError):
                others += [(name, found)] * os.path.samestat(os.lstat(name), found)
        return others

    def _search(self) -> defaultdict[int, set[str]]:
        names: defaultdict[int, set[str]] = defaultdict(set)
        folders, room = [self._workspace], _MOST_ENTRIES
        while folders and room > 0:
            with suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    room -= 1
                    if entry.is_dir(follow_symlinks=False):
                        folders += [entry.path] * self._coverage.covers(f"{entry.path}/file", None)
                    elif entry.stat(follow_symlinks=False).st_nlink > 1:
                        names[entry.inode()].add(entry.path)
        return names
