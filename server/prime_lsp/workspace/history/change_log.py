"""Each session's change and review records, which only the daemon reads and writes."""

import json
import time
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from anyio.to_thread import run_sync
from pydantic import Field

from prime_lsp.protocol.base import Model
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.changes import Changed, Delta, Expired, Marked, Moved, Netted
from prime_lsp.settings.atomic import write_atomically
from prime_lsp.settings.paths import Paths
from prime_lsp.workspace.history.journal import append_line, encode_line, read_lines
from prime_lsp.workspace.history.steps import step_of
from prime_lsp.workspace.pacing import slices

FORMAT = 2


class _Header(Model):
    version: int


class Line(Model):
    """One record. It has one of these, apart from `dropped`."""

    change: Changed | None = None
    """With only the deltas that are new or altered."""
    dropped: list[str] = Field(default_factory=list)
    """The ids of the change's earlier deltas that no longer count."""
    review: Marked | None = None
    netted: Netted | None = None
    moved: Moved | None = None
    expired: Expired | None = None
    commits: list[str] = Field(default_factory=list)
    """Those that the agent has made in git."""

    def encode(self) -> bytes:
        return encode_line(self, self.model_fields_set)


class ChangeLog:
    """One session's append-only file, held in memory. Creating this object writes nothing."""

    def __init__(self, paths: Paths, session_id: str) -> None:
        self.changes: dict[str, Changed] = {}
        """Without their deltas. The one that grew last is last."""
        self._deltas: dict[str, dict[str, Delta]] = {}
        self.others: list[Line] = []
        """The records that are not of changes, oldest first."""
        self._expired_until = ""
        self._unwritten: deque[bytes] = deque()
        self._path = paths.change_log(session_id)
        self.used_at = time.time()
        stored = read_lines(self._path)
        first = next(stored, b"")
        self._has_header = self._is_header(first)
        if self._has_header:
            for line in _parse(stored):
                self._apply(line)
        else:  # a new session, or one that is still in format 1
            self._unwritten.append(_Header(version=FORMAT).model_dump_json().encode())
            for line in (*_format_1(paths, session_id), *_parse((first, *stored))):
                self.add(line)

    def deltas(self, changes: Iterable[Changed] | None = None) -> list[Delta]:
        """Of these changes, or of all."""
        found: list[Delta] = []
        for change in self.changes.values() if changes is None else changes:
            found += self._deltas[change.id].values()
        return found

    def has(self, delta_id: str) -> bool:
        return any(delta_id in deltas for deltas in self._deltas.values())

    def lines(self) -> Iterator[Line]:
        """Records that come to the same as all of its own."""
        if self._expired_until:
            yield Line(expired=Expired(until=self._expired_until, deltas=[]))
        for change in self.changes.values():
            yield from _in_lines(change, self.deltas([change]), [])
        yield from self.others

    def put(self, change: Changed, dropped: Iterable[str]) -> list[Line]:
        """Record what is new of a change, which has only the deltas that are new or altered."""
        held = self.changes.get(change.id)
        gone = [delta_id for delta_id in dropped if held and delta_id in self._deltas[held.id]]
        is_altered = held and (held.head, held.folders) != (change.head, change.folders)
        if not (change.deltas or gone or is_altered):
            return []
        folders = dict(change.folders.items() - (held.folders.items() if held else ()))
        lines = _in_lines(replace(change, folders=folders), change.deltas, gone)
        for line in lines:
            self.add(line)
        return lines

    def add(self, line: Line) -> None:
        self._apply(line)
        self._unwritten.append(line.encode())

    def flush(self) -> bool:
        """False if the disk will not take it all."""
        with suppress(OSError):
            if not self._has_header:  # All or nothing, so that a migration cannot stop halfway.
                write_atomically(self._path, b"".join(self._unwritten))
                self._has_header = True
                self._unwritten.clear()
            while self._unwritten:
                append_line(self._path, self._unwritten[0])
                self._unwritten.popleft()
        return not self._unwritten

    def _is_header(self, line: bytes) -> bool:
        try:
            version = _Header.model_validate_json(line).version
        except ValueError:
            return False
        if version > FORMAT:
            raise PrimeError(
                f"{self._path} holds changes in format {version}, and this prime-lsp reads "
                f"up to format {FORMAT}; upgrade prime-lsp."
            )
        return True

    def _apply(self, line: Line) -> None:
        if line.change:
            self._grow(line.change, line.dropped)
        elif line.expired:
            self._expire(line.expired)
        else:
            self.others.append(line)

    def _grow(self, change: Changed, dropped: Iterable[str]) -> None:
        folders = self.changes.pop(change.id, change).folders | change.folders
        self.changes[change.id] = replace(change, deltas=(), folders=folders)
        deltas = self._deltas.setdefault(change.id, {})
        deltas.update((delta.id, delta) for delta in change.deltas)
        for delta_id in dropped:
            deltas.pop(delta_id, None)

    def _expire(self, expired: Expired) -> None:
        self._expired_until, gone = max(self._expired_until, expired.until), set(expired.deltas)
        for change_id, deltas in list(self._deltas.items()):
            for delta_id in deltas.keys() & gone:
                del deltas[delta_id]
            if not deltas and self.changes[change_id].timestamp <= expired.until:
                del self.changes[change_id], self._deltas[change_id]
        self.others = list(filter(None, (_without(gone, line) for line in self.others)))
        if expired.sums:
            self._grow(expired.sums, ())


class ChangeLogs:
    """Opens each log at first use. On a full disk, records wait in memory for `flush`."""

    def __init__(self, paths: Paths) -> None:
        self.on_line: list[Callable[[str, Line], None]] = []
        """Each is given the session too."""
        self.flush_versions: Callable[[], bool] = lambda: True
        """No record is written before the versions that it names, which a crash could lose."""
        self._paths = paths
        self._open: dict[str, ChangeLog] = {}
        self._behind: set[ChangeLog] = set()

    def __getitem__(self, session_id: str) -> ChangeLog:
        if session_id not in self._open:
            self._add(session_id, ChangeLog(self._paths, session_id))
        return self._open[session_id]

    async def load(self, *sessions: str) -> None:
        """Read these in a thread, so that their first use does not block the daemon."""
        for log in filter(None, map(self._open.get, sessions)):
            log.used_at = time.time()
        if new := [session_id for session_id in sessions if session_id not in self._open]:
            logs = await run_sync(lambda: [ChangeLog(self._paths, name) for name in new])
            for session_id, log in zip(new, logs, strict=True):
                self._add(session_id, log)

    def put(self, session_id: str, change: Changed, dropped: Iterable[str]) -> bool:
        """False if nothing is new."""
        lines = self[session_id].put(change, dropped)
        for line in lines:
            self._written(session_id, line)
        return bool(lines)

    def add(self, session_id: str, line: Line) -> None:
        self[session_id].add(line)
        self._written(session_id, line)

    def flush(self) -> bool:
        """False if there is still no room."""
        self._behind = {log for log in self._behind if not self._flush(log)}
        return not self._behind

    def last_changed(self, uris: Container[str], but_by: Container[str]) -> dict[str, str]:
        """When the other sessions whose logs are open last changed each of these files."""
        logs = (log for session_id, log in self._open.items() if session_id not in but_by)
        deltas = (d for log in logs for d in log.deltas())
        return dict(sorted((d.uri, d.timestamp) for d in deltas if d.uri in uris))

    def hold_any_before(self, moment: str, sessions: Iterable[str]) -> bool:
        """Whether the oldest change of one of these is in memory and that old."""
        logs = filter(None, map(self._open.get, sessions))
        oldest = (next(iter(log.changes.values())) for log in logs if log.changes)
        return any(change.timestamp < moment for change in oldest)

    def close_unused(self, since: float) -> set[str]:
        """Let go of those that are all on disk and were last loaded earlier. Gives their ids."""
        logs = (item for item in self._open.items() if item[1] not in self._behind)
        unused = {session_id for session_id, log in logs if log.used_at < since}
        for session_id in unused:
            del self._open[session_id]
        return unused

    def forget(self, session_id: str) -> None:
        """Its file is being removed."""
        if log := self._open.pop(session_id, None):
            self._behind.discard(log)

    def _add(self, session_id: str, log: ChangeLog) -> None:
        self._write(self._open.setdefault(session_id, log))

    def _written(self, session_id: str, line: Line) -> None:
        self._write(self[session_id])
        for listener in self.on_line:
            listener(session_id, line)

    def _write(self, log: ChangeLog) -> None:
        if not self._flush(log):
            self._behind.add(log)

    def _flush(self, log: ChangeLog) -> bool:
        return self.flush_versions() and log.flush()


def _in_lines(change: Changed, deltas: Sequence[Delta], dropped: list[str]) -> list[Line]:
    """Short ones, since parsing a line keeps the GIL. Only the last drops anything."""
    lines: list[Line] = []
    for some in list(slices(deltas)) or [[]]:
        part = replace(change, deltas=tuple(some), folders={} if lines else change.folders)
        lines.append(Line(change=part, dropped=[]))
    lines[-1].dropped = dropped
    return lines


def _without(deltas: Container[str], line: Line) -> Line | None:
    """What the record says of other deltas than these."""
    if review := line.review:
        parts = [part for part in review.parts if step_of(part) not in deltas]
        if parts != review.parts:
            return Line(review=review.model_copy(update={"parts": parts})) if parts else None
    return None if line.netted and line.netted.delta.id in deltas else line


def _parse(lines: Iterable[bytes]) -> Iterator[Line]:
    for line in lines:
        with suppress(ValueError):  # cut short by a crash or a full disk
            yield Line.model_validate_json(line)


def _format_1(paths: Paths, session_id: str) -> Iterator[Line]:
    """The records in the session's log, and then those that had not reached it."""
    logged = set()
    for line in read_lines(paths.log(session_id)):
        if b'"prime.change' in line:
            with suppress(ValueError):  # a damaged line
                match json.loads(line):
                    case {"customType": "prime.change", "data": data}:
                        found = Line(change=data, dropped=[])
                        logged.add(found.change and found.change.id)
                        yield found
                    case {"customType": "prime.change_marked", "data": data}:
                        yield Line(review=Marked.model_validate(data))
    unlogged = _parse(read_lines(paths.session_dir(session_id) / "unlogged-changes-v1.jsonl"))
    yield from (step for step in unlogged if step.change and step.change.id not in logged)
