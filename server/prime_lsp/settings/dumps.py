"""The bytes that a text shows as a dump, such as that of `xxd .env`, `hexdump -C` or `od -c`."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

_OFFSET = "00[0-9a-f]{4,14}+"
_BREAK = r"(?:\n|\\n)"
"""The lines may be in a `repr`."""
_START = rf"(?:{_OFFSET}|{_BREAK}) ++"
_END = r"""(?=\\n|['"\r\n]|\Z)"""
_GUTTER = rf"(?:(?!(?:\\n)?{_OFFSET}[: ])[^\n]){{1,258}}"
_DIGITS = "[0-9a-fA-F]{2}"
_CHARACTER = r" (?:  [^\n]| (?:\\+.|sp|nl|cr|ht)|[0-7]{3}|nul|del)"
_SHORTEST_FULL_LINE = 8
"""In bytes."""
_LONGEST_LINE = 1000


class _Format(NamedTuple):
    line: re.Pattern[str]
    """Its groups are the data, and the same as text if it has that too."""
    cell: re.Pattern[str]
    decode: Callable[[str], bytes]
    cell_bytes: int = 1


def _numbers(cell: str, base: int, size: int) -> _Format:
    """In a word, as `hexdump` and `od` show them, the second byte comes first."""

    def decode(data: str) -> bytes:
        words = (int(word, base) % 256**size for word in data.split())
        return b"".join(word.to_bytes(size, "little") for word in words)

    line = rf"{_START}((?:{cell}(?!\w) *+)+)(?:((?=[|>]){_GUTTER})|{_END}|(?P<other>))"
    return _Format(re.compile(line), re.compile(cell), decode, size)


def _characters(data: str) -> bytes:
    def byte(cell: str) -> int:
        return int(cell, 8) if len(cell) == 3 and cell.isdigit() else ord(cell[-1:] or " ")

    return bytes(byte(cell.strip()) % 256 for cell in re.findall(_CHARACTER, data))


_XXD = rf"{_OFFSET}:((?: (?:{_DIGITS})+)+)(?:  ++({_GUTTER}))?"
# `od -bc` has a line of characters after each line of octal bytes.
_NOT_OCTAL = rf"(?!(?: [0-7]{{3}})+{_END})"
_CHARACTERS = rf"(?:{_OFFSET}|{_BREAK}(?: {{7}})?){_NOT_OCTAL}((?:{_CHARACTER})+){_END}()"
_FORMATS = [
    _Format(re.compile(_XXD), re.compile(_DIGITS), bytes.fromhex),
    _Format(re.compile(_CHARACTERS), re.compile(_CHARACTER), _characters),
    _numbers(_DIGITS, 16, 1),
    _numbers(_DIGITS * 2, 16, 2),
    _numbers("[0-7]{3}", 8, 1),
    _numbers("[0-7]{6}", 8, 2),
]
_ANY = re.compile(rf"{_OFFSET}[: ]|{_BREAK} ++(?:[0-9a-f]{{2,6}} ++[0-9a-f]{{2}}|\\*\S\S? {{2}})")
"""One search, which spares most texts the others."""


class Dump:
    """All the lines of one format in a text."""

    def __init__(self, form: _Format, lines: list[re.Match[str]]) -> None:
        self._form = form
        self._lines = lines
        decoded = [form.decode(line[1]) for line in lines]
        self._starts = list(accumulate(map(len, decoded), initial=0))
        self.text = b"".join(decoded).decode("latin-1")

    def shown(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The parts of the original text that show this part of `text`."""
        size = self._form.cell_bytes
        for number in range(self._line_at(start), self._line_at(end - 1) + 1):
            line, first = self._lines[number], self._starts[number]
            cells = list(self._form.cell.finditer(line.string, *line.span(1)))
            own = cells[max(start - first, 0) // size : (end - first + size - 1) // size]
            yield own[0].start() - 1, own[-1].end() - 1
            if line[2]:
                yield line.start(2) - 1, line.end(2) - 1

    def line_start(self, at: int) -> int:
        """Where the line with this byte begins in the original text."""
        line = self._lines[self._line_at(at)]
        return line.start() - (line[0][0] != "\n")

    def _line_at(self, at: int) -> int:
        return bisect_right(self._starts, at) - 1


def dumps_in(text: str) -> list[Dump]:
    if not _ANY.search(padded := f"\n{text}"):
        return []
    # A line that goes on with other text still matches, or each number in it would be tried again.
    return [
        Dump(form, lines)
        for form in _FORMATS
        if (lines := [line for line in form.line.finditer(padded) if line.lastgroup != "other"])
    ]


def cut_dump_at(text: str) -> int | None:
    """If a pipe has cut the text within a dump, where its last lines begin.

    Two whole lines are among them, since a dump can have two formats in turn.
    """
    *whole, rest = text[-3 * _LONGEST_LINE :].rsplit("\n", 3)
    if not (whole and rest.startswith(("0", " "))):
        return None
    last = "\n".join(whole[-2:]) if whole[-1] == "*" else whole[-1]  # It stands for repeated lines.
    if all(len(dump.text) < _SHORTEST_FULL_LINE for dump in dumps_in(last)):
        return None
    return len(text) - len("\n".join([*whole[-2:], rest]))
