"""Choosing which parts of which changes a review or a rewind acts on, and in what order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, get_args
from urllib.parse import unquote

from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.changes import ReviewParams
from prime_lsp.protocol.stored.changes import Mark, Version
from prime_lsp.workspace.history.change_log import Tracked
from prime_lsp.workspace.history.parts import UNDONE, Parts, parts_of
from prime_lsp.workspace.history.store import Store

Action = Literal["keep", "undo", "redo"]

FOLDED_NAME = "(ignored files)"
"""The name, in the workspace, of the row that stands for several files which git ignores."""

# The marks that an action is for, and those that it takes too when something is named.
_TAKES: dict[Action, tuple[Mark, Sequence[Mark]]] = {
    "keep": ("pending", ()),
    "undo": ("pending", ("kept",)),
    "redo": ("undone", ("rewound",)),
}
_LEAVES: dict[Action, Mark] = {"keep": "kept", "undo": "undone", "redo": "pending"}


@dataclass
class Flip:
    """Some parts of one delta, to be undone or made again."""

    item: Tracked
    parts: Parts
    chosen: dict[str, Mark]
    """Each part with the mark that it is to have. They all go one way."""
    is_bulk: bool = False
    """The user has not named its file."""
    refused: dict[str, str] = field(default_factory=dict)
    """Filled in with the reason for each part that is left alone."""
    lines: dict[str, int] = field(default_factory=dict)
    """Filled in with where each chosen hunk was found, from 1."""

    @property
    def apply(self) -> bool:
        return next(iter(self.chosen.values())) not in UNDONE

    @property
    def done(self) -> set[str]:
        return self.chosen.keys() - self.refused.keys()

    @property
    def versions(self) -> tuple[Version | None, Version | None]:
        """What the file should be now, and what it is to become."""
        delta = self.item.delta
        return (delta.before, delta.after) if self.apply else (delta.after, delta.before)

    def continues(self, earlier: "Flip") -> bool:
        """Whether the version between the two is one whose bytes may never have been saved."""
        between = earlier.versions[1]
        is_whole = all(
            f.parts.whole in f.chosen and not f.item.delta.old_uri for f in (self, earlier)
        )
        return bool(is_whole and between and between.mtime_ns and between == self.versions[0])

    @property
    def is_edit(self) -> bool:
        return all(self.versions) and self.parts.patch is not None and self.parts.mode is None


@dataclass
class Plan:
    flips: list[Flip] = field(default_factory=list)
    ambiguous: list[Tracked] = field(default_factory=list)
    """Left out for that reason."""
    timestamp: str = field(default_factory=timestamp)


def by_age(tracked: Sequence[Tracked]) -> list[Tracked]:
    return sorted(tracked, key=lambda item: item.delta.timestamp)


def is_folded(uri: str | None) -> bool:
    return unquote(uri or "").endswith(f"/{FOLDED_NAME}")


def no_such(named: str) -> PrimeError:
    return PrimeError(f"This session has no change {named[:300]}; list its changes again.")


def for_review(tracked: list[Tracked], params: ReviewParams, action: Action, store: Store) -> Plan:
    """`tracked` holds only the file that `params` names, if it names one."""
    offered = []
    for item in by_age(tracked)[:: -1 if action == "undo" else 1]:
        is_named = not params.hunk_id or params.hunk_id.startswith(item.delta.id + ".")
        if is_named and params.change_id in (None, item.change.id):
            parts = parts_of(item.delta, store)
            if ids := [part for part in parts.ids if params.hunk_id in (None, part)]:
                offered.append((item, parts, ids, item.marks(parts)))
    named = params.hunk_id or params.change_id or params.path or params.uri
    if named is not None and not offered:
        raise no_such(named)
    usual, when_named = _TAKES[action]
    has_usual = any(marks[part] == usual for _, _, ids, marks in offered for part in ids)
    takes = when_named if not has_usual and (params.hunk_id or params.change_id) else [usual]
    if action == "redo" and params.hunk_id:
        takes = get_args(Mark)  # it may have been taken back by hand, which leaves no mark
    plan = Plan()
    is_bulk = not params.hunk_id and (not params.uri or is_folded(params.uri))
    for item, parts, ids, marks in offered:
        if chosen := [part for part in ids if marks[part] in takes]:
            if action == "undo" and item.is_ambiguous and is_bulk:
                plan.ambiguous.append(item)
            else:
                plan.flips.append(
                    Flip(item, parts, dict.fromkeys(chosen, _LEAVES[action]), is_bulk)
                )
    return plan


def flips_for(tracked: list[Tracked], marks: Mapping[str, Mark], store: Store) -> list[Flip]:
    """The flips that give these parts these marks, in that order."""
    items = {item.delta.id: item for item in tracked}
    groups = groupby(marks, lambda part: (part.partition(".")[0], marks[part] in UNDONE))
    return [
        Flip(item, parts_of(item.delta, store), {part: marks[part] for part in parts})
        for (delta_id, _), parts in groups
        if (item := items.get(delta_id))
    ]


def for_rewind(tracked: list[Tracked], moment: str, store: Store) -> Plan:
    """To put the work as it was then. What the user has undone stays undone."""
    plan, forward = Plan(), []
    for item in reversed(by_age(tracked)):
        is_older = item.delta.timestamp <= moment
        if is_older and not item.history:
            continue
        parts = parts_of(item.delta, store)
        now = item.marks(parts)
        then = {part: m.mark for part, m in item.history if m.timestamp <= moment}
        reviewed = {part: m.mark for part, m in item.history if m.mark != "rewound"}
        out: dict[str, Mark] = {}
        back: dict[str, Mark] = {}
        for part in parts.ids:
            was_there = is_older and then.get(part) != "rewound"
            if was_there and now[part] == "rewound":
                back[part] = reviewed.get(part, "pending")
            elif not was_there and now[part] in ("pending", "kept"):
                out[part] = "rewound"
        if out and item.is_ambiguous:
            plan.ambiguous.append(item)
        elif out:
            plan.flips.append(Flip(item, parts, out, is_bulk=True))
        if back:
            forward.append(Flip(item, parts, back, is_bulk=True))
    plan.flips += reversed(forward)
    return plan
