"""When a file was made. Unlike its other times, this survives a move and is not copied."""

import os
import struct
import sys
from functools import cache
from typing import Any

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_STATX = struct.Struct("=I76xqI164x")
"""Of `struct statx`, `stx_mask` and `stx_btime`."""


def born_at(path: str) -> float | None:
    """None if there is no such file, or its file system does not say."""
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


@cache
def _statx() -> Any:
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None)
