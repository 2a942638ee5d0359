"""Looking at a file as it is on the disk, without following a link or waiting on a pipe."""

import os
import stat
import time
from pathlib import Path

_SECOND = 1_000_000_000


def stamp_of(found: os.stat_result) -> int:
    """Changes whenever the file does, unless `may_change_unseen`."""
    return hash((found.st_ino, found.st_size, found.st_mode, found.st_mtime_ns, found.st_ctime_ns))


def may_change_unseen(found: os.stat_result) -> bool:
    """Whether the file system's clock may not have ticked since the last write."""
    tick = 2 * _SECOND if found.st_ctime_ns % _SECOND == 0 else _SECOND // 50
    return abs(time.time_ns() - found.st_ctime_ns) < tick


def read_exactly(path: str | Path, found: os.stat_result) -> bytes | None:
    """A file's bytes or a link's target. None if it cannot be read."""
    try:
        if stat.S_ISLNK(found.st_mode):
            return os.fsencode(os.readlink(path))
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read()
    except OSError:
        return None


def remove_empty_folders(path: Path, count: int) -> None:
    """Remove up to `count` of the folders above `path`, for as long as they hold nothing."""
    for folder in path.parents[:count]:
        try:
            folder.rmdir()
        except OSError:
            return
