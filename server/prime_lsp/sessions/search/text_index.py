"""The text of every log, in SQLite's full-text index. It is a cache, made again if it is lost.

Everything here blocks, and only one thread may use it at a time.
"""

import json
import logging
import os
import sqlite3
import time
import unicodedata
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple, TypeVar

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.log import LogEntry, SessionInfo
from prime_lsp.sessions import lines
from prime_lsp.sessions.search.passages import PASSAGE_CHARS, best_line, pieces, without_marks
from prime_lsp.sessions.search.terms import TOKENIZER, Term, indexed
from prime_lsp.settings.gil import in_turns
from prime_lsp.settings.paths import Paths

T = TypeVar("T")

# To remove a row is to give its tokens again, and those depend on the Unicode tables.
_VERSION = zlib.crc32(f"1 {unicodedata.unidata_version}".encode()) >> 1
_SCHEMA = f"""
CREATE TABLE logs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, stamp TEXT, read_to INTEGER, checksum INTEGER
);
CREATE TABLE passages (row INTEGER PRIMARY KEY, text TEXT);
CREATE VIRTUAL TABLE tokens USING fts5(
    text, content='', columnsize=0, prefix='1 2', tokenize="{TOKENIZER.replace('"', '""')}"
);
PRAGMA user_version = {_VERSION};
"""
# A passage's row is its log's number, then whether it is talk, then its place in the log.
_LOG_SHIFT, _TALK = 24, 1 << 23
_CHECKED_BYTES = 256
_MOST_HELD = 100
_BATCH_SECONDS = 0.5

logger = logging.getLogger(__name__)


class Matches(NamedTuple):
    sessions: dict[str, bool]
    """Those that have every term. True if all are in what was said, not only in code or output."""
    terms: Sequence[Term]
    rows: list[list[int]]
    """For each term, its passages in order."""


class _Log(NamedTuple):
    number: int
    stamp: str
    read_to: int
    checksum: int
    """Of the bytes just before `read_to`, to notice a log that was replaced."""


class TextIndex:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._file = paths.private / "search-1.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._logs: dict[str, _Log] = {}

    def catch_up(self) -> bool:
        """Index what is new, for a short while. False if more is left."""
        return self._guarded(self._catch_up)

    def search(self, wanted: Sequence[Term]) -> Matches:
        return self._guarded(lambda: self._search(wanted))

    def best_lines(self, found: Matches, sessions: Sequence[str]) -> list[tuple[str | None, str]]:
        """An entry's id and a snippet for each."""

        def best(session_id: str) -> tuple[str | None, str]:
            first, end = _bounds(log.number) if (log := self._logs.get(session_id)) else (0, 0)
            counts: Counter[int] = Counter()
            for rows in found.rows:
                counts.update(rows[bisect_left(rows, first) : bisect_left(rows, end)])
            row = max(counts, key=lambda row: (counts[row], row & _TALK, -row), default=-1)
            return best_line(self._passage(row), found.terms)

        return self._guarded(lambda: list(map(best, sessions)))

    def backlog(self) -> int:
        """About how many bytes of logs are yet to be indexed."""

        def count() -> int:
            logs = self._logs if self._file.exists() and self._database else {}
            read = {session_id: log.stamp for session_id, log in logs.items()}
            return sum(
                _size(new) - _size(read.get(name, "0")) for name, new in self._stamps().items()
            )

        return self._guarded(count)

    def erase(self, session_ids: Collection[str]) -> None:
        """Remove these so that no byte of the file tells of them."""
        fresh = self._file.with_suffix(".new")
        fresh.unlink(missing_ok=True)
        if not self._file.exists():
            self._discard()
            return
        try:
            with self._database as database:
                for session_id in self._logs.keys() & session_ids:
                    self._drop(session_id)
                # Until its segments are merged, FTS5 keeps the tokens of a removed row.
                database.execute("INSERT INTO tokens (tokens) VALUES ('optimize')")
            fresh.touch(0o600)
            database.execute("VACUUM INTO ?", [str(fresh)])
            self._discard()
            fresh.replace(self._file)
        except (sqlite3.Error, OSError):  # As on a full disk.
            self._discard()
            fresh.unlink(missing_ok=True)

    def close(self) -> None:
        """Free what it holds for each log, until it is next used."""
        if self._connection:
            self._connection.close()
        self._connection, self._logs = None, {}

    @property
    def _database(self) -> sqlite3.Connection:
        if self._connection and not self._file.exists():
            self._discard()
        if self._connection is None:
            os.close(os.open(self._file, os.O_CREAT | os.O_RDONLY, 0o600))
            self._connection = database = sqlite3.connect(self._file, check_same_thread=False)
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                database.executescript(f"BEGIN; {_SCHEMA} COMMIT")
            elif version != _VERSION:
                raise sqlite3.DatabaseError("it was made by another version")
            rows = database.execute("SELECT id, number, stamp, read_to, checksum FROM logs")
            self._logs = {session_id: _Log(*rest) for session_id, *rest in rows}
        return self._connection

    def _guarded(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except (sqlite3.Error, OSError) as error:
            logger.warning("Making %s again: %s", self._file, error)
            self._discard()
        try:
            while not self._catch_up():
                pass
            return work()
        except (sqlite3.Error, OSError) as error:
            self._discard()
            raise PrimeError(f"{self._file} cannot be written ({error}); fix that.") from None

    def _discard(self) -> None:
        self.close()
        for suffix in ("-wal", "-shm", ""):
            with suppress(OSError):
                os.unlink(f"{self._file}{suffix}")

    def _catch_up(self) -> bool:
        stamps = self._stamps()
        deadline = time.monotonic() + _BATCH_SECONDS
        with self._database:
            for session_id in self._logs.keys() - stamps.keys():
                self._drop(session_id)
            for session_id, stamp in in_turns(stamps.items()):
                if session_id not in self._logs or self._logs[session_id].stamp != stamp:
                    self._read(session_id, stamp)
                    if time.monotonic() > deadline:
                        return False
        return True

    def _stamps(self) -> dict[str, str]:
        stamps = {}
        folder = os.open(self._paths.sessions, os.O_RDONLY)  # Relative names are quicker.
        try:
            for name in in_turns(os.listdir(folder)):
                if name.endswith(".jsonl") and name.isprintable():
                    try:
                        found = os.stat(name, dir_fd=folder)
                    except OSError:
                        continue
                    stamps[name.removesuffix(".jsonl")] = f"{found.st_size} {found.st_ctime_ns}"
        finally:
            os.close(folder)
        return stamps

    def _read(self, session_id: str, stamp: str) -> None:
        known, path = self._logs.get(session_id), self._paths.log(session_id)
        # A log that cannot be read is tried again when its stamp changes.
        log = _Log(known.number if known else self._new_number(session_id), stamp, 0, 0)
        with suppress(PrimeError), lines.reading(path) as file:
            header, _ = lines.read_header(file, path)
            start, first = file.tell(), [SessionInfo(id="", name=header.name)]
            if known and known.read_to and _checksum(file, known.read_to) == known.checksum:
                start, first = known.read_to, []
            else:
                self._clear(log.number)
            writer = _Writer(self._database, log.number)
            for entry in first:
                writer.add(entry)
            file.seek(start)
            for line in in_turns(file):
                if decoded := lines.decode_entry(line):
                    writer.add(decoded)
                elif not line.endswith(b"\n"):
                    break  # It is still being written.
                start += len(line)
            writer.finish()
            log = log._replace(read_to=start, checksum=_checksum(file, start))
        self._database.execute("REPLACE INTO logs VALUES (?2, ?1, ?3, ?4, ?5)", [session_id, *log])
        self._logs[session_id] = log

    def _new_number(self, session_id: str) -> int:
        added = self._database.execute("INSERT INTO logs (id) VALUES (?)", [session_id])
        return added.lastrowid or 0

    def _drop(self, session_id: str) -> None:
        number = self._logs.pop(session_id).number
        self._clear(number)
        self._database.execute("DELETE FROM logs WHERE number = ?", [number])

    def _clear(self, number: int) -> None:
        query = "SELECT row FROM passages WHERE row >= ? AND row < ?"
        for (row,) in self._database.execute(query, _bounds(number)).fetchall():
            _remove(self._database, row, self._passage(row))

    def _passage(self, row: int) -> str:
        found = self._database.execute("SELECT text FROM passages WHERE row = ?", [row]).fetchone()
        return str(found[0]) if found else ""

    def _search(self, wanted: Sequence[Term]) -> Matches:
        found = Matches({}, wanted, [])
        having = {log.number for log in self._logs.values()} if self._database else set()
        talking = set(having)
        for term in wanted:
            query = "SELECT group_concat(rowid) FROM tokens WHERE tokens MATCH ?"
            (listed,) = self._database.execute(query, [term.expression]).fetchone()
            found.rows.append(rows := sorted(json.loads(f"[{listed or ''}]")))
            halves = {row // _TALK for row in rows}
            having &= {half >> 1 for half in halves}
            talking &= {half >> 1 for half in halves if half & 1}
            if not having:
                break
        for session_id, log in self._logs.items():
            if log.number in having:
                found.sessions[session_id] = log.number in talking
        return found


class _Writer:
    """Adds to one log's passages. Its last ones are taken up again while they have room."""

    def __init__(self, database: sqlite3.Connection, number: int) -> None:
        self._database = database
        self._number = number
        self._open: dict[bool, tuple[int, str]] = {}
        self._full: list[tuple[int, str]] = []

    def add(self, entry: LogEntry) -> None:
        for is_talk, text in pieces(entry):
            row, passage = self._open.get(is_talk) or self._reopen(is_talk)
            if len(passage) >= PASSAGE_CHARS:
                self._full.append((row, passage))
                row, passage = row + 1, ""
            self._open[is_talk] = (row, passage + text)
        if len(self._full) > _MOST_HELD:
            self._write()

    def finish(self) -> None:
        self._full += self._open.values()
        self._write()

    def _write(self) -> None:
        """In order, because FTS5 starts a new segment whenever a row is lower than the last."""
        for row, passage in in_turns(sorted(self._full)):
            _insert(self._database, row, passage)
        self._full.clear()

    def _reopen(self, is_talk: bool) -> tuple[int, str]:
        first = self._number << _LOG_SHIFT | _TALK * is_talk
        query = "SELECT row, text FROM passages WHERE row >= ? AND row < ? ORDER BY row DESC"
        last = self._database.execute(f"{query} LIMIT 1", (first, first + _TALK)).fetchone()
        if last is None:
            return first, ""
        row, passage = last
        if len(passage) >= PASSAGE_CHARS:
            return row + 1, ""
        _remove(self._database, row, passage)
        return row, passage


def _insert(database: sqlite3.Connection, row: int, passage: str) -> None:
    database.execute("INSERT INTO passages VALUES (?, ?)", (row, passage))
    tokens = indexed(without_marks(passage))
    database.execute("INSERT INTO tokens (rowid, text) VALUES (?, ?)", (row, tokens))


def _remove(database: sqlite3.Connection, row: int, passage: str) -> None:
    database.execute("DELETE FROM passages WHERE row = ?", [row])
    tokens = indexed(without_marks(passage))
    database.execute(
        "INSERT INTO tokens (tokens, rowid, text) VALUES ('delete', ?, ?)", (row, tokens)
    )


def _bounds(number: int) -> tuple[int, int]:
    return number << _LOG_SHIFT, (number + 1) << _LOG_SHIFT


def _size(stamp: str) -> int:
    return int(stamp.partition(" ")[0])


def _checksum(file: BinaryIO, end: int) -> int:
    start = max(end - _CHECKED_BYTES, 0)
    return zlib.crc32(os.pread(file.fileno(), end - start, start))
