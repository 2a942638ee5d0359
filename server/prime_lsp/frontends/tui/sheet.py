"""A scrolling column of blocks with a cursor. Only the blocks in sight are ever drawn."""

from collections.abc import Callable
from dataclasses import dataclass

from prime_lsp.frontends.tui.drawing import ACCENT, Line, Part, behind, row

_Place = tuple[int, int]
"""The index of a block, and a line of it."""


@dataclass(slots=True)
class Block:
    key: str
    draw: Callable[[int], list[Line]]
    version: object = None
    """It is drawn again when this changes."""
    selectable: bool = True


def row_block(key: str, *parts: Part, right: Part = "", selectable: bool = True) -> Block:
    return Block(key, lambda width: [row(width, *parts, right=right)], (parts, right), selectable)


class Sheet:
    def __init__(self, follows: bool = False) -> None:
        self.cursor: str | None = None
        self.following = self._follows = follows
        """It stays at the end as blocks grow."""
        self.width, self.height = 80, 20
        self._blocks: list[Block] = []
        self._index: dict[str, int] = {}
        self._drawn: dict[str, tuple[object, list[Line]]] = {}
        self._anchor = ("", 0)
        self._reveal = False

    @property
    def blocks_above(self) -> int:
        return self._top()[0]

    @property
    def has_more_below(self) -> bool:
        return self._top() < self._last_top()

    def fill(self, blocks: list[Block]) -> None:
        """The cursor stays with its block, or near where that was."""
        was = self._index.get(self.cursor or "", 0)
        self._blocks = blocks
        self._index = {block.key: index for index, block in enumerate(blocks)}
        self._drawn = {key: drawn for key, drawn in self._drawn.items() if key in self._index}
        if self.cursor is not None and self.cursor not in self._index:
            was = min(was, len(blocks) - 1)
            self.select(self._selectable(was, 1) or self._selectable(was, -1))
        elif not self._follows and self._index.get(self.cursor or "", was) != was:
            self.select(self.cursor)

    def select(self, key: str | None) -> None:
        self.cursor, self._reveal = key, key is not None

    def select_edge(self, last: bool) -> None:
        start, step = (len(self._blocks) - 1, -1) if last else (0, 1)
        self.select(self._selectable(start, step))

    def select_in_sight(self, last: bool) -> None:
        keys = [self._blocks[i].key for i, _ in self._places() if self._blocks[i].selectable]
        self.cursor = keys[-1 if last else 0] if keys else self.cursor

    def move(self, step: int) -> None:
        """To the next block, once the rest of this one has been scrolled into sight."""
        self._settle()
        if self.cursor is None:
            self.scroll(step)
            return
        index, places = self._index[self.cursor], self._places()
        edge = (index, len(self._lines(index)) - 1 if step > 0 else 0)
        target = self._selectable(index + step, step)
        if target is None or (edge not in places and any(i == index for i, _ in places)):
            self.scroll(step)
            return
        self.select(target)

    def scroll(self, lines: int) -> None:
        self._settle()
        self._put_top(self._shifted(self._top(), lines))
        in_sight = {self._blocks[index].key for index, _ in self._places()}
        if self.cursor is not None and self.cursor not in in_sight:
            self.select_in_sight(last=lines < 0)

    def page(self, step: int) -> None:
        self.scroll(step * max(self.height - 2, 1))

    def jump(self, to_end: bool) -> None:
        self._put_top(self._last_top() if to_end else (0, 0))
        if self.cursor is not None:
            self.select_edge(last=to_end)

    def hold(self) -> None:
        """Stay here, though a block is about to grow."""
        self._put_top(self._top())
        self.following = False

    def block_at(self, y: int) -> Block | None:
        places = self._places()
        return self._blocks[places[y][0]] if 0 <= y < len(places) else None

    def in_sight(self) -> list[Line]:
        self._settle()
        lines = []
        for index, offset in self._places():
            line = self._lines(index)[offset]
            chosen = line and self._blocks[index].key == self.cursor
            lines += behind(("▌", ACCENT) if chosen else " ", [line])
        return lines

    def _settle(self) -> None:
        """Bring a newly selected block into sight, now that the size is known."""
        reveal, self._reveal = self._reveal, False
        if not reveal or self.cursor not in self._index:
            return
        index, top = self._index[self.cursor], self._top()
        if (index, 0) >= top:
            whole = self._shifted((index + 1, 0), -self.height)
            self._put_top(max(top, min(whole, (index, 0))))
        elif self._selectable(index - 1, -1) is None and index < self.height:
            self._put_top((0, 0))  # The headings above the first row come with it.
        else:
            self._put_top((index, 0))

    def _selectable(self, start: int, step: int) -> str | None:
        indices = range(start, len(self._blocks) if step > 0 else -1, step) if start >= 0 else ()
        return next((self._blocks[i].key for i in indices if self._blocks[i].selectable), None)

    def _lines(self, index: int) -> list[Line]:
        block = self._blocks[index]
        version, drawn = (block.version, self.width), self._drawn.get(block.key)
        if drawn is None or drawn[0] != version:
            drawn = self._drawn[block.key] = (version, block.draw(self.width - 2))
        return drawn[1]

    def _shifted(self, place: _Place, lines: int) -> _Place:
        index, offset = place[0], place[1] + lines
        while offset < 0 < index:
            index -= 1
            offset += len(self._lines(index))
        while index < len(self._blocks) and offset >= len(self._lines(index)):
            offset -= len(self._lines(index))
            index += 1
        return index, max(offset, 0)

    def _last_top(self) -> _Place:
        return self._shifted((len(self._blocks), 0), -self.height)

    def _top(self) -> _Place:
        key, offset = self._anchor
        if self.following or (self._follows and key not in self._index):
            return self._last_top()
        place = (self._index[key], offset) if key in self._index else (0, 0)
        return min(self._shifted(place, 0), self._last_top())

    def _put_top(self, place: _Place) -> None:
        last = self._last_top()
        index, offset = min(place, last)
        self.following = self._follows and place >= last
        if not self._follows and (index, offset) == (0, 0):
            self._anchor = ("", 0)  # The top, whichever block comes to stand there.
        elif index < len(self._blocks):
            self._anchor = (self._blocks[index].key, offset)

    def _places(self) -> list[_Place]:
        (index, offset), places = self._top(), list[_Place]()
        while index < len(self._blocks) and len(places) < self.height:
            end = min(len(self._lines(index)), offset + self.height - len(places))
            places += [(index, line) for line in range(offset, end)]
            index, offset = index + 1, 0
        return places
