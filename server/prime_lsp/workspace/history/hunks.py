"""Where the hunks of a past change are in a text that has been edited since, and flipping them."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from copy import copy
from itertools import accumulate
from typing import NamedTuple

from prime_lsp.text.decoding import BOM
from prime_lsp.text.diff import Span, hunks
from prime_lsp.text.lines import endings, is_terminated, split_lines, usual_ending, with_ending


class Place(NamedTuple):
    start: int
    end: int
    applied: bool | None
    """Whether the lines there are the new ones or the old. None when they are neither."""


class Flipped(NamedTuple):
    text: str
    places: list[Place]
    """Where each hunk was before."""
    overlapped: list[int]
    """The chosen hunks that have been edited over, and so were left alone."""


class Patch:
    def __init__(self, before: str, after: str) -> None:
        # A BOM is no part of the first line, or a line put above that one would seem to change it.
        self._bom_changed = before.startswith(BOM) != after.startswith(BOM) and before and after
        self._before, self._after = self._split(before)[1], self._split(after)[1]
        self.spans = hunks(self._before, self._after)
        self._endings = {*endings(before), *endings(after)}

    def lines(self, index: int, applied: bool) -> list[str]:
        span = self.spans[index]
        if applied:
            return self._after[span.new_start : span.new_end]
        return self._before[span.old_start : span.old_end]

    def locate(self, text: str, undone: Collection[int]) -> list[Place]:
        """Find each hunk, given which of them are thought to be undone."""
        if (converted := self._converted_for(text)) is not self:
            return converted.locate(text, undone)
        lines = self._split(text)[1]
        expected = [index not in undone for index in range(len(self.spans))]
        found = self._find(expected, lines)
        if all(sighting.is_sure for sighting in found):
            return [Place(s.start, s.end, state) for s, state in zip(found, expected, strict=True)]
        # The user may have flipped a hunk by other means, such as the editor's own undo.
        flipped = self._find([not state for state in expected], lines)
        places = []
        for state, this, other in zip(expected, found, flipped, strict=True):
            if not this.is_sure and other.is_sure:
                places.append(Place(other.start, other.end, not state))
            else:
                places.append(Place(this.start, this.end, state if this.is_intact else None))
        return places

    def flip(
        self, text: str, undone: Collection[int], chosen: Collection[int], apply: bool
    ) -> Flipped:
        """Apply the chosen hunks or take them back."""
        if (converted := self._converted_for(text)) is not self:
            return converted.flip(text, undone, chosen, apply)
        bom, lines = self._split(text)
        places = self.locate(text, undone)
        ending = usual_ending(text)
        refused = []
        limit = len(lines)
        for index in sorted(chosen, reverse=True):
            place = places[index]
            if place.applied is None or place.end > limit:
                refused.append(index)
            elif place.applied != apply:
                lines[place.start : place.end] = self.lines(index, apply)
                limit = place.start
        # What was the last line may no longer be.
        ended = [line if is_terminated(line) else line + ending for line in lines[:-1]]
        return Flipped(bom + "".join(ended + lines[-1:]), places, refused[::-1])

    def _converted_for(self, text: str) -> "Patch":
        """The same hunks, for a file whose line endings have all been changed since."""
        present = set(endings(text))
        if len(present) != 1 or len(self._endings) != 1 or present == self._endings:
            return self
        converted, [ending] = copy(self), present
        converted._before = [with_ending(line, ending) for line in self._before]
        converted._after = [with_ending(line, ending) for line in self._after]
        converted._endings = present
        return converted

    def _split(self, text: str) -> tuple[str, list[str]]:
        bom = BOM if text.startswith(BOM) and not self._bom_changed else ""
        return bom, split_lines(text[len(bom) :])

    def _find(self, applied: list[bool], lines: list[str]) -> list["_Sighting"]:
        model: list[str] = []
        regions = []
        copied = 0
        for index, span in enumerate(self.spans):
            model += self._before[copied : span.old_start]
            start = len(model)
            model += self.lines(index, applied[index])
            regions.append((start, len(model)))
            copied = span.old_end
        model += self._before[copied:]
        drift = _Drift([] if model == lines else hunks(model, lines))
        return [drift.follow(start, model[start:end], lines) for start, end in regions]


class _Sighting(NamedTuple):
    start: int
    end: int
    is_intact: bool
    is_sure: bool
    """Intact, and not merely a gap that has edits beside it."""


class _Drift:
    """The edits that lead from the text we expect to the one that is there."""

    def __init__(self, edits: list[Span]) -> None:
        self._edits = edits
        self._ends = [edit.old_end for edit in edits]
        growth = (e.new_end - e.new_start - (e.old_end - e.old_start) for e in edits)
        self._shifts = [0, *accumulate(growth)]

    def follow(self, start: int, block: list[str], lines: Sequence[str]) -> _Sighting:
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
            return _Sighting(at, at + len(block), True, bool(block) or not near)
        low = across[0].new_start if across[0].old_start <= start else at
        high = across[-1].new_end + max(end - across[-1].old_end, 0)
        # Among repeated lines a diff may put an edit beside the block inside it.
        wide = range(min(low, near[0].new_start), max(high, near[-1].new_end) - len(block) + 1)
        matches = [row for row in wide if block and _stands_at(block, lines, row)]
        if len(matches) == 1:
            return _Sighting(matches[0], matches[0] + len(block), True, True)
        return _Sighting(low, high, False, False)


def _stands_at(block: list[str], lines: Sequence[str], row: int) -> bool:
    return all(lines[row + offset] == line for offset, line in enumerate(block))
