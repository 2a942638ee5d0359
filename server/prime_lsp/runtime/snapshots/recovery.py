"""When snapshots are taken, and what the model is told after one is restored."""

import io
import json
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prime_lsp.runtime import imports
from prime_lsp.runtime.bridge import namespace
from prime_lsp.runtime.pickling import TOO_LARGE
from prime_lsp.runtime.snapshots import snapshot

_SHARE = 0.03
"""The share of time that snapshots may take. Past that, quick cells share one snapshot."""
_CREDIT = 2.0
"""For how many seconds an unused share is kept."""
_LONGEST_DELAY = 1.0
_HEAD_START = 0.1
"""How long a cell waits for a snapshot that is under way, in case the cell ends the process."""
_MOST_NAMES = 60
_ALWAYS_GONE = (
    "Modules and the objects imported from them start anew, without the seeds, options and other "
    "changes that cells made; a variable that held such an object has a copy. "
    "Background tasks and processes have ended, except jobs."
)
_LAST_SNAPSHOT_TIMES = 16
"""How much more the last snapshot may hold, since no cell waits for it or follows it."""


class Recovery:
    """Keeps `directory` up to date from a thread, which also works while a later cell runs."""

    def __init__(self, directory: Path, context_file: Path, limits: snapshot.Limits) -> None:
        self.cells = self._begun = 0
        self._file = directory / "snapshot.zip"
        self._context_file = context_file
        self.limits = limits
        self._start = snapshot.Surroundings.now()
        self._home = self._cwd = os.getcwd()
        """By path, so that a folder which is removed and made again is found again."""
        # Written after every cell, so that what came after the last snapshot can be named.
        self._progress = os.open(directory / "progress.json", os.O_RDWR | os.O_CREAT, 0o600)
        self._stale = threading.Event()
        self._settled = threading.Event()
        self._settled.set()
        self._saving = threading.Lock()
        self._due = 0.0
        self._failure: OSError | None = None
        self._failure_told = False
        self._passed_cap = False
        threading.Thread(target=self._keep_saving, name="snapshots", daemon=True).start()

    def before_cell(self) -> None:
        self._settled.wait(_HEAD_START)
        self._settled.set()
        self._begun = self.cells + 1
        try:
            os.chdir(self._cwd)
        except OSError:
            print(f"[{self._cwd} is gone, so the working directory is {self._home} again.]")
            with suppress(OSError):
                os.chdir(self._home)

    @contextmanager
    def changing_start(self) -> Iterator[snapshot.Surroundings]:
        """What the session gives is not a cell's doing, and must stay out of every snapshot."""
        with self._saving:
            yield self._start

    def after_cell(self) -> None:
        self.cells += 1
        self._note_directory()
        self.note_names()
        if self._failure and not self._failure_told:
            print(
                f"[Variables are not being saved, and a restart would lose them: {self._failure}]"
            )
        self._failure_told = self._failure is not None

    def _note_directory(self) -> None:
        with suppress(FileNotFoundError):
            self._cwd = os.getcwd()

    def note_names(self) -> None:
        progress = json.dumps({"cells": self.cells, "names": list(snapshot.user_variables())})
        try:
            os.ftruncate(self._progress, os.pwrite(self._progress, progress.encode(), 0))
        except OSError as error:
            self._failure = error

    def schedule(self) -> None:
        if time.monotonic() >= self._due and not self._saving.locked():
            self._settled.clear()
        self._stale.set()

    def save(self) -> bool:
        """Whether the snapshot now holds every variable that is of any use."""
        with self._saving:
            self._stale.clear()
            began = time.monotonic()
            try:
                index = snapshot.save(
                    self._file,
                    self._start,
                    self._cwd,
                    self.cells,
                    lambda: self._begun,
                    self.limits,
                )
                self._failure, self._passed_cap = None, TOO_LARGE in index.lost.values()
                is_whole = all(_is_closed_file(namespace().get(name)) for name in index.lost)
                return is_whole and not index.parted
            except OSError as error:
                self._failure = error
                return False
            finally:
                now = time.monotonic()
                paid_off = max(self._due, now - _CREDIT) + (now - began) / _SHARE
                self._due = min(paid_off, now + _LONGEST_DELAY)
                self._settled.set()

    def save_last(self) -> None:
        """The usual snapshot comes first, in case there is no time for a larger one."""
        self.save()
        if self._passed_cap:
            larger = self.limits.variable * _LAST_SNAPSHOT_TIMES
            self.limits = self.limits._replace(variable=larger)
            self.save()

    def _keep_saving(self) -> None:
        while self._stale.wait():
            time.sleep(max(0, self._due - time.monotonic()))
            self.save()

    def resume(self, load: bool) -> str:
        """Bring back what there is, and say what the model needs to know about it."""
        try:
            progress = json.loads(os.pread(self._progress, os.fstat(self._progress).st_size, 0))
        except ValueError:
            progress = {"cells": 0, "names": []}
        notes = []
        index = snapshot.Restored()
        try:
            if not load:
                raise snapshot.Unreadable(
                    "loading it ends the kernel, or takes too much time or memory"
                )
            if self._file.exists():
                index = snapshot.restore(self._file)
            elif self._context_file.exists():
                notes += self._load_context()
        except snapshot.Unreadable as error:
            notes.append(f"The saved state was not used: {error}.")
            if self._file.exists():
                snapshot.set_aside(self._file)
        self._note_directory()
        self.cells = max(index.cells, progress["cells"])
        if self.cells:
            notes = ["The kernel restarted.", *notes, *self._account(index, progress["names"])]
        return f"[{' '.join(notes)}]" if notes else ""

    def _load_context(self) -> list[str]:
        try:
            namespace().update(snapshot.loads(self._context_file.read_bytes()))
        except Exception as error:  # noqa: BLE001 - loading runs the values' own code
            return [f"The variables from your parent could not be loaded: {error!r}."]
        return []

    def _account(self, index: snapshot.Restored, names: list[str]) -> list[str]:
        present = snapshot.user_variables()
        lost = {name: "not saved in time" for name in names if name not in present} | index.lost
        own_first = sorted(present, key=lambda n: bool(imports.stated_origin_of(n, present[n])))
        notes = [
            f"Restored: {_listed(own_first)}.",
            f"Lost: {_listed(f'{name} ({why})' for name, why in lost.items())}.",
        ]
        if index.apart and len(present) > 1:
            notes.append(
                "Loaded apart, with copies of objects that other variables held too: "
                f"{_listed(index.apart)}."
            )
        if parted := [name for name in index.parted if name in present]:
            notes.append(f"Arrays that may have shared memory are now copies: {_listed(parted)}.")
        if index.detached:
            notes.append(
                "These differ from what their modules now have, and are now copies that the "
                f"modules do not see: {_listed(index.detached)}."
            )
        if present and (behind := self.cells - index.cells):
            notes.append(f"Values may date from before the last {behind} finished cell(s).")
        if present and index.overlapped:
            notes.append("They were saved while a cell ran, and may hold part of its changes.")
        return [*notes, _ALWAYS_GONE]


def _is_closed_file(value: object) -> bool:
    with suppress(Exception):  # Asking runs the value's own code.
        return isinstance(value, io.IOBase) and value.closed
    return False


def _listed(items: Iterable[str]) -> str:
    names = list(items)
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return (", ".join(names[:_MOST_NAMES]) or "nothing") + more
