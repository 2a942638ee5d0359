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
_DIGITS = "[0-9a-fA-F]{2}"
_GUTTER = rf"(?:(?!(?:\\n)?{_OFFSET}[: ])[^\n]){{1,258}}"
_MARKED_GUTTER = rf"(?:((?=[|>]){_GUTTER})|{_END})"
_CHARACTER = r" (?:  [^\n]| (?:\\+.|sp|nl|cr|ht)|[0-7]{3}|nul|del)"
_BEGUN = re.compile(
    r"0|00[0-9a-f]*(?::|:? .*)?|(?> ++(?:[0-9a-f]{1,4}|\\?\S|[a-z]{2,3})(?!\S))* *(?: >.*)?"
)
_GOES_ON = re.compile(r"\s?(?:[ 0].*\n)?")
"""After the last line of a dump. `od -c -tx1` has a line of each format in turn."""
_LONGEST_LINE = 1000


def _swapped(data: str) -> bytes:
    """`hexdump` and `od -x` show words, with the second byte first."""
    return b"".join(bytes.fromhex(word)[::-1] for word in data.split())


def _characters(data: str) -> bytes:
    def byte(cell: str) -> int:
        return int(cell, 8) if len(cell) == 3 and cell.isdigit() else ord(cell[-1:] or " ")

    return bytes(byte(cell.strip()) % 256 for cell in re.findall(_CHARACTER, data))


class _Format(NamedTuple):
    line: re.Pattern[str]
    """Its groups are the data, and the same as text if it has that too."""
    decode: Callable[[str], bytes]
    cell: re.Pattern[str]
    cell_bytes: int = 1


_FORMATS = [
    _Format(
        re.compile(rf"{_OFFSET}:((?: (?:{_DIGITS})+)+)(?:  ++({_GUTTER}))?"),
        bytes.fromhex,
        re.compile(_DIGITS),
    ),
    _Format(
        re.compile(rf"{_START}((?:{_DIGITS}(?!\w) *+)+){_MARKED_GUTTER}"),
        bytes.fromhex,
        re.compile(_DIGITS),
    ),
    _Format(
        re.compile(rf"{_START}((?:{_DIGITS * 2}(?!\w) *+)+){_MARKED_GUTTER}"),
        _swapped,
        re.compile(_DIGITS * 2),
        2,
    ),
    _Format(
        re.compile(rf"(?:{_OFFSET}|{_BREAK}(?: {{7}})?)((?:{_CHARACTER})+){_END}()"),
        _characters,
        re.compile(_CHARACTER),
    ),
]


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

    @property
    def may_go_on(self) -> bool:
        last = self._lines[-1]
        is_near = len(last.string) - last.end() < _LONGEST_LINE
        return is_near and bool(_GOES_ON.fullmatch(last.string, last.end()))

    def begins(self, at: int) -> int:
        """Where the line with this byte begins in the original text."""
        line = self._lines[self._line_at(at)]
        return line.start() - (line[0][0] != "\n")

    def _line_at(self, at: int) -> int:
        return bisect_right(self._starts, at) - 1


def dumps_in(text: str) -> list[Dump]:
    padded = f"\n{text}"
    found = ((form, list(form.line.finditer(padded))) for form in _FORMATS)
    return [Dump(form, lines) for form, lines in found if lines]


def unfinished_line_at(text: str) -> int:
    """The start of the last line if it may become one of a dump, or else the end of the text."""
    start = text.rfind("\n") + 1
    is_dump = len(text) - start < _LONGEST_LINE and _BEGUN.fullmatch(text, start)
    return start if is_dump else len(text)
