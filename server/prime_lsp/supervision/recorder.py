"""Recording what the agent's processes do to files.

A held call says who is about to write, so the old version is saved then. inotify says when the
write is over, and the new version is saved at once. An event that no call explains is another
program's, and marks the step as shared.
"""

import os
import secrets
import stat
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from inotify_simple import INotify, flags

from prime_lsp.supervision.access import is_within
from prime_lsp.supervision.coverage import MARKERS, Coverage
from prime_lsp.supervision.file_status import has_writer, is_file, is_real_folder, lstat
from prime_lsp.supervision.saving import SMALL, Saver
from prime_lsp.supervision.seccomp import call_names
from prime_lsp.supervision.spool import Saved, Spool, Step

CLOSED, CREATED, REMOVED = int(flags.CLOSE_WRITE), int(flags.CREATE), int(flags.DELETE)
MOVED_IN, MOVED_OUT, ALTERED = int(flags.MOVED_TO), int(flags.MOVED_FROM), int(flags.ATTRIB)
UNSEEN = 0
"""For a call that causes no event under the file's own name."""

_WRITES = CLOSED | REMOVED | MOVED_IN | MOVED_OUT
_WATCHED = _WRITES | CREATED | ALTERED | int(flags.EXCL_UNLINK | flags.ONLYDIR)

_SETTLE_SECONDS = 0.002
"""A temporary file is usually renamed or removed within this time, and then needs no copy."""
_CLOSING_SECONDS = 0.1
"""How long after its event a file may still count as open."""
_PUBLISH_SECONDS = 0.1
_MOST_PUBLISHED_STEPS = 200
"""In one batch, which the daemon records without a pause."""
_LONGEST_SWEEP_SECONDS = 2.0
_LONGEST_DELAY_SECONDS = 300
_FREE_COPIES = 20
_LARGE_BYTES = 4 * 2**20
_LARGE_DELAY_SECONDS = 30
"""Such a file is often a log, so it is copied only once it has been quiet, or its cell ends."""
_CLOCK_TICK_NS = 20 * 10**6


@dataclass(eq=False, slots=True)
class _Awaited:
    event: int
    thread: int
    """0 once the call has returned. Only a file that is still open is awaited then."""


@dataclass(eq=False, slots=True)
class _Open:
    """A path that the agent is changing."""

    before: Saved | None
    stamp: tuple[int, int] | None
    """The file's inode and change time, if a write would be sure to alter them."""
    is_linked: bool = False
    is_whole: bool = False
    is_shared: bool = False
    entry_id: str = ""
    time_ns: int = 0
    awaited: list[_Awaited] = field(default_factory=list)


class Recorder:
    def __init__(
        self, coverage: Coverage, spool: Spool, saver: Saver, tell: Callable[[str], None]
    ) -> None:
        """`tell` gets `dirty` before the first change since a flush, and `published`."""
        self.in_flight: dict[int, list[str]] = {}
        """By thread, the paths of its last call."""
        self.inotify: INotify | None = None
        self.wake_at: float | None = None
        self.largest_moved_by_copy = min(SMALL, saver.max_file_bytes)
        self._coverage = coverage
        self._spool = spool
        self._saver = saver
        self._tell = tell
        self._entry_id = ""
        self._is_dirty = False
        self._open: dict[str, _Open] = {}
        self._due: dict[str, tuple[float, float]] = {}
        """When to save each finished write, and when it finished."""
        self._copies: Counter[str] = Counter()
        self._steps: list[Step] = []
        self._reflogs: dict[str, int] = {}
        self._new_folders: set[str] = set()
        self._gone_folders: dict[str, int] = {}
        self._watches: dict[int, str] = {}
        self._publish_at: float | None = None
        self._sweep_at: float | None = None
        self._sweep_seconds = _SETTLE_SECONDS

    def begin_cell(self, entry_id: str) -> None:
        self._entry_id = entry_id
        self._saver.begin_cell()
        self._coverage.reset()
        self._new_folders.clear()
        self._copies.clear()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            if self.inotify:
                self.inotify.close()
            self._spool.close()

    def expect(
        self,
        path: str,
        found: os.stat_result | None,
        thread: int,
        event: int,
        *,
        destroys: bool = True,
        removing: bool = False,
    ) -> None:
        """A call is about to change this path, and will cause `event`. It may have to be asked."""
        found = found if found and is_file(found) else None
        entry = self._open.get(path)
        if removing and entry and entry.before and not entry.before.blob and not entry.awaited:
            self._finish(path, entry)  # What could not be copied can now be kept by a link.
            entry = None
        if entry is None:
            is_covered = path in self._copies or self._coverage.covers(path, found)
            if path.rpartition("/")[2] in MARKERS:
                self._coverage.forget()
            if not is_covered:
                return
            entry = self._begin(path, found, removing, appending=event == CLOSED and not destroys)
        elif entry.is_shared:
            entry = self._restart(path, entry)
        elif entry.is_linked:
            self._unlink_blob(path, entry, found)
        if destroys and entry.before and not entry.is_whole:
            try:
                self._saver.allow_loss(path, entry.before)
            finally:
                self._open[path] = entry
                self._schedule(path, entry)
        entry.is_whole |= removing
        entry.entry_id, entry.time_ns = self._entry_id, time.time_ns()
        entry.awaited.append(_Awaited(event, thread))
        self._open[path] = entry
        self._due.pop(path, None)
        self.in_flight.setdefault(thread, []).append(path)
        self._watch(path.rpartition("/")[0])
        self._note_activity()

    def is_new(self, path: str, found: os.stat_result) -> bool:
        """Whether the file holds nothing but the agent's own output."""
        entry = self._open.get(path)
        return (entry is not None and entry.before is None) or self._saver.is_own(path, found)

    def carry_over(self, source: str, target: str) -> None:
        """A file that is open is about to be renamed, so it will be closed under its new name."""
        old, new = self._open.get(source), self._open.get(target)
        if old and new:
            new.awaited += [each for each in old.awaited if each.event == CLOSED]

    def moving(
        self, thread: int, source: str, target: str, found: os.stat_result
    ) -> Callable[[], None]:
        """For a move that is recorded without its bytes. Call the result once it is made."""
        for path in [p for p in self._open if p in (source, target) or p.startswith(source + "/")]:
            self._finish(path, self._open[path])
        self.expect(target, lstat(target), thread, UNSEEN, removing=True)

        def moved() -> None:
            self._unwatch_below(source)
            if (replaced := self._open.pop(target, None)) and replaced.before:
                self._add(self._step(target, replaced, None))
            saved = Saved.of(found)
            step = self._step(target, _Open(saved, None), saved)
            self._add(step._replace(old_path=source, new_folders=self._count_new_folders(target)))

        return moved

    def folder_moved(self, thread: int, source: str, target: str, names: list[str]) -> None:
        """The supervisor has moved these files with their folder, so no event names them."""
        self._unwatch_below(source)
        self.returned(thread)
        for name in names:
            if entry := self._open.get(source + name):
                self._finish(source + name, entry)
            if (entry := self._open.get(target + name)) and entry.awaited:
                self._watch((target + name).rpartition("/")[0])
            elif entry:
                self._finish(target + name, entry)

    def folder_going(self, path: str, found: os.stat_result) -> None:
        """Note its mode, for the undo that makes it again."""
        if path not in self._new_folders and self._coverage.covers(f"{path}/file", None):
            self._gone_folders[path] = found.st_mode
            self._publish_soon()

    def folder_mode_set(self, path: str, found: os.stat_result, mode: int) -> None:
        """The caller owns the folder, so its call will succeed."""
        if path not in self._new_folders and self._coverage.covers(f"{path}/file", None):
            before = Saved(found.st_mode, 0, 1, found.st_ino)
            after = before._replace(mode=stat.S_IFDIR | stat.S_IMODE(mode))
            self._add(self._step(path, _Open(before, None), after))

    def folder_made(self, path: str) -> None:
        self._new_folders.add(path)

    def reflog_opened(self, path: str, found: os.stat_result | None) -> None:
        self._reflogs.setdefault(path, found.st_size if found else 0)
        self._publish_at = None  # Not before git has written its line.
        self._publish_soon()

    def returned(self, thread: int) -> None:
        """The thread's last call is over. If it caused no event, it failed."""
        self.read_events()
        for path in self.in_flight.pop(thread, ()):
            if entry := self._open.get(path):
                for each in entry.awaited:
                    each.thread = 0 if each.thread == thread else each.thread
                entry.awaited = [a for a in entry.awaited if a.thread or a.event == CLOSED]
                self._schedule(path, entry)

    def read_events(self) -> None:
        for watch, mask, _, name in self.inotify.read(timeout=0) if self.inotify else ():
            path = f"{self._watches.get(watch)}/{name}"
            if mask & flags.ISDIR or (entry := self._open.get(path)) is None:
                continue
            if explained := next((each for each in entry.awaited if each.event & mask), None):
                entry.awaited.remove(explained)
            elif mask & _WRITES:
                entry.is_shared = True
                self._due.pop(path, None)
            self._schedule(path, entry)

    def work(self) -> None:
        """Do what has come due. Call it at `wake_at`."""
        now = time.monotonic()
        if self._sweep_at is not None and now >= self._sweep_at:
            self._sweep(now)
        for path in [path for path, (due, _) in self._due.items() if due <= now]:
            self._settle(path, now)
        if self._publish_at is not None and now >= self._publish_at:
            self._publish()
        times = [self._sweep_at, self._publish_at, *(due for due, _ in self._due.values())]
        soonest = min(filter(None, times), default=None)
        self.wake_at = soonest and max(soonest, now + _SETTLE_SECONDS / 2)

    def flush(self) -> bool:
        """Publish every change so far. True if some file may still change with no further call."""
        self.read_events()
        self._sweep(time.monotonic())
        for path, entry in list(self._open.items()):
            if entry.awaited:
                self._restart(path, entry)
            else:
                self._finish(path, entry)
        self._publish()
        self._is_dirty = bool(self._open or self._steps)
        self._wake(time.monotonic() + _SETTLE_SECONDS)
        return self._is_dirty

    def _begin(
        self, path: str, found: os.stat_result | None, removing: bool, appending: bool
    ) -> _Open:
        if found is None:
            return _Open(None, None)
        before, is_linked = self._saver.old(path, found, removing=removing, appending=appending)
        entry = _Open(before, _stamp(found), is_linked, entry_id=self._entry_id)
        self._note_begun(path, entry)
        return entry

    def _note_begun(self, path: str, entry: _Open) -> None:
        """A version counts as saved only if it could be found after a crash."""
        before = entry.before
        if before and before.blob and not self._spool.note_begun(self._step(path, entry, None)):
            self._spool.remove(before.blob)
            entry.before, entry.is_linked = before._replace(blob=None), False

    def _unlink_blob(self, path: str, entry: _Open, found: os.stat_result | None) -> None:
        """A removal has failed, so the blob is still the very file that is about to be written."""
        if entry.before and found and found.st_ino == entry.before.inode:
            self._spool.remove(entry.before.blob)
            entry.before, entry.is_linked = self._saver.old(path, found, removing=False)
            entry.is_whole = False
            self._note_begun(path, entry)

    def _schedule(self, path: str, entry: _Open) -> None:
        if entry.awaited or path in self._due:
            return
        # A file that is rewritten over and over is copied ever less often.
        excess = 0 if entry.is_shared else self._copies[path] - _FREE_COPIES
        delay = min(0.05 * 2 ** min(excess, 20), _LONGEST_DELAY_SECONDS) if excess > 0 else 0
        if entry.before and entry.before.size > _LARGE_BYTES and not entry.is_shared:
            delay = max(delay, _LARGE_DELAY_SECONDS)
        due = time.monotonic() + delay + _SETTLE_SECONDS
        self._due[path] = (due, due)
        self._wake(due)

    def _settle(self, path: str, now: float) -> None:
        if path not in self._due:
            return
        since, entry = self._due.pop(path)[1], self._open.get(path)
        if entry is None or entry.awaited:
            return
        if not has_writer(path):
            self._finish(path, entry)
        elif now < since + _CLOSING_SECONDS:
            self._due[path] = (now + max(now - since, _SETTLE_SECONDS), since)
        else:  # The close that was seen was not the agent's last, so another program had it open.
            entry.is_shared = entry.is_shared or entry.before is not None
            entry.awaited.append(_Awaited(CLOSED, 0))

    def _finish(self, path: str, entry: _Open) -> Saved | None:
        """Record the step, and give the file's present version."""
        found = _file_at(path)
        before = entry.before
        after: Saved | None
        if before and found and _is_unchanged(entry, before, found):
            after = before
            if entry.is_linked or not entry.awaited:
                self._spool.remove(before.blob)
                after = Saved.of(found)
        else:
            after = self._saver.new(path, found, before, entry.is_whole) if found else None
            self.read_events()
            if before or after:
                is_other = found is not None and found.st_ino != (before and before.inode)
                is_linked = bool(is_other and found and found.st_nlink > 1)
                self._add(self._step(path, entry, after)._replace(is_new_link=is_linked))
        self._copies[path] += 1 + (found.st_size * _FREE_COPIES // SMALL if found else 0)
        del self._open[path]
        self._due.pop(path, None)
        return after

    def _restart(self, path: str, entry: _Open) -> _Open:
        """Record the step so far, and go on from there."""
        found, before = _file_at(path), entry.before
        if entry.is_linked and before and found and found.st_ino == before.inode:
            return entry  # Its removal has yet to happen.
        after = self._finish(path, entry)
        if after and after.blob and after is not before:
            after = after._replace(blob=self._spool.link(f"{self._spool.folder}/{after.blob}"))
        again = _Open(after, _stamp(found) if found else None, awaited=entry.awaited)
        again.entry_id = self._entry_id
        self._open[path] = again
        return again

    def _step(self, path: str, entry: _Open, after: Saved | None) -> Step:
        new_folders = 0 if entry.before else self._count_new_folders(path)
        moment = entry.time_ns or time.time_ns()
        entry_id = entry.entry_id if entry.time_ns else self._entry_id
        name = secrets.token_hex(6)
        return Step(name, entry_id, moment, path, entry.before, after, new_folders, entry.is_shared)

    def _count_new_folders(self, path: str) -> int:
        count = 0
        while (path := path.rpartition("/")[0]) in self._new_folders:
            count += 1
        return count

    def _add(self, step: Step) -> None:
        self._steps.append(step)
        self._publish_soon()

    def _publish_soon(self) -> None:
        self._note_dirty()
        if self._publish_at is None:
            self._publish_at = time.monotonic() + _PUBLISH_SECONDS
            self._wake(self._publish_at)

    def _publish(self) -> None:
        self._publish_at = None
        if not (self._steps or self._reflogs or self._gone_folders):
            return
        # The first files of a new environment come before its marker.
        self._coverage.forget()
        steps, generated = [], set()
        for step in sorted(self._steps, key=lambda step: step.time_ns):
            if not (step.before or self._coverage.covers(step.path, None)):
                generated.add(step.path)
                self._copies.pop(step.path, None)
            if step.path not in generated:
                steps.append(step)
        self._steps = steps
        try:
            while len(steps) > _MOST_PUBLISHED_STEPS:
                some = steps[:_MOST_PUBLISHED_STEPS]
                self._spool.publish({"steps": some, "reflogs": {}, "folders": {}})
                del steps[:_MOST_PUBLISHED_STEPS]
            self._spool.publish(
                {"steps": steps, "reflogs": self._reflogs, "folders": self._gone_folders}
            )
        except OSError:
            self._publish_at = time.monotonic() + _LONGEST_SWEEP_SECONDS
            return
        self._steps, self._reflogs, self._gone_folders = [], {}, {}
        begun = (
            self._step(p, e, None) for p, e in self._open.items() if e.before and e.before.blob
        )
        self._spool.keep_begun(begun)
        self._tell("published")

    def _sweep(self, now: float) -> None:
        """Stop waiting for events that will not come, such as those of a call that failed."""
        for thread in [thread for thread in self.in_flight if _has_returned(thread)]:
            self.returned(thread)
        for path, entry in list(self._open.items()):
            is_only_open = entry.awaited and not any(each.thread for each in entry.awaited)
            if is_only_open and not has_writer(path):
                self.read_events()
                entry.awaited.clear()
                self._schedule(path, entry)
        self._sweep_seconds *= 4
        is_over = self._sweep_seconds > 2 * _LONGEST_SWEEP_SECONDS
        self._sweep_at = None if is_over else now + self._sweep_seconds
        self._unwatch(close=is_over)

    def _note_activity(self) -> None:
        self._note_dirty()
        self._sweep_seconds = 5 * _SETTLE_SECONDS
        due = time.monotonic() + self._sweep_seconds
        if self._sweep_at is None or due < self._sweep_at:
            self._sweep_at = due
            self._wake(due)

    def _note_dirty(self) -> None:
        if not self._is_dirty:
            self._is_dirty = True
            self._tell("dirty")

    def _wake(self, moment: float) -> None:
        self.wake_at = min(self.wake_at or moment, moment)

    def _watch(self, folder: str) -> None:
        """Without a watch, a write is noticed by the next sweep or flush."""
        with suppress(OSError):
            self.inotify = self.inotify or INotify(nonblocking=True)
            self._watches[self.inotify.add_watch(folder, _WATCHED)] = folder

    def _unwatch_below(self, top: str) -> None:
        """A watch follows a folder that is moved, and would report its files by their old names."""
        for watch, folder in list(self._watches.items()):
            if is_within(folder, top):
                self._drop_watch(watch)

    def _drop_watch(self, watch: int) -> None:
        del self._watches[watch]
        with suppress(OSError):
            assert self.inotify
            self.inotify.rm_watch(watch)

    def _unwatch(self, close: bool) -> None:
        """A user has few inotify instances and watches, so none is kept that is not needed."""
        if self.inotify is None:
            return
        needed = {path.rpartition("/")[0] for path in self._open}
        for watch, folder in list(self._watches.items()):
            if folder not in needed:
                self._drop_watch(watch)
        if close and not needed:
            self.inotify.close()
            self.inotify = None
            self._watches.clear()


def _file_at(path: str) -> os.stat_result | None:
    """None too if a link has taken the place of its folder, and leads to some other file."""
    found = lstat(path)
    return found if found and is_file(found) and is_real_folder(os.path.dirname(path)) else None


def _stamp(found: os.stat_result) -> tuple[int, int] | None:
    is_at_rest = found.st_ctime_ns < time.time_ns() - _CLOCK_TICK_NS
    return (found.st_ino, found.st_ctime_ns) if is_at_rest else None


def _is_unchanged(entry: _Open, before: Saved, found: os.stat_result) -> bool:
    if entry.is_linked or before.blob is None:  # No bytes will be compared later.
        return Saved.of(found, before.blob) == before
    return entry.stamp == (found.st_ino, found.st_ctime_ns) and not stat.S_ISLNK(found.st_mode)


def _has_returned(thread: int) -> bool:
    """Whether it has ended, or sleeps in a call that is not a supervised one."""
    try:
        with open(f"/proc/{thread}/syscall", "rb", buffering=0) as file:
            number = file.read(32).split()[0]
    except OSError:
        return True
    return number != b"running" and int(number) not in call_names()
