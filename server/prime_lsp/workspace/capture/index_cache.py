"""A file index's entries on disk.

They spare the next baseline from reading unchanged files, and after a crash they show what changed
while nobody was looking. Each item is a stamp, a mode, a size, a digest and a path, and ends with a
NUL. A later item replaces an earlier one, and mode 0 stands for no file.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from prime_lsp.settings.atomic import write_atomically
from prime_lsp.workspace.capture.file_index import FileState

_NO_FILE = FileState(0, 0, 0, None)


class IndexCache:
    def __init__(self, file: Path) -> None:
        self._file = file
        self.is_current = False

    def take(self) -> dict[str, FileState] | None:
        """None if there are none. They are removed, as they are stale until the next `save`."""
        try:
            items = os.fsdecode(self._file.read_bytes()).split("\0")[:-1]
            self._file.unlink()
            entries = {
                path: FileState(int(stamp), int(mode), int(size), digest or None)
                for stamp, mode, size, digest, path in (item.split(" ", 4) for item in items)
            }
        except (OSError, ValueError):
            return None
        return {path: entry for path, entry in entries.items() if entry.mode}

    def save(self, entries: Iterable[tuple[str, FileState]]) -> None:
        with suppress(OSError):
            write_atomically(self._file, _encode(entries))
            self.is_current = True

    def append(self, entries: Iterable[tuple[str, FileState | None]]) -> None:
        if not self.is_current:
            return
        try:
            with self._file.open("r+b") as file:
                file.seek(0, os.SEEK_END)
                file.write(_encode((path, entry or _NO_FILE) for path, entry in entries))
        except OSError:
            # With a gap in them, old writes would be attributed to a cell that a crash interrupts.
            self.is_current = False
            with suppress(OSError):
                self._file.unlink()


def _encode(entries: Iterable[tuple[str, FileState]]) -> bytes:
    items = (f"{e.stamp} {e.mode} {e.size} {e.digest or ''} {path}\0" for path, e in entries)
    return os.fsencode("".join(items))
