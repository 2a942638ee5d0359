"""A cell's output, in bounded memory and on bounded disk."""

import asyncio
import codecs
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from prime_lsp.settings.secrets import Secrets

LARGEST_FILE = 32 * 2**20
_LARGEST_DIRECTORY = 4 * LARGEST_FILE
_STORED = f"the first {LARGEST_FILE // 2**20} MB"
_LEAST_SHOWN = 0.75
_STREAM_INTERVAL = 0.05
_LARGEST_STREAMED = 8_000

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class Output:
    """Keeps the head and the tail, after redaction. Past `limit` characters, all goes to a file."""

    def __init__(self, limit: int, directory: Path, secrets: Secrets) -> None:
        self._limit = limit
        self._secrets = secrets
        self._directory = directory
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = self._tail = self._unsent = self._held = ""
        self._count = self._newlines = 0
        self._file: Path | None = None
        self._stored = 0
        self._listener: Callable[[str], None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_empty(self) -> bool:
        return not (self._count or self._held)

    @property
    def tail(self) -> str:
        return self._tail

    def stream_to(self, listener: Callable[[str], None]) -> None:
        self._listener = listener

    def add(self, data: bytes, final: bool = False) -> None:
        text = self._held + self._decoder.decode(data, final)
        text, self._held = self._secrets.redact_stream(text, final)
        if self._count + len(text) > self._limit:
            self._store(text if self._count > self._limit else self._head + text)
        self._count += len(text)
        self._newlines += text.count("\n")
        self._head += text[: self._limit - len(self._head)]
        self._tail = (self._tail + text)[-self._limit :]
        if self._listener and text:
            self._unsent = (self._unsent + text)[-_LARGEST_STREAMED:]
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(_STREAM_INTERVAL, self._send)

    def finish(self) -> str:
        self.add(b"", final=True)
        if self._timer:
            self._timer.cancel()
            self._send()
        if self._count <= self._limit:
            return plain_output(self._head)
        half = max(1, self._limit // 2)
        head, tail = self._head[:half], self._tail[-half:]
        # Cut between lines, unless that gives up much of what there is room for.
        if (end := head.rfind("\n")) >= half * _LEAST_SHOWN:
            head = head[: end + 1]
        if 0 <= (start := tail.find("\n")) < half * (1 - _LEAST_SHOWN):
            tail = tail[start + 1 :]
        first = head.count("\n") + 1
        last = self._newlines - tail.count("\n") + (self._tail[-len(tail) - 1 :][:1] != "\n")
        total = self._newlines + (not self._tail.endswith("\n"))
        lines = f"Lines {first} to {last}" if last > first else f"Part of line {first}"
        left_out = f"{self._count - len(head) - len(tail):,} of {self._count:,} characters"
        if self._file is None:
            where = "They could not be stored"
        else:
            where = f"!sed -n '{first},{last}p' {shlex.quote(str(self._file))}"
            is_whole = self._stored < LARGEST_FILE
            where = f"To see them: {where}" if is_whole else f"Only {_STORED} are stored: {where}"
        gap = f"[... {lines} of {total} of this output left out ({left_out}). {where} ...]"
        return f"{plain_output(head).removesuffix(chr(10))}\n{gap}\n{plain_output(tail)}"

    def _send(self) -> None:
        text, self._unsent, self._timer = self._unsent, "", None
        if self._listener:
            self._listener(plain_output(text))

    def _store(self, text: str) -> None:
        if self._stored >= LARGEST_FILE:
            return
        try:
            if self._file is None:
                self._directory.mkdir(parents=True, exist_ok=True)
                _prune(self._directory)
                self._file = self._directory / f"{token_hex(4)}.txt"
            with self._file.open("ab") as file:
                self._stored += file.write(text.encode()[: LARGEST_FILE - self._stored])
        except OSError:
            if self._file:
                with suppress(OSError):
                    self._file.unlink()
            self._file, self._stored = None, LARGEST_FILE


def _prune(directory: Path) -> None:
    """Remove the oldest files, to leave room for one more."""
    files = [(file.stat(), file) for file in directory.iterdir()]
    room = _LARGEST_DIRECTORY - LARGEST_FILE
    for found, file in sorted(files, key=lambda pair: -pair[0].st_mtime):
        room -= found.st_size
        if room < 0:
            file.unlink()


def plain_output(text: str) -> str:
    """What a terminal would be left showing: no escape codes, and a progress bar's last state."""
    text = _CONTROL.sub("\ufffd", _ESCAPE.sub("", text))
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
