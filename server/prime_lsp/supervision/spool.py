"""The folder in which a supervisor leaves file versions and records for the daemon.

LIFE/lock       held for as long as the supervisor runs
LIFE/N          one version's bytes
LIFE/N.json     a batch of finished steps
LIFE/begun      a line for each saved file that is in no batch yet, for use after a crash
"""

import fcntl
import itertools
import json
import os
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

_CLONE = 0x40049409


class Saved(NamedTuple):
    """A file at one moment."""

    mode: int
    size: int
    mtime_ns: int
    inode: int
    blob: str | None = None
    """The name of its bytes in the spool. None if they were not saved."""

    @classmethod
    def of(cls, found: os.stat_result, blob: str | None = None) -> "Saved":
        return cls(found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino, blob)

    @property
    def identity(self) -> str:
        return f"{self.inode} {self.size} {self.mtime_ns}"


class Step(NamedTuple):
    """What the agent did to one path. As JSON it is a list."""

    id: str
    entry_id: str
    time_ns: int
    path: str
    before: Saved | None
    after: Saved | None
    new_folders: int = 0
    is_shared: bool = False
    """Another program wrote the file at the same time."""
    old_path: str | None = None
    """For a move that saved no bytes."""
    is_new_link: bool = False

    @classmethod
    def parse(cls, row: list[Any]) -> "Step":
        step = cls(*row)
        before, after = (Saved(*saved) if saved else None for saved in (step.before, step.after))
        return step._replace(before=before, after=after)


class Spool:
    """Nothing is created until it is needed."""

    def __init__(self, directory: str) -> None:
        self.folder = f"{directory}/{time.time_ns()}"
        self._numbers = itertools.count()
        self._lock: int | None = None

    def copy(self, path: str, found: os.stat_result, *, clone_only: bool = False) -> str | None:
        """The blob's name, or None if it cannot be saved."""
        name = None
        try:
            name = self._name()
            with open(f"{self.folder}/{name}", "xb", buffering=0, opener=_private) as blob:
                if stat.S_ISLNK(found.st_mode):
                    blob.write(os.fsencode(os.readlink(path)))
                    return name
                with open(path, "rb", buffering=0, opener=_plain) as file:
                    if clone_only:
                        fcntl.ioctl(blob, _CLONE, file.fileno())
                    else:
                        shutil.copyfileobj(file, blob, min(found.st_size + 1, 2**20))
            return name
        except OSError:
            self.remove(name)
            return None

    def link(self, path: str) -> str | None:
        """For a file that is about to be removed, or a blob. None on another file system."""
        try:
            name = self._name()
            os.link(path, f"{self.folder}/{name}", follow_symlinks=False)
        except OSError:
            return None
        return name

    def remove(self, name: str | None) -> None:
        if name:
            with suppress(OSError):
                os.unlink(f"{self.folder}/{name}")

    def note_begun(self, step: Step) -> bool:
        """False if there is no room. After a crash, nothing would then say whose blob that is."""
        line = (json.dumps(step) + "\n").encode()
        with suppress(OSError), open(f"{self.folder}/begun", "ab", buffering=0) as file:
            length = file.tell()
            if file.write(line) == len(line):
                return True
            file.truncate(length)
        return False

    def keep_begun(self, steps: Iterable[Step]) -> None:
        """Only these are still in no batch. Without room for the new list, the old one stays."""
        with suppress(OSError):
            self._replace("begun", "".join(json.dumps(step) + "\n" for step in steps))

    def publish(self, batch: dict[str, Any]) -> None:
        """Raises `OSError` on a full disk."""
        self._replace(f"{self._name()}.json", json.dumps(batch))

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)

    def _replace(self, name: str, text: str) -> None:
        with open(f"{self.folder}/draft", "w", opener=_private) as file:
            file.write(text)
        os.rename(f"{self.folder}/draft", f"{self.folder}/{name}")

    def _name(self) -> str:
        if self._lock is None:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            # The daemon takes a lock that nobody holds for a dead supervisor's.
            lock = _private(f"{self.folder}/lock.new", os.O_WRONLY | os.O_CREAT)
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.rename(f"{self.folder}/lock.new", f"{self.folder}/lock")
            self._lock = lock
        return str(next(self._numbers))


def has_ended(life: str) -> bool:
    """Whether the supervisor that filled this folder has gone."""
    try:
        with open(f"{life}/lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _plain(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
