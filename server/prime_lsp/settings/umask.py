"""The modes of what the daemon creates in a user's project.

The daemon's own umask keeps its state owner-only. A project's files get the umask of the session
or the client that asked for them, as if it had made them itself.
"""

import itertools
import stat
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

USER_UMASK: ContextVar[int] = ContextVar("user_umask", default=0o022)
"""Set for each request that the daemon answers."""


def user_mode(mode: int = 0o666) -> int:
    return mode & ~USER_UMASK.get()


def set_user_mode(path: Path, mode: int = 0o666) -> None:
    with suppress(PermissionError):  # Some file systems have no modes.
        path.chmod(user_mode(mode) | path.stat().st_mode & stat.S_ISGID)


def make_user_folder(path: Path) -> None:
    """With its parents, unless it exists."""
    missing = list(itertools.takewhile(lambda folder: not folder.exists(), (path, *path.parents)))
    path.mkdir(parents=True, exist_ok=True)
    for folder in missing:
        set_user_mode(folder, 0o777)
