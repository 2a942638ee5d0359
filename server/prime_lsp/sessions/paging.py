"""Reading the ends of a log, at a cost that does not depend on its length."""

import itertools
import json
import mmap
from collections.abc import Iterator
from pathlib import Path

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.events import Entry
from prime_lsp.protocol.stored.log import Header, LogEntry, MessageEntry
from prime_lsp.protocol.stored.messages import UserMessage, text_of
from prime_lsp.sessions import lines
from prime_lsp.sessions.transcript import headline, shown

_OPENING_LINES = 12


def page(path: Path, before: str | None, limit: int) -> tuple[list[Entry], bool]:
    """Up to `limit` items of the leaf's branch, oldest first, and whether there are older ones."""
    with lines.reading(path) as file:
        lines.read_header(file, path)
        start = file.tell()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            ancestry = _ancestry(data, start, before)
            if before is not None and next(ancestry, None) is None:
                raise PrimeError(f"This session has no entry {before}; attach again.")
            items: list[Entry] = []
            while len(items) <= limit and (entry := next(ancestry, None)):
                ancestry, earlier = itertools.tee(ancestry)
                if item := shown(entry, earlier):
                    items.append(item)
    return items[:limit][::-1], len(items) > limit


def opening(path: Path) -> tuple[Header, str]:
    """The header, and the first line of the first prompt."""
    with path.open("rb") as file:
        header, _ = lines.read_header(file, path)
        for line in itertools.islice(filter(bytes.strip, file), _OPENING_LINES):
            entry = lines.decode_entry(line) if b'"user"' in line else None
            if isinstance(entry, MessageEntry) and isinstance(entry.message, UserMessage):
                return header, headline(text_of(entry.message.content))
    return header, ""


def _ancestry(data: mmap.mmap, start: int, entry_id: str | None) -> Iterator[LogEntry]:
    """That entry or else the leaf, then its parents. Lost ones are bridged as `SessionLog` does."""
    found = _find(data, start, len(data), entry_id)
    while found:
        entry, offset = found
        yield entry
        if entry.parent_id is None:
            return
        found = _find(data, start, offset, entry.parent_id) or _find(
            data, start, _first_child(data, start, offset, entry.parent_id), None
        )


def _find(
    data: mmap.mmap, start: int, end: int, entry_id: str | None
) -> tuple[LogEntry, int] | None:
    """The last entry before `end`, with that id if one is given, and where its line starts."""
    needle = b"{" if entry_id is None else _quoted(entry_id)
    while (hit := data.rfind(needle, start, end)) >= 0:
        end, line = _line_at(data, hit)
        entry = lines.decode_entry(line) or (lines.salvage(line) if entry_id else None)
        if entry and entry_id in (None, entry.id):
            return entry, end
    return None


def _first_child(data: mmap.mmap, start: int, end: int, parent_id: str) -> int:
    """Where its line starts, which is `end` at the latest."""
    while (hit := data.find(_quoted(parent_id), start, end)) >= 0:
        offset, line = _line_at(data, hit)
        entry = lines.decode_entry(line) or lines.salvage(line)
        if entry and entry.parent_id == parent_id:
            return offset
        start = offset + len(line)
    return end


def _line_at(data: mmap.mmap, place: int) -> tuple[int, bytes]:
    start, end = data.rfind(b"\n", 0, place) + 1, data.find(b"\n", place)
    return start, data[start : end if end >= 0 else len(data)]


def _quoted(entry_id: str) -> bytes:
    return json.dumps(entry_id, ensure_ascii=False).encode(errors="replace")
