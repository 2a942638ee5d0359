"""Where each entry of a log is, what kind it is and what it follows, and the file that caches this.

A position is an entry's number in the order of the log. The cache holds no text of the session. It
is used only if it is whole, this release wrote it, and the log starts with the very bytes that it
was made from.
"""

import heapq
import json
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Self

from prime_lsp import __version__
from prime_lsp.protocol.public.agents import Totals
from prime_lsp.protocol.stored.log import (
    ANSWER,
    BranchSummary,
    Compaction,
    Custom,
    CustomMessage,
    LogEntry,
    MessageEntry,
    ModelChange,
    Queued,
    Record,
)
from prime_lsp.protocol.stored.messages import AssistantMessage, Message, Reasoning, text_of
from prime_lsp.sessions.lines import record_in, usage_in
from prime_lsp.settings.atomic import write_atomically

Kind = type[LogEntry] | type[Message] | type[Record]
"""The class of an entry or, for a message or a record, of what it holds."""

ROOT = -1

_SIGNATURE = f"prime-lsp {__version__} log index 1\n".encode()
_CHUNK = 1 << 20
_PLAIN = ("size", "checksum", "line_count", "ids", "damaged", "stand_ins", "queued")


@dataclass
class LogIndex:
    size: int = 0
    """How many of the log's bytes it covers. `checksum` and `line_count` are of those."""
    checksum: int = 0
    line_count: int = 0
    ids: list[str] = field(default_factory=list)
    positions: dict[str, int] = field(default_factory=dict)
    offsets: "array[int]" = field(default_factory=lambda: array("q"))
    nodes: "array[int]" = field(default_factory=lambda: array("i"))
    """The positions of the entries that the tree shows."""
    forks: dict[int, int] = field(default_factory=dict)
    """The parent of each entry that does not follow the one before it."""
    repeats: dict[int, int] = field(default_factory=dict)
    """For an entry whose id was already taken, the one that had it."""
    damaged: list[int] = field(default_factory=list)
    stand_ins: dict[str, int] = field(default_factory=dict)
    """For the id of each lost entry, the position of the one that adopts its children."""
    queued: dict[str, int] = field(default_factory=dict)
    """For each message that is not delivered, the position of its `Queued` record."""
    usage: Totals = field(default_factory=Totals)
    """Of every model request, on any branch."""
    _by_kind: dict[str, "array[int]"] = field(default_factory=dict)
    _run_starts: list[int] = field(default_factory=lambda: [0])

    @classmethod
    def load(cls, cache: Path, log: BinaryIO) -> Self | None:
        """None unless the cache holds for this log. It moves the log's file position."""
        try:
            data = cache.read_bytes()
        except OSError:
            return None
        if not data.startswith(_SIGNATURE) or data[-4:] != zlib.crc32(data[:-4]).to_bytes(4):
            return None
        end = data.index(b"\n", len(_SIGNATURE))
        head = json.loads(data[len(_SIGNATURE) : end])
        if _checksum(log, head["size"]) != head["checksum"]:
            return None
        index = cls(**{name: head[name] for name in _PLAIN})
        index.positions = {entry_id: position for position, entry_id in enumerate(index.ids)}
        index.forks, index.repeats = dict(head["forks"]), dict(head["repeats"])
        index.usage = Totals.model_validate(head["usage"])
        index._run_starts += index.forks
        index._by_kind = {kind: array("i") for kind in head["kinds"]}
        start = end + 1
        for column, size in zip(index._columns(), head["columns"], strict=True):
            column.frombytes(data[start : start + size])
            start += size
        return index

    def save(self, cache: Path) -> None:
        columns = [column.tobytes() for column in self._columns()]
        head = {name: getattr(self, name) for name in _PLAIN} | {
            "forks": list(self.forks.items()),
            "repeats": list(self.repeats.items()),
            "usage": self.usage.model_dump(),
            "kinds": list(self._by_kind),
            "columns": list(map(len, columns)),
        }
        data = b"".join([_SIGNATURE, json.dumps(head).encode(), b"\n", *columns])
        write_atomically(cache, data + zlib.crc32(data).to_bytes(4))

    def cover(self, data: bytes) -> None:
        """These are the log's next bytes."""
        self.size += len(data)
        self.checksum = zlib.crc32(data, self.checksum)
        self.line_count += data.count(b"\n")

    def add(self, entry: LogEntry, parent: int, offset: int) -> int:
        """Gives its position."""
        position = len(self.ids)
        if entry.id in self.positions:
            self.repeats[position] = self.positions[entry.id]
        elif self._is_node(entry, parent):
            self.nodes.append(position)
        self.positions[entry.id] = position
        self.ids.append(entry.id)
        self.offsets.append(offset)
        if parent != position - 1:
            self.forks[position] = parent
            self._run_starts.append(position)
        held = entry.message if isinstance(entry, MessageEntry) else entry
        kind = f":{entry.custom_type}" if isinstance(entry, Custom) else type(held).__name__
        self._by_kind.setdefault(kind, array("i")).append(position)

        self.queued.pop(entry.id, None)
        if (message := record_in(entry, Queued)) and message.id not in self.positions:
            self.queued[message.id] = position
        if used := usage_in(entry):
            self.usage = Totals.sum([self.usage, used])
        return position

    def adopter(self, parent_id: str | None) -> int:
        """For a parent lost without trace, the line before its first child stands in."""
        if parent_id is None:
            return ROOT
        if parent_id in self.positions:
            return self.positions[parent_id]
        return self.stand_ins.setdefault(parent_id, len(self.ids) - 1)

    def parent(self, position: int) -> int:
        return self.forks.get(position, position - 1)

    def of_kind(self, kind: Kind) -> "array[int]":
        name = f":{kind.custom_type}" if issubclass(kind, Record) else kind.__name__
        return self._by_kind.get(name) or array("i")

    def upwards(self, position: int, *kinds: Kind) -> Iterator[int]:
        """That position, its parent, and so on. With `kinds`, the others cost nothing."""
        columns = [self.of_kind(kind) for kind in kinds]
        while position != ROOT:
            start = self._run_starts[bisect_right(self._run_starts, position) - 1]
            if kinds:
                runs = (_downwards(column, position, start) for column in columns)
                yield from heapq.merge(*runs, reverse=True)
            else:
                yield from range(position, start - 1, -1)
            position = self.parent(start)

    def _is_node(self, entry: LogEntry, parent: int) -> bool:
        """Whether `transcript.shown` gives anything for it, records aside."""
        match entry:
            case MessageEntry(message=AssistantMessage(content=content)):
                thinks = any(isinstance(block, Reasoning) and block.thinking for block in content)
                return thinks or bool(text_of(content).strip("\n"))
            case CustomMessage():
                return entry.display or entry.custom_type == ANSWER
            case ModelChange():
                return next(self.upwards(parent, AssistantMessage), None) is not None
        return isinstance(entry, MessageEntry | Compaction | BranchSummary)

    def _columns(self) -> list["array[int]"]:
        return [self.offsets, self.nodes, *self._by_kind.values()]


def _downwards(column: "array[int]", highest: int, lowest: int) -> Iterable[int]:
    places = range(bisect_left(column, lowest), bisect_right(column, highest))
    return (column[place] for place in reversed(places))


def _checksum(log: BinaryIO, size: int) -> int | None:
    """Of its first `size` bytes. None if it has fewer."""
    checksum = log.seek(0)
    while size and (chunk := log.read(min(size, _CHUNK))):
        checksum, size = zlib.crc32(chunk, checksum), size - len(chunk)
    return None if size else checksum
