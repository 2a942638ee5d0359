"""Recording a rename.

Small files are saved, so that one which is replaced shows as modified. Anything larger is recorded
as one move, which costs nothing and is undone by moving it back.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from prime_lsp.supervision.access import is_within
from prime_lsp.supervision.coverage import Coverage
from prime_lsp.supervision.file_status import is_file, lstat
from prime_lsp.supervision.recorder import MOVED_IN, MOVED_OUT, UNSEEN, Recorder

_MOST_COPIED = 200


class Moves:
    def __init__(self, recorder: Recorder, coverage: Coverage) -> None:
        self._recorder = recorder
        self._coverage = coverage

    def expect(self, thread: int, source: str, target: str) -> Callable[[], None] | None:
        """If the supervisor must make the move itself, gives what it is to call afterwards."""
        recorder, found, replaced = self._recorder, lstat(source), lstat(target)
        if found is None or not self._matters(source, target, found, replaced):
            return None
        files = self._small_files(source)
        if files is None:
            return recorder.moving(thread, source, target, found)
        into, out = (UNSEEN, UNSEEN) if stat.S_ISDIR(found.st_mode) else (MOVED_IN, MOVED_OUT)
        for name, each in files:
            for folder in _folders_of(name):
                recorder.folder_made(target + folder)
                recorder.folder_going(source + folder, os.lstat(source + folder))
            recorder.expect(target + name, lstat(target + name), thread, into, removing=True)
            recorder.expect(source + name, each, thread, out, destroys=False)
            recorder.carry_over(source + name, target + name)
        moved = partial(recorder.folder_moved, thread, source, target, [name for name, _ in files])
        return moved if stat.S_ISDIR(found.st_mode) else None

    def expect_exchange(self, thread: int, first: str, second: str) -> None:
        for top, other in ((first, second), (second, first)):
            for name, found in _files_in(top):
                out, into = (UNSEEN, UNSEEN) if name else (MOVED_OUT, MOVED_IN)
                self._recorder.expect(top + name, found, thread, out)
                self._recorder.expect(other + name, lstat(other + name), thread, into)

    def _matters(
        self, source: str, target: str, found: os.stat_result, replaced: os.stat_result | None
    ) -> bool:
        coverage = self._coverage
        if not stat.S_ISDIR(found.st_mode):
            return coverage.covers(source, found) or coverage.covers(target, replaced)
        if coverage.is_generated(source):
            return False
        return coverage.covers(f"{source}/file", None) or coverage.covers(f"{target}/file", None)

    def _small_files(self, top: str) -> list[tuple[str, os.stat_result]] | None:
        """None if there are many, or one that could not be brought back from the store."""
        recorder, coverage = self._recorder, self._coverage
        files: list[tuple[str, os.stat_result]] = []
        for name, found in _files_in(top):
            path = top + name
            is_large = found.st_size > recorder.largest_moved_by_copy
            is_unrecorded = name and coverage.is_in_zone(top) and not coverage.covers(path, found)
            if len(files) == _MOST_COPIED or (is_large and not recorder.is_new(path, found)):
                return None
            if "/.git/" in name or (is_unrecorded and "/__pycache__/" not in name):
                return None
            files.append((name, found))
        return files


def cannot_move(
    source: str, found: os.stat_result, target: str, replaced: os.stat_result | None
) -> bool:
    """Whether the system is sure to refuse the rename, so that there is nothing to ask or save."""
    is_folder = stat.S_ISDIR(found.st_mode)
    if is_within(target, source) or (replaced and is_folder != stat.S_ISDIR(replaced.st_mode)):
        return True
    if replaced and is_folder:
        with suppress(OSError), os.scandir(target) as entries:
            return any(entries)
    return False


def _files_in(top: str, name: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Each file at or below `top`, with the rest of its path."""
    found = lstat(top + name)
    if found and is_file(found):
        yield name, found
    elif found and stat.S_ISDIR(found.st_mode):
        with os.scandir(top + name) as entries:
            for entry in entries:
                yield from _files_in(top, f"{name}/{entry.name}")


def _folders_of(name: str) -> Iterator[str]:
    while name:
        name = name.rpartition("/")[0]
        yield name
