"""The status of a file, including what `stat` does not give."""

import errno
import fcntl
import os
import signal
import stat
import struct
import sys
from functools import cache
from typing import Any

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_STATX = struct.Struct("=I76xqI164x")
"""Of `struct statx`, `stx_mask` and `stx_btime`."""


def lstat(path: str | os.PathLike[str]) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def is_file(found: os.stat_result) -> bool:
    """Whether it is of a kind that has versions: a regular file or a symbolic link."""
    return stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)


def is_real_folder(path: str | os.PathLike[str]) -> bool:
    """Whether it is a folder, and no link leads to it."""
    return os.path.isdir(path) and os.path.realpath(path) == os.fspath(path)


def born_at(path: str) -> float | None:
    """When it was made, which a move does not change. None if that is not known."""
    if sys.platform != "linux":
        try:
            born: float | None = getattr(os.lstat(path), "st_birthtime", None)
        except OSError:
            return None
        return born
    import ctypes  # Python's `os` has no birth time on Linux

    statx, buffer = _statx(), ctypes.create_string_buffer(_STATX.size)
    if not statx or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer):
        return None
    mask, seconds, nanoseconds = _STATX.unpack(buffer.raw)
    return float(seconds + nanoseconds / 1e9) if mask & _STATX_BTIME and seconds else None


def has_writer(path: str) -> bool:
    """Whether any process has this regular file open for writing. False if that is not known.

    Linux grants a read lease only on a file that has no writer.
    """
    if sys.platform != "linux":
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # The default signal for a broken lease would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN and not _is_remote(os.fstat(descriptor).st_dev)
    finally:
        os.close(descriptor)
    return False


@cache
def _is_remote(device: int) -> bool:
    """A network file system refuses a lease whether or not there is a writer."""
    number = f"{os.major(device)}:{os.minor(device)}"
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        kinds = (line.partition(" - ")[2] for line in mounts if line.split()[2] == number)
        return any(kind.startswith(("nfs", "cifs", "smb")) for kind in kinds)


@cache
def _statx() -> Any:
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None)
