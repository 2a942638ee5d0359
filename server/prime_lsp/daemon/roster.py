"""A row for each session, in SQLite, so that memory and start-up do not grow with their number."""

import json
import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from prime_lsp.protocol.public.agents import AgentInfo, AgentsParams
from prime_lsp.text.decoding import valid_unicode

T = TypeVar("T")
_Statement = tuple[str, Sequence[Sequence[object]]]
"""With the values for each time that it is run."""

# With an exclusive lock it needs no shared-memory file, so it also opens on a full disk.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY;
CREATE TABLE IF NOT EXISTS briefs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, parent TEXT, root TEXT, name TEXT, cwd TEXT,
    last_activity TEXT, archived INTEGER, origin TEXT, can_stop INTEGER, is_live INTEGER,
    rests INTEGER
);
CREATE TABLE IF NOT EXISTS infos (id TEXT PRIMARY KEY, info TEXT);
CREATE INDEX IF NOT EXISTS by_parent ON briefs (parent) WHERE parent IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_root ON briefs (root);
CREATE INDEX IF NOT EXISTS active ON briefs (root) WHERE NOT rests;
CREATE INDEX IF NOT EXISTS recent ON briefs (last_activity, id) WHERE parent IS NULL;
"""
_PUT_BRIEF = """
INSERT INTO briefs VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
ON CONFLICT (id) DO UPDATE SET
(name, cwd, last_activity, archived, origin, can_stop, is_live, rests) =
(?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
"""
_PUT_INFO = "INSERT INTO infos VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET info = ?2"
_INFOS = "SELECT info FROM briefs JOIN infos USING (id)"
_BRIEFS = "SELECT id, parent, root, name, cwd, last_activity, archived FROM briefs"
_LISTED = """
SELECT id, json(info), EXISTS (SELECT 1 FROM briefs AS below WHERE below.parent = briefs.id)
FROM briefs JOIN infos USING (id)
"""
_WANTED = """
(?2 OR NOT archived OR can_stop)
AND instr(CASE WHEN ?3 AND origin != '' THEN origin ELSE cwd END || '/', ?4) = 1
"""
_NEWEST_FIRST = "ORDER BY last_activity DESC, id DESC"
_FIELDS = zlib.crc32(" ".join(AgentInfo.model_fields).encode()) >> 1
"""Rows are sent as they are stored, so they must have the fields of this release."""
_NO_LIMIT = 2**62
_RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


class Brief(NamedTuple):
    """The part of a row that is quick to read for all sessions."""

    session_id: str
    parent_id: str | None
    root_id: str
    name: str
    cwd: str
    last_activity: str
    archived: bool


_brief_of = attrgetter(*Brief._fields)


class Listed(NamedTuple):
    session_id: str
    json: str
    has_children: bool


def parsed(json: str) -> AgentInfo:
    return AgentInfo.model_validate_json(json)


def rests(info: AgentInfo) -> bool:
    """Nothing will happen to it until somebody asks."""
    return info.state == "inactive" and not (info.is_live or info.wake_at or info.status)


class Roster:
    """While its file cannot be written, it goes on in memory. Lists have the oldest row first."""

    def __init__(self, file: Path, refill: Callable[[], None]) -> None:
        """`refill` puts the rows back after the file has turned out to be damaged."""
        self._file = file
        self._refill = refill
        self._retry_at: float | None = None
        """Set while the rows are in memory."""
        try:
            self._database = _open(file)
            self._migrate()
        except (sqlite3.Error, ValueError) as error:
            self._begin_anew(error)

    def get(self, session_id: str) -> AgentInfo | None:
        return next(iter(self._infos("id = ?", session_id)), None)

    def children(self, parent_id: str) -> list[AgentInfo]:
        return self._infos("parent = ? ORDER BY number", parent_id)

    def tree(self, root_id: str) -> list[AgentInfo]:
        return self._infos("root = ? ORDER BY number", root_id)

    def level(self, params: AgentsParams) -> tuple[list[Listed], int]:
        """A listing without its descendants, and how many it leaves out."""
        folder = "" if params.cwd is None else f"{Path(params.cwd).resolve()}/".replace("//", "/")
        given = params.parent_id, params.archived, params.by_origin, folder
        where, order = f"parent = ?1 AND {_WANTED}", "ORDER BY number"
        if params.parent_id is None:
            where, order = f"parent IS NULL AND {_WANTED}", _NEWEST_FIRST
        limit = min(params.limit or _NO_LIMIT, _NO_LIMIT)
        page = self._select(
            Listed._make, f"{_LISTED} WHERE {where} {order} LIMIT ?5", *given, limit
        )
        if len(page) < limit:
            return page, 0
        live = self._select(Listed._make, f"{_LISTED} WHERE {where} AND is_live {order}", *given)
        page = list({row.session_id: row for row in (*page, *live)}.values())
        [count] = self._column(f"SELECT count(*) FROM briefs WHERE {where}", *given)
        return page, count - len(page)

    def briefs(self) -> list[Brief]:
        return self._select(Brief._make, _BRIEFS)

    def recent_roots(self, since: str) -> list[Brief]:
        """The newest first."""
        where = f"parent IS NULL AND last_activity > ? {_NEWEST_FIRST}"
        return self._select(Brief._make, f"{_BRIEFS} WHERE {where}", since)

    def named(self, reference: str) -> list[Brief]:
        """Those that have it as their name, or as the start of their id."""
        where = "name = ?1 OR instr(id, ?1) = 1"
        return self._select(Brief._make, f"{_BRIEFS} WHERE {where}", reference)

    def is_empty(self) -> bool:
        return not self._column("SELECT id FROM briefs LIMIT 1")

    def ids(self) -> list[str]:
        return self._column("SELECT id FROM briefs")

    def members(self, root_id: str) -> list[str]:
        return self._column("SELECT id FROM briefs WHERE root = ? ORDER BY number", root_id)

    def trees(self) -> dict[str, list[str]]:
        """The members of each, with the root first."""
        found: dict[str, list[str]] = {}
        for root_id, member in self._select(tuple, "SELECT root, id FROM briefs"):
            members = found.setdefault(root_id, [root_id])
            members += [member] * (member != root_id)
        return found

    def in_order(self, session_ids: Iterable[str]) -> list[str]:
        query = "SELECT number, id FROM briefs WHERE id = ?"
        rows = {row for one in session_ids for row in self._select(tuple, query, one)}
        return [session_id for _, session_id in sorted(rows)]

    def active_roots(self) -> list[str]:
        """Of the trees in which not everyone `rests`."""
        return self._column("SELECT DISTINCT root FROM briefs WHERE NOT rests")

    def put(self, rows: Sequence[AgentInfo]) -> None:
        self._guarded(partial(self._write, _putting(rows)))

    def remove(self, session_ids: Iterable[str]) -> None:
        ids = [(session_id,) for session_id in session_ids]
        removing = [(f"DELETE FROM {table} WHERE id = ?", ids) for table in ("briefs", "infos")]
        self._guarded(partial(self._write, removing))

    def compact(self) -> None:
        """Leave no trace in the file of the rows that were removed."""
        self.flush()
        try:
            self._database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            logger.warning("The session index was not compacted: %s", error)

    def flush(self) -> None:
        """If the rows are in memory, try the file again."""
        if self._retry_at:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            with suppress(sqlite3.Error):
                self._database.backup(on_disk := _open(self._file))
                self._database.close()
                self._database, self._retry_at = on_disk, None

    def _migrate(self) -> None:
        """Rows that are out of date count as active, so that the index works them out again."""
        query = self._database.execute
        renewing: list[_Statement] = [
            ("UPDATE briefs SET rests = 0", [()]),
            (f"PRAGMA user_version = {_FIELDS}", [()]),
        ]
        if query("SELECT 1 FROM sqlite_master WHERE name = 'agents'").fetchall():  # That of 0.1.
            rows = [parsed(info) for (info,) in query("SELECT info FROM agents ORDER BY rowid")]
            self._write([*_putting(rows), ("DROP TABLE agents", [()]), *renewing])
        elif query("PRAGMA user_version").fetchall() != [(_FIELDS,)]:
            self._write(renewing)

    def _infos(self, where: str, *values: object) -> list[AgentInfo]:
        return self._select(lambda row: parsed(row[0]), f"{_INFOS} WHERE {where}", *values)

    def _column(self, query: str, *values: object) -> list[Any]:
        return self._select(lambda row: row[0], query, *values)

    def _select(self, make: Callable[[Any], T], query: str, *values: object) -> list[T]:
        return self._guarded(lambda: list(map(make, self._database.execute(query, _bound(values)))))

    def _guarded(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except (sqlite3.Error, ValueError) as error:
            self._database.close()
            self._begin_anew(error)
        self._refill()
        return work()

    def _write(self, statements: Sequence[_Statement]) -> None:
        def execute() -> None:
            with self._database:
                for statement, rows in statements:
                    self._database.executemany(statement, map(_bound, rows))

        try:
            execute()
        except sqlite3.OperationalError as error:
            logger.warning("The session index was not saved: %s", error)
            with closing(self._database) as on_disk:
                self._go_to_memory()
                on_disk.backup(self._database)
            execute()
        if self._retry_at and time.monotonic() > self._retry_at:
            self.flush()

    def _go_to_memory(self) -> None:
        self._database, self._retry_at = _open(":memory:"), time.monotonic() + _RETRY_SECONDS

    def _begin_anew(self, error: Exception) -> None:
        logger.warning("Making %s again: %s", self._file, error)
        for suffix in ("", "-wal", "-shm"):
            self._file.with_name(self._file.name + suffix).unlink(missing_ok=True)
        try:
            self._database, self._retry_at = _open(self._file), None
        except sqlite3.Error:
            self._go_to_memory()


def _open(file: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(file)
    database.executescript(_SCHEMA)
    return database


def _putting(rows: Sequence[AgentInfo]) -> list[_Statement]:
    briefs = [(*_brief_of(a), a.origin, a.can_stop, a.is_live, rests(a)) for a in rows]
    infos = [(a.session_id, json.dumps(a.wire(), ensure_ascii=False)) for a in rows]
    return [(_PUT_BRIEF, briefs), (_PUT_INFO, infos)]


def _bound(values: Sequence[object]) -> list[object]:
    return [valid_unicode(value) if isinstance(value, str) else value for value in values]
