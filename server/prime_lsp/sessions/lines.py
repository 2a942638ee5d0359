"""One line of a log, to and from its entry."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import TypeAdapter, ValidationError

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import Totals
from prime_lsp.protocol.stored.log import (
    LOG_VERSION,
    AnyEntry,
    Custom,
    Header,
    LogEntry,
    MessageEntry,
    Record,
    Spent,
)
from prime_lsp.protocol.stored.messages import AssistantMessage

R = TypeVar("R", bound=Record)

ENTRY: TypeAdapter[LogEntry] = TypeAdapter(AnyEntry, config={"defer_build": True})
_LINKS = re.compile(rb'"id": ?"([\w-]+)", ?"parentId": ?(?:null|"([\w-]+)")')
_LONGEST_HEADER = 1 << 20


def encode(line: Header | LogEntry) -> bytes:
    fields = line.model_dump(mode="json", exclude_none=True)
    if isinstance(line, LogEntry):
        fields = {"type": line.type, "id": line.id, "parentId": line.parent_id} | fields
    return encode_fields(fields)


def encode_fields(fields: dict[str, Any]) -> bytes:
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    # Other programs' line splitting cuts at these, and a lone surrogate has no UTF-8 form.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode(errors="replace") + b"\n"


def decode_entry(line: bytes) -> LogEntry | None:
    """None for a damaged line."""
    try:
        return ENTRY.validate_json(line)
    except ValidationError:
        return None


def record_in(entry: LogEntry, kind: type[R]) -> R | None:
    """The record that the entry holds, if it is of that kind and whole."""
    if isinstance(entry, Custom) and entry.custom_type == kind.custom_type:
        try:
            return kind.model_validate(entry.data)
        except ValidationError:
            return None
    return None


def usage_in(entry: LogEntry) -> Totals | None:
    """Of the model request that the entry records, if it used any tokens."""
    held = entry.message if isinstance(entry, MessageEntry) else None
    request = held if isinstance(held, AssistantMessage) else record_in(entry, Spent)
    return used if request and (used := Totals.of(request.usage)).tokens else None


def salvage(line: bytes) -> LogEntry | None:
    """The place in the tree of a damaged line, if that much of it can still be read."""
    if links := _LINKS.search(line):
        return LogEntry(
            type="damaged", id=links[1].decode(), parent_id=links[2] and links[2].decode()
        )
    return None


def damage_report(numbers: list[int], path: Path) -> str:
    listed = ", ".join(map(str, numbers[:10])) + ", …" * (len(numbers) > 10)
    what = f"Line {listed} of {path} is" if len(numbers) == 1 else f"Lines {listed} of {path} are"
    return f"{what} damaged and left out; every other entry is whole."


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise PrimeError(f"{path} cannot be read ({error.strerror}); restore it.") from None


def read_header(file: BinaryIO, path: Path, oldest: int = 2) -> tuple[Header, int]:
    """The header and its line number. It leaves `file` at the line after."""
    number, text = 0, ""
    try:
        while not text and (line := file.readline(_LONGEST_HEADER)):
            number, text = number + 1, line.decode("utf-8-sig").strip()
        fields = {"type": None, "version": 1} | json.loads(text)
        version = fields["version"]
        # A newer header may have another shape, so its version is judged first.
        if fields["type"] == "session" and version > LOG_VERSION:
            raise PrimeError(
                f"{path} is a version {version} log, and this prime-lsp reads up to version "
                f"{LOG_VERSION}; upgrade prime-lsp to open it."
            )
        odd = [key for key in ("name", "timestamp") if not isinstance(fields.get(key), str)]
        header = Header.model_validate({key: fields[key] for key in fields if key not in odd})
    except (ValueError, TypeError, RecursionError):
        raise PrimeError(f"{path} does not start as a session log does; choose another.") from None
    if header.version < oldest:
        raise PrimeError(f"{path} is a version {version} log; use `prime-lsp import` on it.")
    return header, number
