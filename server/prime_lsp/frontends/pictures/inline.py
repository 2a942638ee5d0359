"""Drawing a picture among a terminal's scrolling lines, as well as that terminal can.

The terminal is known by its variables, since the answer to a query would arrive on standard
input, among what the user types. It is sent a PNG that we have encoded, never a cell's own bytes.
"""

import base64
import fcntl
import io
import os
import struct
import termios
from typing import TextIO

from PIL import Image
from rich.console import Console
from rich.segment import SegmentLines

from prime_lsp.frontends.pictures import pixels

_MOST_COLUMNS = 100
_USUAL_CELL = (8, 16)
_KITTY_CHUNK = 4096
_ITERM_LARGEST = 1_000_000


def draw(picture: Image.Image, terminal: TextIO) -> bool:
    """False if the terminal cannot show it."""
    size = fcntl.ioctl(terminal, termios.TIOCGWINSZ, bytes(8))
    rows, columns, width, height = struct.unpack("4H", size)
    rows, columns = rows or 24, columns or 80
    room = min(columns - 1, _MOST_COLUMNS), max(rows - 7, 1)
    if protocol := _protocol():
        cell = width // columns or _USUAL_CELL[0], height // rows or _USUAL_CELL[1]
        fitted = picture.copy()
        fitted.thumbnail((max(room[0], 1) * cell[0], room[1] * cell[1]))
        print(_kitty(fitted) if protocol == "kitty" else _iterm(fitted), file=terminal, flush=True)
        return True
    console = Console(file=terminal, width=columns)
    if not pixels.has_colours(console):
        return False
    console.print(SegmentLines(pixels.half_blocks(picture, *room), new_lines=True), end="")
    return True


def _protocol() -> str | None:
    """A multiplexer or an editor inherits the variables of a terminal, but not its graphics."""
    term = os.environ.get("TERM", "")
    nested = ("TMUX", "STY", "ZELLIJ", "NVIM", "VIM_TERMINAL", "INSIDE_EMACS")
    if term.startswith(("tmux", "screen")) or any(map(os.environ.get, nested)):
        return None
    if term in ("xterm-kitty", "xterm-ghostty"):
        return "kitty"
    # LC_TERMINAL is the one that SSH passes on.
    program = os.environ.get("TERM_PROGRAM") or os.environ.get("LC_TERMINAL", "")
    known = {"ghostty": "kitty", "iTerm.app": "iterm", "iTerm2": "iterm", "WezTerm": "iterm"}
    return known.get(program)


def _kitty(picture: Image.Image) -> str:
    """`q=2` stops the terminal from answering."""
    data, sequences = _png(picture), []
    for start in range(0, len(data), _KITTY_CHUNK):
        end = start + _KITTY_CHUNK
        keys = "a=T,f=100," * (start == 0) + f"q=2,m={int(end < len(data))}"
        sequences.append(f"\x1b_G{keys};{data[start:end]}\x1b\\")
    return "".join(sequences)


def _iterm(picture: Image.Image) -> str:
    while len(data := _png(picture)) > _ITERM_LARGEST:
        picture = picture.reduce(2)
    return f"\x1b]1337;File=inline=1:{data}\a"


def _png(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "PNG", icc_profile=None)
    return base64.b64encode(file.getvalue()).decode()
