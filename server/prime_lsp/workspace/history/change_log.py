"""Each session's change and review records, which only the daemon reads and writes."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync
from pydantic import Field

from prime_lsp.protocol.base import Model
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.changes import Changed, Delta, Mark, Marked, file_of
from prime_lsp.settings.atomic import write_atomically
from prime_lsp.settings.paths import Paths
from prime_lsp.workspace.history.journal import append_line, encode_line, read_lines
from prime_lsp.workspace.history.parts import UNDONE, Parts

FORMAT = 2


class _Header(Model):
    version: int


class _Line(Model):
    """A step of a change, or a review."""

    change: Changed | None = None
    """With only the deltas that are new or altered."""
    dropped: list[str] = Field(default_factory=list)
    """The ids of the change's earlier deltas that no longer count."""
    review: Marked | None = None

    def encode(self) -> bytes:
        return encode_line(self, self.model_fields_set)


class ChangeLog:
    """One session's append-only file, held in memory. Creating this object writes nothing."""

    def __init__(self, paths: Paths, session_id: str) -> None:
        self.changes: dict[str, Changed] = {}
        self.marks: defaultdict[str, list[tuple[str, Marked]]] = defaultdict(list)
        """By delta, each part's id with a review of it, oldest first."""
        self._unwritten: deque[bytes] = deque()
        self._path = paths.change_log(session_id)
        stored = list(read_lines(self._path))
        self._has_header = bool(stored) and self._is_header(stored[0])
        lines = list(_parse(stored))
        if not self._has_header:  # a new session, or one that is still in format 1
            lines = [*_format_1(paths, session_id), *lines]
            self._unwritten += [_Header(version=FORMAT).model_dump_json().encode()]
            self._unwritten += map(_Line.encode, lines)
        self._replay(lines)

    def put(self, change: Changed) -> bool:
        """Record the change as it now is, at the cost of what is new. False if nothing is."""
        held = self.changes.pop(change.id, None)
        if change.deltas:
            self.changes[change.id] = change
        earlier = {delta.id: delta for delta in held.deltas} if held else {}
        new = [delta for delta in change.deltas if earlier.pop(delta.id, None) is not delta]
        is_news = bool(
            new or earlier or (held and (held.head, held.folders) != (change.head, change.folders))
        )
        if is_news:
            folders = dict(change.folders.items() - (held.folders.items() if held else ()))
            step = change.model_copy(update={"deltas": new, "folders": folders})
            self._unwritten.append(_Line(change=step, dropped=list(earlier)).encode())
        return is_news

    def mark(self, review: Marked) -> None:
        line = _Line(review=review)
        self._replay([line])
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

    def _replay(self, lines: Iterable[_Line]) -> None:
        deltas: defaultdict[str, dict[str, Delta]] = defaultdict(dict)
        for line in lines:
            if change := line.change:
                if earlier := self.changes.get(change.id):
                    earlier.folders |= change.folders
                    change.folders = earlier.folders
                self.changes[change.id] = change
                deltas[change.id] |= {delta.id: delta for delta in change.deltas}
                for delta_id in line.dropped:
                    deltas[change.id].pop(delta_id, None)
            if review := line.review:
                for part in review.parts:
                    self.marks[part.partition(".")[0]].append((part, review))
        for change_id, kept in deltas.items():
            update = {"deltas": list(kept.values())}
            self.changes[change_id] = self.changes[change_id].model_copy(update=update)


class ChangeLogs:
    """Opens each log at first use. On a full disk, records wait in memory for `flush`."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._open: dict[str, ChangeLog] = {}
        self._behind: set[ChangeLog] = set()

    def __getitem__(self, session_id: str) -> ChangeLog:
        if session_id not in self._open:
            self._add(session_id, ChangeLog(self._paths, session_id))
        return self._open[session_id]

    async def load(self, *sessions: str) -> None:
        """Read these in a thread, so that their first use does not block the daemon."""
        if new := [session_id for session_id in sessions if session_id not in self._open]:
            logs = await run_sync(lambda: [ChangeLog(self._paths, name) for name in new])
            for session_id, log in zip(new, logs, strict=True):
                self._add(session_id, log)

    def put(self, session_id: str, change: Changed) -> bool:
        is_new = self[session_id].put(change)
        self._write(self[session_id])
        return is_new

    def mark(self, session_id: str, review: Marked) -> None:
        self[session_id].mark(review)
        self._write(self[session_id])

    def flush(self) -> bool:
        """False if there is still no room."""
        self._behind = {log for log in self._behind if not log.flush()}
        return not self._behind

    def _add(self, session_id: str, log: ChangeLog) -> None:
        self._write(self._open.setdefault(session_id, log))

    def _write(self, log: ChangeLog) -> None:
        if not log.flush():
            self._behind.add(log)


def _parse(lines: Iterable[bytes]) -> Iterator[_Line]:
    for line in lines:
        with suppress(ValueError):  # cut short by a crash or a full disk
            yield _Line.model_validate_json(line)


def _format_1(paths: Paths, session_id: str) -> Iterator[_Line]:
    """The records in the session's log, and then those that had not reached it."""
    logged = set()
    for line in read_lines(paths.log(session_id)):
        if b'"prime.change' in line:
            with suppress(ValueError):  # a damaged line
                match json.loads(line):
                    case {"customType": "prime.change", "data": data}:
                        change = Changed.model_validate(data)
                        logged.add(change.id)
                        yield _Line(change=change, dropped=[])
                    case {"customType": "prime.change_marked", "data": data}:
                        yield _Line(review=Marked.model_validate(data))
    unlogged = _parse(read_lines(paths.session_dir(session_id) / "unlogged-changes-v1.jsonl"))
    yield from (step for step in unlogged if step.change and step.change.id not in logged)


@dataclass(eq=False)
class Tracked:
    """A delta with its review so far."""

    session_id: str
    change: Changed
    delta: Delta
    is_ambiguous: bool
    """Whether it may be the work of someone outside the sessions under review."""
    history: list[tuple[str, Marked]]
    renames: Mapping[str, list["Tracked"]]
    """All those under review, by the URI that they moved from."""

    def __post_init__(self) -> None:
        self.is_undone = bool(self.history) and self.history[-1][1].mark in UNDONE
        """Whether its latest review took some of it back."""

    @property
    def uri(self) -> str:
        """Where the renames that came later, and still stand, have taken the file."""
        latest = self.delta
        while self.delta.after and not self.delta.old_uri:
            standing = (r.delta for r in self.renames.get(latest.uri, ()) if not r.is_undone)
            later = [delta for delta in standing if delta.timestamp > latest.timestamp]
            if not later:
                break
            latest = min(later, key=lambda delta: delta.timestamp)
        return latest.uri

    @property
    def path(self) -> Path:
        return file_of(self.uri)

    def marks(self, parts: Parts) -> dict[str, Mark]:
        latest = {part: marked.mark for part, marked in self.history}
        # Once its content is pruned a delta has one part, which earlier reviews did not name.
        unreviewed = self.history[-1][1].mark if parts.obstacle and self.history else "pending"
        return {part: latest.get(part, unreviewed) for part in parts.ids}
