"""A file's bytes as the lines that are reviewed, and the way back."""

from collections.abc import Iterable

from prime_lsp.text import notebooks
from prime_lsp.text.decoding import BOM, decode, encode
from prime_lsp.text.lines import is_terminated, split_lines, usual_ending

_LARGEST_TEXT_BYTES = 2_000_000


def has_lines(name: str, size: int) -> bool:
    """A notebook's size is mostly that of its outputs."""
    return size <= _LARGEST_TEXT_BYTES or notebooks.is_notebook(name)


def lines_of(name: str, data: bytes | None) -> list[str] | None:
    """None for a binary, or a notebook that cannot be read. No file has no lines."""
    text = decode(data or b"")
    if not (text and notebooks.is_notebook(name)):
        return None if text is None else split_text(text)
    cells = notebooks.cells_of(text)
    return None if cells is None else notebooks.cell_lines(cells)


def split_text(text: str) -> list[str]:
    """A BOM is a line of its own, or a line put above the first would seem to change that one."""
    return [BOM, *split_lines(text[1:])] if text.startswith(BOM) else split_lines(text)


def data_of(name: str, lines: list[str], like: bytes | None, donors: Iterable[bytes] = ()) -> bytes:
    """A notebook takes all but its sources from `like`, or else from `donors`."""
    if notebooks.is_notebook(name):
        others = [decode(donor) or "" for donor in donors]
        text = decode(like) if like else next(iter(others), "")
        return encode(notebooks.with_cells(text or "", notebooks.cells_in(lines), others))
    body = [line for line in lines if line != BOM]
    # What was the last line may no longer be.
    if not all(map(is_terminated, body[:-1])):
        ending = usual_ending("".join(body))
        body[:-1] = [line if is_terminated(line) else line + ending for line in body[:-1]]
    return encode((BOM if len(body) < len(lines) else "") + "".join(body))
