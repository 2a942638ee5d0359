"""What a session's row needs from the middle of its log, for an index that has been lost."""

from dataclasses import dataclass, field
from pathlib import Path

from prime_lsp.protocol.public.agents import Totals
from prime_lsp.protocol.stored.log import Archived, Custom, SessionInfo
from prime_lsp.sessions import lines

_HEARTBEAT = "prime.heartbeat"
_WORDS = [
    f'"{word}"'.encode() for word in ("usage", "session_info", Archived.custom_type, _HEARTBEAT)
]


@dataclass
class Marks:
    name: str | None = None
    archived: bool = False
    heartbeats: set[str] = field(default_factory=set)
    usage: Totals = field(default_factory=Totals)


def marks_in(path: Path) -> Marks:
    """It reads the whole log."""
    found = Marks()
    with lines.reading(path) as file:
        for line in (line for line in file if any(word in line for word in _WORDS)):
            match entry := lines.decode_entry(line):
                case SessionInfo():
                    found.name = entry.name
                case Custom(data={"id": str(key), **rest}) if entry.custom_type == _HEARTBEAT:
                    is_set = rest.get("heartbeat")
                    (found.heartbeats.add if is_set else found.heartbeats.discard)(key)
                case Custom() if mark := lines.record_in(entry, Archived):
                    found.archived = mark.archived
                case _ if entry and (used := lines.usage_in(entry)):
                    found.usage = Totals.sum([found.usage, used])
    return found
