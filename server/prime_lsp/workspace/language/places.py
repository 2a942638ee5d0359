"""Turns the way a model names a position into the way LSP does."""

import re

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.buffers import Place
from prime_lsp.protocol.public.editor import Position
from prime_lsp.text.positions import width

_DEFINES = re.compile(
    r"\b(?:def|class|fn|func|function|const|let|var|type|struct|enum|trait|interface)\s+$"
)
_COMMENT = re.compile(r"(?:^|\s)(?:#\s|//|/\*|--\s)|^\s*\*\s")


def locate(lines: list[str], place: Place) -> Position:
    if place.line is not None and place.line > len(lines):
        raise PrimeError(f"There is no line {place.line}; the file has {len(lines)}.")
    if place.line is not None and (place.column or not place.symbol):
        row = place.line - 1
        indent = len(lines[row]) - len(lines[row].lstrip())
        index = place.column - 1 if place.column else indent
    else:
        row, index = _find(lines, place.symbol or "", place.line)
    return Position(line=row, character=width(lines[row][:index], "utf-16"))


def _find(lines: list[str], symbol: str, line: int | None) -> tuple[int, int]:
    """Each part of a name such as `Cart.total` is looked for after the part before it."""
    rows = range(len(lines)) if line is None else range(line - 1, line)
    spot = (-1, 0)
    for part in symbol.split("."):
        word = re.compile(rf"(?<![\w$]){re.escape(part)}(?![\w$])")
        spots = [(row, m.start()) for row in rows for m in word.finditer(lines[row])]
        spots = [found for found in spots if found > spot]
        if not spots:
            where = "in the file" if line is None else f"on line {line}: {lines[line - 1].strip()}"
            raise PrimeError(f"{symbol!r} is not {where}"[:300])
        code = [(row, at) for row, at in spots if not _COMMENT.search(lines[row][:at])]
        defined = [(row, at) for row, at in code if _DEFINES.search(lines[row][:at])]
        if len(defined) > 1 and part == symbol and line is None:
            numbers = ", ".join(str(row + 1) for row, _ in defined[:20])
            raise PrimeError(f"{symbol!r} is defined on lines {numbers}; choose one with line=.")
        spot = (defined or code or spots)[0]
    return spot
