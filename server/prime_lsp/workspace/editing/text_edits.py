"""`edit()` and `write()` as changes to bytes. A model sees plain text; the file keeps its style."""

import difflib
import heapq
import re
from collections import Counter
from pathlib import Path

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.text.decoding import (
    BOM,
    decode,
    encode,
    is_binary_or_utf16,
    is_utf8,
    lines_beyond_ascii,
)
from prime_lsp.text.lines import split_lines, with_ending
from prime_lsp.text.style import plain, restyle

_WORD = re.compile(r"\w+")
_SHOWN_MATCHES = 10
_SHOWN_LINES = 30
_SHOWN_WIDTH = 200
_COMPARED_LINES = 200


def text_of(path: Path, data: bytes | None) -> str:
    """The text as it is stored."""
    if data is None:
        raise PrimeError(f"{path} does not exist{_similar_name(path)}.")
    text = decode(data)
    if text is None or is_binary_or_utf16(data):
        raise PrimeError(f"{path} is binary or UTF-16; use open() for it.")
    return text


def written(path: Path, data: bytes | None, text: str) -> bytes:
    """The file with a new text. Endings and a BOM that the text spells out win over the file's."""
    stored = text_of(path, data or b"")
    if "\r" not in text and not text.startswith(BOM):
        text = restyle(text, stored)
    elif stored.startswith(BOM):
        text = BOM + text.removeprefix(BOM)
    return _in_same_encoding(path, data or b"", text)


def edited(path: Path, data: bytes | None, old: str, new: str, every_match: bool) -> bytes:
    """The file with the one match of `old` replaced, or else every match."""
    stored = text_of(path, data)
    text, old, new = plain(stored), plain(old), with_ending(new, "\n")
    if not old and text:
        raise PrimeError("old_str is empty; give the text to replace, or use write().")
    start = text.find(old)
    if start < 0:
        raise PrimeError(f"old_str is not in {path}. {_nearest(text, old)}")
    if old and not every_match and text.find(old, start + 1) >= 0:
        raise PrimeError(
            f"old_str matches more than once in {path}; add nearby text to single one out, "
            "or pass all=True.\n" + _matches(text, old)
        )
    text = restyle(text.replace(old, new), stored)
    return _in_same_encoding(path, data or b"", text)


def _in_same_encoding(path: Path, data: bytes, text: str) -> bytes:
    """Where the encoding is unknown, only lines that are all ASCII may come, go or change."""
    result = encode(text)
    if not is_utf8(data) and lines_beyond_ascii(result) != lines_beyond_ascii(data):
        raise PrimeError(
            f"{path} is not UTF-8, so only its lines that are all ASCII can be changed this way; "
            "use open() with the file's encoding."
        )
    return result


def _similar_name(path: Path) -> str:
    names = [child.name for child in path.parent.glob("*")]
    close = difflib.get_close_matches(path.name, names, n=1, cutoff=0.7)
    return f"; the nearest name is {close[0]}" if close else ""


def _numbered(lines: list[str], rows: range | list[int]) -> str:
    return "\n".join(f"{row + 1}| {lines[row].rstrip(chr(10))[:_SHOWN_WIDTH]}" for row in rows)


def _matches(text: str, old: str) -> str:
    rows: list[int] = []
    for match in re.finditer(f"(?={re.escape(old)})", text):
        if len(rows) == _SHOWN_MATCHES:
            return _numbered(split_lines(text), rows) + "\n… and more"
        rows.append(text.count("\n", 0, match.start()))
    return _numbered(split_lines(text), rows)


def _likeliest(lines: list[str], sought: str) -> list[int]:
    """At most one row. Comparing is slow, so only the lines that share most words take part."""
    words = set(_WORD.findall(sought))

    def shared(row: int) -> int:
        return len(words.intersection(_WORD.findall(lines[row], 0, _SHOWN_WIDTH)))

    rows = heapq.nlargest(_COMPARED_LINES, range(len(lines)), key=shared)
    by_text = {lines[row].strip()[:_SHOWN_WIDTH]: row for row in reversed(rows)}
    close = difflib.get_close_matches(sought.strip()[:_SHOWN_WIDTH], by_text, n=1)
    return [by_text[text] for text in close]


def _nearest(text: str, old: str) -> str:
    """Show the place where most lines of `old` are, spacing apart, or else the likeliest line."""
    lines = split_lines(text)
    keys = ["".join(line.split()) for line in lines]
    wanted = ["".join(line.split()) for line in split_lines(old)][:_SHOWN_LINES]
    offsets = {key: offset for offset, key in enumerate(wanted) if key}
    votes = Counter(row - offsets[key] for row, key in enumerate(keys) if key in offsets)
    if not votes and offsets:
        longest = max(offsets, key=len)
        sought = split_lines(old)[offsets[longest]]
        holding = [row for row, key in enumerate(keys) if longest in key]
        votes.update(row - offsets[longest] for row in holding[:1] or _likeliest(lines, sought))
    if not votes:
        return "Nothing there is like it; read the file again."
    first = votes.most_common(1)[0][0]
    rows = range(max(first, 0), min(first + len(wanted), len(lines)))
    spacing = keys[rows.start : rows.stop] == wanted
    return (
        "This differs from it only in white space:\n" if spacing else "The nearest text is:\n"
    ) + _numbered(lines, rows)
