"""What a cell's picture looks like: half blocks, and under them its path.

They are ordinary text, so they scroll and clip like the rest, in tmux and over SSH too.
"""

from functools import cache

from rich.console import Console

from prime_lsp.frontends.pictures.files import Picture
from prime_lsp.frontends.tui.drawing import ACCENT, MUTED, Line, behind, plain
from prime_lsp.frontends.tui.wording import short_path

_MOST_COLUMNS = 100
_MOST_ROWS = 24
_FEWEST_ROWS = 4


def rows_for(screen_height: int) -> int:
    """A picture leaves room for its cell, its path and the start of the reply."""
    return max(min(screen_height - 11, _MOST_ROWS), _FEWEST_ROWS)


def draw(picture: Picture, rows: int, width: int) -> list[Line]:
    from prime_lsp.frontends.pictures import pixels

    decoded = pixels.decode(picture.data) if pixels.has_colours(_terminal()) else None
    lines = pixels.half_blocks(decoded, min(width - 2, _MOST_COLUMNS), rows) if decoded else []
    stored = picture.stored()
    path = plain(width - 2, short_path(stored) if stored else "Picture", MUTED)
    return behind("  ", lines) + behind("  ", path, ("▣ ", ACCENT))


@cache
def _terminal() -> Console:
    return Console(force_terminal=True)
