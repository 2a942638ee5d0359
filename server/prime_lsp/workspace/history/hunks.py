"""The net difference that some edits make to a text, and finding it in a text edited since."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Literal, NamedTuple

from prime_lsp.protocol.stored.changes import Mark
from prime_lsp.text.diff import Span, hunks
from prime_lsp.text.layout import differ_only_in_layout
from prime_lsp.text.lines import endings, with_ending

Lines = list[str]


@dataclass(frozen=True, slots=True)
class Piece:
    """One hunk: `old` lines that have become `new` ones."""

    old: Lines
    new: Lines
    parts: tuple[str, ...]
    """The parts of steps that it is the sum of, oldest first."""
    author: Hashable
    is_doubted: bool = False
    under: tuple[str, ...] = ()
    """Parts that it wrote over, and whose lines count as `old` ones: the user had edited them."""

    @property
    def id(self) -> str:
        return self.parts[-1]


class Edit(NamedTuple):
    start: int
    end: int
    new: Lines
    part: str


class Seen(NamedTuple):
    """Where a piece is in the present text. An edit across several makes them one."""

    start: int
    end: int
    state: Literal["made", "edited", "absent"]
    old: Lines
    new: Lines
    """As the agent left them. With `old`, they cover the whole of an edit across their edge."""
    placed: list[tuple[int, Piece]]
    """Each with its start in `new`."""

    @property
    def pieces(self) -> list[Piece]:
        return [piece for _, piece in self.placed]


class Folded(NamedTuple):
    hunks: "Hunks"
    dropped: dict[str, Mark]
    """Parts that are in no piece any more: `pending` if they cancel out, or else `undone`."""
    split: list[int]
    """The pieces that share their parts with another, so that they need parts of their own."""


@dataclass(frozen=True, slots=True)
class Hunks:
    lines: Lines
    """The text with every piece made."""
    placed: Sequence[tuple[int, Piece]] = ()
    """In order, each with its start in `lines`."""

    @classmethod
    def between(cls, before: Lines, after: Lines, like: Piece) -> "Hunks":
        return cls(after, list(_cut(before, after, 0, like)))

    @property
    def pieces(self) -> list[Piece]:
        return [piece for _, piece in self.placed]

    def inverse(self) -> "Hunks":
        """Taking its pieces back makes these again."""
        lines: Lines = []
        placed, copied = [], 0
        for start, piece in self.placed:
            lines += self.lines[copied:start]
            placed.append((len(lines), replace(piece, old=piece.new, new=piece.old)))
            lines += piece.old
            copied = start + len(piece.new)
        return Hunks(lines + self.lines[copied:], placed)

    def locate(self, present: Lines) -> list[Seen]:
        if present == self.lines:
            return [_whole(at, at + len(p.new), "made", p) for at, p in self.placed]
        own = self._with_endings_of(present)
        found = own._follow(present)
        # It may have been taken back by other means, such as the editor's own undo.
        back = found if all(each.is_sure for each in found) else own.inverse()._follow(present)
        sightings: list[tuple[_Sighting, Seen]] = []
        for (at, piece), this, other in zip(own.placed, found, back, strict=True):
            seen = own._seen(this, [(at, piece)], present)
            is_doubtful = not this.is_sure and (this.is_intact or seen.state == "edited")
            if (
                is_doubtful
                and other.is_sure
                and not _has_any_of(piece, present[seen.start : seen.end])
            ):
                this = other._replace(low=at, high=at + len(piece.new))
                seen = _whole(this.start, this.end, "absent", piece)
            while sightings and this.overlaps(sightings[-1][0]):
                earlier, held = sightings.pop()
                both = [(earlier.low + i, p) for i, p in held.placed]
                both += [(this.low + i, p) for i, p in seen.placed]
                this = earlier.joined(this)
                seen = own._seen(this, both, present)
            sightings.append((this, seen))
        return [seen for _, seen in sightings]

    def are_as_left(self, located: Iterable[Seen], present: Lines) -> bool:
        """Whether nobody has touched these, or the lines that would show where to put one back."""
        starts = {id(piece): start for start, piece in self.placed}

        def is_as_left(seen: Seen) -> bool:
            at, margin = starts.get(id(seen.pieces[0]), 0), 0 if seen.old else 1
            there = present[max(seen.start - margin, 0) : seen.end + margin]
            return there == self.lines[max(at - margin, 0) : at + len(seen.new) + margin]

        return all(seen.state == "made" and is_as_left(seen) for seen in located)

    def after(
        self, before: Lines, edits: Sequence[Edit], like: Piece, *, is_total: bool = False
    ) -> Folded:
        """With more edits, which were made to `before`. What else differs there is not ours.

        `like` gives their author. `is_total`: they leave no file, so no piece is untouched.
        """
        dropped: dict[str, Mark] = {}
        lines: Lines = []
        placed: list[tuple[int, Piece]] = []
        split: list[int] = []
        copied = 0
        for start, end, sightings, made in _groups(self.locate(before), edits, like, is_total):
            if not made:
                for seen in sightings:
                    lines += before[copied : seen.start]
                    placed += [(len(lines) + at, piece) for at, piece in seen.placed]
                    lines += seen.new
                    copied = seen.end
                continue
            lines += before[copied:start]
            gone = (p for seen in sightings if seen.state == "absent" for p in seen.pieces)
            dropped |= {part: "undone" for piece in gone for part in piece.parts}
            sightings = [seen for seen in sightings if seen.state != "absent"]
            joined = [seen for seen in sightings if _can_join(seen, like)]
            old = spliced(before, [(s.start, s.end, s.old) for s in joined], start, end)
            new = spliced(before, [(e.start, e.end, e.new) for e in made], start, end)
            parts = chain(*(p.parts for s in joined for p in s.pieces), (e.part for e in made))
            under = chain(
                *(p.under for s in sightings for p in s.pieces),
                *(p.parts for s in sightings if not _can_join(s, like) for p in s.pieces),
            )
            piece = replace(like, old=old, new=new, parts=tuple(parts), under=tuple(under))
            is_plain = len(made) == 1 and not joined
            pieces = [(len(lines), piece)] if is_plain else list(_cut(old, new, len(lines), piece))
            if not pieces:
                dropped |= dict.fromkeys(piece.parts, "pending")
            elif len(pieces) > 1:
                split += range(len(placed), len(placed) + len(pieces))
            placed += pieces
            lines += new
            copied = end
        return Folded(Hunks(lines + before[copied:], placed), dropped, split)

    def _seen(self, at: "_Sighting", placed: list[tuple[int, Piece]], present: Lines) -> Seen:
        new = self.lines[at.low : at.high]
        old = spliced(self.lines, [(i, i + len(p.new), p.old) for i, p in placed], at.low, at.high)
        is_made = at.is_intact or (
            differ_only_in_layout(present, at.start, at.end, self.lines, at.low, at.high)
            and not differ_only_in_layout(old, 0, len(old), new, 0, len(new))
        )
        inside = [(start - at.low, piece) for start, piece in placed]
        return Seen(at.start, at.end, "made" if is_made else "edited", old, new, inside)

    def _follow(self, present: Lines) -> list["_Sighting"]:
        drift = _Drift(hunks(self.lines, present))
        return [drift.follow(start, piece.new, present) for start, piece in self.placed]

    def _with_endings_of(self, present: Lines) -> "Hunks":
        """The same, for a file whose line endings have all been changed since."""
        theirs = endings("".join(present)).keys()
        ours = endings("".join(chain(self.lines, *(piece.old for piece in self.pieces)))).keys()
        if len(theirs) != 1 or len(ours) != 1 or theirs == ours:
            return self
        [ending] = theirs

        def converted(lines: Lines) -> Lines:
            return [with_ending(line, ending) for line in lines]

        placed = [
            (at, replace(p, old=converted(p.old), new=converted(p.new))) for at, p in self.placed
        ]
        return Hunks(converted(self.lines), placed)


def spliced(
    lines: Lines, changes: Iterable[tuple[int, int, Lines]], start: int = 0, end: int | None = None
) -> Lines:
    """`lines[start:end]`, with each of these ranges replaced. They are in order."""
    result: Lines = []
    for low, high, new in changes:
        result += lines[start:low]
        result += new
        start = high
    return result + lines[start:end]


def taken_back(present: Lines, chosen: Iterable[Seen]) -> Lines:
    return spliced(present, ((seen.start, seen.end, seen.old) for seen in chosen))


def _whole(start: int, end: int, state: Literal["made", "absent"], piece: Piece) -> Seen:
    return Seen(start, end, state, piece.old, piece.new, [(0, piece)])


def _cut(old: Lines, new: Lines, offset: int, like: Piece) -> Iterator[tuple[int, Piece]]:
    for span in hunks(old, new):
        sides = old[span.old_start : span.old_end], new[span.new_start : span.new_end]
        yield offset + span.new_start, replace(like, old=sides[0], new=sides[1])


def _can_join(seen: Seen, like: Piece) -> bool:
    return seen.state == "made" and all(p.is_doubted == like.is_doubted for p in seen.pieces)


def _is_own(seen: Seen, like: Piece, edits: Sequence[Edit]) -> bool:
    """Whether an edit that touches it takes it in. One that is absent may yet come back."""
    if seen.state == "absent":
        beside = (edit for edit in edits if seen.start == seen.end in (edit.start, edit.end))
        return any(not set(seen.new).isdisjoint(edit.new) for edit in beside)
    return _can_join(seen, like) and seen.pieces[-1].author == like.author


def _has_any_of(piece: Piece, lines: Lines) -> bool:
    """Whether some line with a word in it, which only that piece brought, is among these."""
    own = {line.strip() for line in piece.new} - {line.strip() for line in piece.old}
    return any(line.strip() in own and any(map(str.isalnum, line)) for line in lines)


def _groups(
    sightings: list[Seen], edits: Sequence[Edit], like: Piece, is_total: bool
) -> Iterator[tuple[int, int, list[Seen], list[Edit]]]:
    """Those that overlap, or that touch and have one author, with the lines that they cover."""
    items: list[Seen | Edit] = [*sightings, *edits]
    start = end = 0
    held: list[Seen] = []
    made: list[Edit] = []
    is_open = False
    for item in sorted(items, key=lambda item: (item.start, item.end)):
        is_own = isinstance(item, Edit) or _is_own(item, like, edits)
        touches = item.start == end and is_own and is_open and bool(made or isinstance(item, Edit))
        if not (held or made) or not (item.start < end or touches or is_total):
            if held or made:
                yield start, end, held, made
            start, end, held, made, is_open = item.start, item.start, [], [], False
        if isinstance(item, Edit):
            made.append(item)
        else:
            held.append(item)
        if item.end >= end:
            is_open = is_own or (is_open and item.end == end)
            end = item.end
    if held or made:
        yield start, end, held, made


class _Sighting(NamedTuple):
    start: int
    end: int
    """In the present text."""
    low: int
    high: int
    """In the text that was expected."""
    is_intact: bool
    is_sure: bool
    """Intact, and not merely a gap that has edits beside it."""

    def overlaps(self, earlier: "_Sighting") -> bool:
        return self.start < earlier.end or self.low < earlier.high

    def joined(self, later: "_Sighting") -> "_Sighting":
        start, end = min(self.start, later.start), max(self.end, later.end)
        low, high = min(self.low, later.low), max(self.high, later.high)
        return _Sighting(start, end, low, high, False, False)


class _Drift:
    """The edits that lead from the text we expect to the one that is there."""

    def __init__(self, edits: list[Span]) -> None:
        self._edits = edits = [line for edit in edits for line in _line_by_line(edit)]
        self._ends = [edit.old_end for edit in edits]
        growth = (e.new_end - e.new_start - (e.old_end - e.old_start) for e in edits)
        self._shifts = [0, *accumulate(growth)]

    def follow(self, start: int, block: Lines, lines: Lines) -> _Sighting:
        end = start + len(block)
        first = last = bisect_left(self._ends, start)
        while last < len(self._edits) and self._edits[last].old_start <= end:
            last += 1
        near = self._edits[first:last]
        across = [edit for edit in near if edit.old_start < end and edit.old_end > start]
        # An insertion exactly at a gap counts as after it.
        above = sum(e.old_end == start and (bool(block) or e.old_start < start) for e in near)
        at = start + self._shifts[first + above]
        if not across:
            return _Sighting(at, at + len(block), start, end, True, bool(block) or not near)
        top = across[0].new_start if across[0].old_start <= start else at
        bottom = across[-1].new_end + max(end - across[-1].old_end, 0)
        # Among repeated lines a diff may put an edit beside the block inside it.
        wide = range(min(top, near[0].new_start), max(bottom, near[-1].new_end) - len(block) + 1)
        matches = [row for row in wide if block and _stands_at(block, lines, row)]
        if len(matches) == 1:
            return _Sighting(matches[0], matches[0] + len(block), start, end, True, True)
        low, high = min(start, across[0].old_start), max(end, across[-1].old_end)
        return _Sighting(top, bottom, low, high, False, False)


def _line_by_line(edit: Span) -> list[Span]:
    """Lines that were changed in place are so many edits, so that each concerns one piece."""
    old, new, size = edit.old_start, edit.new_start, edit.old_end - edit.old_start
    if size != edit.new_end - new:
        return [edit]
    return [Span(old + i, old + i + 1, new + i, new + i + 1) for i in range(size)]


def _stands_at(block: Lines, lines: Lines, row: int) -> bool:
    return all(lines[row + offset] == line for offset, line in enumerate(block))
