"""Whether someone else has changed a file since an agent read it.

An agent's record of a file follows the agent's own changes, but only from a version that the record
matches. So after anyone else's change it stays behind until the file is read again.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.capture import CellParams
from prime_lsp.protocol.stored.changes import Delta
from prime_lsp.settings.paths import Paths
from prime_lsp.supervision.file_status import lstat
from prime_lsp.text.diff import hunks
from prime_lsp.text.lines import split_lines
from prime_lsp.workspace.capture.attribution import Suspect
from prime_lsp.workspace.capture.read_log import ReadLog, Seen, read_log_file
from prime_lsp.workspace.editing.disk import read_disk
from prime_lsp.workspace.editing.files import Files, Written
from prime_lsp.workspace.editing.view import plain_of

_CLOCK_TICK_NS = 50 * 10**6
"""Two writes this close together may leave a file with the same times."""
_UNREADABLE = "unreadable"


@dataclass(eq=False)
class _Cell:
    suspect: Suspect
    rivals: list[Suspect]
    """The cells that have run at the same time."""
    disturbed: set[Path] = field(default_factory=set)
    """Files that hold someone else's change, whatever this cell does to them."""


class Reads:
    def __init__(self, paths: Paths, files: Files) -> None:
        self._paths = paths
        self._files = files
        self._logs: dict[str, ReadLog] = {}
        self._cells: dict[str, _Cell] = {}
        self._digests: dict[Path, tuple[tuple[int, ...], str]] = {}
        """Of files on disk, each with the stamp for which it holds."""
        self._asked: defaultdict[Path, set[str]] = defaultdict(set)
        """The sessions for which an open file's editor was asked since it last changed there."""
        files.around_write.append(self._around_write)
        files.on_written.append(self._written)
        files.on_saved.append(self._user_saved)
        files.on_typed.append(self._user_typed)

    async def read(self, session_id: str, path: Path, *, renews: bool) -> bytes | None:
        """The file as the user sees it. Finding that there is none counts as a read too."""
        content = await self._files.current(path)
        log = self._log(session_id)
        if renews or path not in log.seen:
            log.put(self._sighting(path, content))
            if cell := self._cells.get(session_id):
                cell.disturbed.discard(path)
        return content

    def wrote(self, session_id: str, written: Written) -> None:
        """An agent that has given a file all its text knows it as well as by reading."""
        log = self._log(session_id)
        if written.path not in log.seen:
            log.put(self._sighting(written.path, written.after, was_read=False))

    def catch_up(self, session_id: str, path: Path, content: bytes | None) -> bool:
        """Bring the record up to this content. False if that holds another's unread change."""
        log = self._log(session_id)
        if (seen := log.seen.get(path)) is None:
            return True
        now = self._sighting(path, content, was_read=seen.was_read)
        if seen.content is None:
            is_same = (now.disk, now.unsaved) == (seen.disk, seen.unsaved)
        else:
            is_same = now.content == seen.content
        if is_same:
            log.put(now)
        return is_same

    def check(self, session_id: str, path: Path, content: bytes | None) -> None:
        """Raise if replacing this content would lose another's unread change."""
        log = self._log(session_id)
        if not self.catch_up(session_id, path, content):
            log.put(log.seen[path].model_copy(update={"was_told": True}))
            raise PrimeError(
                f"{path} has {'been deleted' if content is None else 'changed'} since you last "
                "read or wrote it, so nothing was written; read() it again, and keep that change."
            )

    async def news(self, session_id: str) -> list[str]:
        """The files that have changed since they were read, and that the agent has not heard of."""
        log, changed = self._log(session_id), []
        for path, seen in list(log.seen.items()):
            if seen.was_told or not seen.was_read:
                continue
            is_open = bool(self._files.buffers.of(path))
            is_unasked = is_open and session_id not in self._asked[path]
            is_settled = seen.content is not None and (is_open or seen.unsaved is None)
            if is_settled and not is_unasked and self._on_disk(path) == seen.disk:
                continue
            if is_open:
                self._asked[path].add(session_id)
            with suppress(PrimeError):  # It has become a directory, say, or too large.
                content = await self._files.current(path)
                if log.seen[path] is not seen or self.catch_up(session_id, path, content):
                    continue
            log.put(seen.model_copy(update={"was_told": True}))
            changed.append(seen.path)
        return changed

    def cell_began(self, params: CellParams) -> None:
        self._cells.pop(params.session_id, None)
        cell = _Cell(Suspect(params), [other.suspect for other in self._cells.values()])
        for other in self._cells.values():
            other.rivals.append(cell.suspect)
        self._cells[params.session_id] = cell
        log = self._log(params.session_id)
        for path, seen in list(log.seen.items()):
            if (disk := self._on_disk(path)) != seen.disk:
                self._changed_by_another(params.session_id, seen, disk)

    def cell_ended(self, session_id: str) -> None:
        if cell := self._cells.get(session_id):
            for path in list(self._log(session_id).seen):
                self._follow_cell(session_id, path)
            if cell.rivals:
                cell.suspect.read_journal(is_last=True)
            del self._cells[session_id]

    def follow_step(self, session_id: str, delta: Delta) -> None:
        """A supervisor has seen the agent's own process make this change."""
        log = self._log(session_id)
        if delta.doubt or (seen := log.seen.get(delta.path)) is None:
            return
        before, after = (v.digest if v else "" for v in (delta.before, delta.after))
        if before == seen.content:  # It may be unsaved text that the user has saved since.
            log.put(seen.model_copy(update={"disk": after, "content": after, "unsaved": None}))
        elif before == seen.disk:
            log.put(seen.model_copy(update={"disk": after, "content": None}))

    def unload(self, session_id: str) -> None:
        if log := self._logs.pop(session_id, None):
            for path in log.seen:
                self._digests.pop(path, None)

    def _log(self, session_id: str) -> ReadLog:
        if session_id not in self._logs:
            self._logs[session_id] = ReadLog(read_log_file(self._paths, session_id))
        return self._logs[session_id]

    def _follow_cell(self, session_id: str, path: Path) -> None:
        """Take in what the running cell has done to the disk, by `open()` or with a program."""
        cell, log = self._cells[session_id], self._log(session_id)
        seen = log.seen.get(path)
        if seen is None or path in cell.disturbed or (disk := self._on_disk(path)) == seen.disk:
            return
        own, *others = (self._evidence(suspect, path) for suspect in (cell.suspect, *cell.rivals))
        if own > max(others, default=0) and disk != seen.content:
            content = None if seen.unsaved else disk
            log.put(seen.model_copy(update={"disk": disk, "content": content}))
        else:
            self._changed_by_another(session_id, seen, disk)

    def _evidence(self, suspect: Suspect, path: Path) -> int:
        """How strongly a cell is tied to a write. With none, the write may well be the user's."""
        suspect.read_journal()
        if suspect.opened(str(path)):
            return 3
        if not suspect.started_program:
            return 0
        # An editor reports the user's saves, so a program need not name a file that is open.
        return 2 if suspect.rewrites(str(path)) else int(bool(self._files.buffers.of(path)))

    def _changed_by_another(self, session_id: str, seen: Seen, disk: str) -> None:
        if disk == seen.content:  # The user saved the very text that was read.
            self._log(session_id).put(seen.model_copy(update={"disk": disk, "unsaved": None}))
        elif cell := self._cells.get(session_id):
            cell.disturbed.add(Path(seen.path))

    @asynccontextmanager
    async def _around_write(self, path: Path) -> AsyncIterator[None]:
        for session_id in self._cells:
            self._follow_cell(session_id, path)
        yield

    def _written(self, written: Written) -> None:
        path, author = written.path, written.author.session_id if written.author else None
        for session_id in {*self._cells, *filter(None, [author])}:
            log = self._log(session_id)
            if (seen := log.seen.get(path)) is None:
                continue
            if session_id == author and seen.content == _digest(written.before):
                log.put(self._sighting(path, written.after, was_read=seen.was_read))
            else:
                self._changed_by_another(session_id, seen, _digest(written.after))

    def _user_saved(self, path: Path, data: bytes) -> None:
        for session_id in self._cells:
            if seen := self._log(session_id).seen.get(path):
                self._changed_by_another(session_id, seen, _digest(data))

    def _user_typed(self, path: Path) -> None:
        self._asked.pop(path, None)

    def _sighting(self, path: Path, content: bytes | None, *, was_read: bool = True) -> Seen:
        digest = _digest(content)
        seen = Seen(path=str(path), content=digest, disk=digest, was_read=was_read)
        if self._files.buffers.of(path) and (disk := read_disk(path)) != content:
            seen.disk, seen.unsaved = _digest(disk), _unsaved(disk, content)
        return seen

    def _on_disk(self, path: Path) -> str:
        """The digest, for which an unchanged file is not read again."""
        found = lstat(path)
        if found is None:
            return _digest(None)
        stamp = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if (held := self._digests.get(path)) and held[0] == stamp:
            return held[1]
        is_at_rest = found.st_ctime_ns < time.time_ns() - _CLOCK_TICK_NS
        try:
            digest = _digest(read_disk(path))
        except PrimeError:
            digest = _UNREADABLE
        if is_at_rest:
            self._digests[path] = (stamp, digest)
        return digest


def _digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()


def _unsaved(disk: bytes | None, content: bytes | None) -> str:
    """A digest of the unsaved edits that does not depend on the lines around them."""
    old, new = split_lines(plain_of(disk)), split_lines(plain_of(content))
    edits = [(old[s.old_start : s.old_end], new[s.new_start : s.new_end]) for s in hunks(old, new)]
    return _digest(repr(edits).encode())
