"""The sum of some of a file's steps: one difference, however many cells made it.

A net is worked out from the records alone. What others did between two steps shows as a gap
between their versions, and becomes part of the text that the net starts from.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

from prime_lsp.protocol.stored.changes import Delta, Mark, Netted, Version
from prime_lsp.text.notebooks import is_notebook
from prime_lsp.workspace.history.hunks import Folded, Hunks, Piece
from prime_lsp.workspace.history.steps import Step, step_of
from prime_lsp.workspace.history.store import Store

Key = TypeVar("Key", bound=Hashable)


class Chosen(NamedTuple):
    step: Step
    parts: frozenset[str] | None = None
    """None for all."""

    @property
    def ids(self) -> Collection[str]:
        return (self.step.delta.id,) if self.parts is None else self.parts


@dataclass(frozen=True, slots=True)
class Net:
    before: Version | None
    after: Version | None
    """With hunks, these say only whether there is a file, and its mode, unless `is_unbroken`."""
    steps: tuple[Step, ...]
    hunks: Hunks | None = None
    whole: tuple[str, ...] = ()
    """The parts of a change that has no hunks."""
    modes: tuple[str, ...] = ()
    dropped: dict[str, Mark] = field(default_factory=dict)
    """As in `Folded`."""
    derived: tuple[Step, ...] = ()
    """Netted steps that its parts belong to, and that are not yet on record."""
    renames: tuple[Step, ...] = ()
    """Those of a file that it created, which need no undoing of their own."""
    is_unbroken: bool = True
    """Nobody else came between its steps."""
    digest: str | None = None
    """Of the version whose lines `hunks` has, if there is one."""

    @property
    def last(self) -> Step:
        return self.steps[-1]

    @property
    def changes_mode(self) -> bool:
        old, new = self.before, self.after
        return bool(old and new and old.mode != new.mode and not (old.is_link or new.is_link))

    @property
    def is_empty(self) -> bool:
        has_content = self.hunks.placed if self.hunks else self.whole and not self._is_same
        return not (has_content or self.changes_mode)

    @property
    def _is_same(self) -> bool:
        return _is_same(self.before, self.after)

    def inverse(self) -> "Net":
        hunks = self.hunks and self.hunks.inverse()
        return replace(self, before=self.after, after=self.before, hunks=hunks)

    def recorded(self, parts: Iterable[str]) -> set[str]:
        """The parts on record that these stand for."""
        found = set(parts)
        for step in reversed(self.derived):
            if own := {part for part in found if step_of(part) == step.delta.id}:
                assert step.netted
                found = (found - own).union(step.netted.replaces)
        return found


class Sum(NamedTuple):
    nets: list[Net]
    """Oldest first. There are several only where someone else replaced the file in between."""
    renames: list[Step]


def sort_parts(
    steps: Iterable[Step], key: Callable[[Step, str], Key | None], store: Store
) -> dict[Key, list[Chosen]]:
    """The steps' parts by their keys, without those that have none."""
    found: defaultdict[Key, list[Chosen]] = defaultdict(list)
    for step in list(steps):
        if step.is_uniform or step.parts(store).kind != "text":
            if (its := key(step, step.delta.id)) is not None:
                found[its].append(Chosen(step))
            continue
        ids, by_key = step.parts(store).ids, defaultdict(list)
        for part in ids:
            if (its := key(step, part)) is not None:
                by_key[its].append(part)
        for its, parts in by_key.items():
            found[its].append(Chosen(step, None if parts == ids else frozenset(parts)))
    return found


def pending_in(steps: Iterable[Step], store: Store) -> list[Chosen]:
    """Whichever session made them."""

    def is_pending(step: Step, part: str) -> bool | None:
        return (step.mark(part) == "pending" and not step.is_replaced(part)) or None

    return sort_parts(steps, is_pending, store).get(True, [])


def cancels_out(chosen: Sequence[Chosen]) -> bool:
    """Whether they plainly end where they began. It reads nothing."""
    deltas = [each.step.delta for each in chosen]
    return (
        all(each.parts is None and not each.step.delta.old_uri for each in chosen)
        and _is_same(deltas[0].before, deltas[-1].after)
        and all(_is_same(earlier.after, later.before) for earlier, later in pairwise(deltas))
    )


class Summer:
    """Adds up one file's steps. Given much the same again, it does only what is new."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: list[tuple[list[Chosen], list[Net]]] = []

    def sum(self, chosen: Sequence[Chosen], sessions: Collection[str]) -> Sum:
        renames = [each.step for each in chosen if each.step.delta.old_uri]
        edits = [each for each in chosen if not each.step.delta.old_uri]
        todo = list(self._squashed(edits, sessions))
        done, nets = next(
            ((known, nets) for known, nets in self._known if todo[: len(known)] == known),
            (list[Chosen](), list[Net]()),
        )
        # A running cell replaces its last step, so the sum without that is kept too.
        states = [(len(done), nets)]
        for count, each in enumerate(todo[len(done) :], len(done) + 1):
            nets = self._add(nets, each, sessions)
            states = [(count, nets), states[0]]
        if len(states) > 1:
            self._known = [(todo[:count], its) for count, its in states]
        nets = list(map(_finished, nets))
        if nets and renames and nets[0].before is None and chosen[0].step not in renames:
            nets[0], renames = replace(nets[0], renames=tuple(renames)), []
        return Sum(nets, renames)

    def _squashed(self, chosen: list[Chosen], sessions: Collection[str]) -> Iterator[Chosen]:
        """Steps that follow on from one with no hunks become one step."""
        if len(chosen) > 1 and cancels_out(chosen):
            yield _as_one(chosen)
            return
        store = self._store
        if len(chosen) < 2 or all(each.step.parts(store).kind != "whole" for each in chosen):
            yield from chosen
            return
        runs: list[list[Chosen]] = []
        for each in chosen:
            if runs and self._continues(runs[-1], each, sessions):
                runs[-1].append(each)
            else:
                runs.append([each])
        for run in runs:
            is_whole = any(each.step.parts(store).kind == "whole" for each in run)
            yield from [_as_one(run)] if is_whole and len(run) > 1 else run

    def _continues(self, run: list[Chosen], later: Chosen, sessions: Collection[str]) -> bool:
        earlier, between = run[-1], later.step.delta.before
        return (
            earlier.parts is None
            and later.parts is None
            and earlier.step.delta.after == between
            and earlier.step.is_doubted(sessions) == later.step.is_doubted(sessions)
            # If the first version is lost, an undo can still go back as far as this one.
            and (self._store.holds(run[0].step.delta.before) or not self._store.holds(between))
        )

    def _add(self, nets: list[Net], chosen: Chosen, sessions: Collection[str]) -> list[Net]:
        step, delta, store = chosen.step, chosen.step.delta, self._store
        fresh = Net(delta.before, delta.after, (), derived=(step,) * step.is_draft)
        whole = [*nets, replace(fresh, steps=(step,), whole=(delta.id,))]
        if _is_same(delta.before, delta.after) and not (step.netted and step.netted.spans):
            return whole
        parts = step.parts(store)
        if parts.kind == "whole":
            return whole
        net = nets[-1] if nets else None
        if net is None or net.whole or (net.after is None) != (delta.before is None):
            net = replace(fresh, after=delta.before)
        else:
            nets, net = nets[:-1], replace(net, derived=net.derived + fresh.derived)
        taken = {part for part in parts.ids if chosen.parts is None or part in chosen.parts}
        is_unbroken = net.is_unbroken and chosen.parts is None and net.after == delta.before
        before = _with_others_modes(net, delta, parts.mode is None or parts.mode in taken)
        net = replace(
            net,
            before=before,
            after=delta.after,
            steps=(*net.steps, step),
            modes=net.modes + tuple(taken & {parts.mode}),
            dropped=net.dropped | {parts.quiet: "pending"} if parts.quiet in taken else net.dropped,
            is_unbroken=is_unbroken,
        )
        if parts.kind == "mode":
            return [*nets, net]
        is_known = net.hunks and delta.before and net.digest == delta.before.digest
        lines = net.hunks.lines if net.hunks and is_known else step.lines(store, 0)
        if lines is None or (edits := step.edits(store)) is None:
            return whole
        like = Piece([], [], (), step.cell.session_id, step.is_doubted(sessions))
        made = [edit for edit in edits if edit.part in taken]
        folded = (net.hunks or Hunks(lines)).after(lines, made, like, is_total=not delta.after)
        is_exact = len(made) == len(edits) and (net.hunks is None or net.hunks.lines == lines)
        net = replace(
            net,
            hunks=folded.hunks,
            dropped=net.dropped | folded.dropped if folded.dropped else net.dropped,
            digest=delta.after.digest if is_exact and delta.after else None,
        )
        if not (net.before or delta.after) and folded.hunks.placed:
            net = replace(net, before=delta.before)  # The user's lines have gone with it.
        return [*nets, _with_own_parts(net, folded) if folded.split else net]


def _is_same(one: Version | None, other: Version | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.digest is not None and (one.digest, one.mode) == (other.digest, other.mode)


def _with_others_modes(net: Net, delta: Delta, is_mode_taken: bool) -> Version | None:
    """The net's first version, with the changes of mode that are not the net's own."""
    bits = net.after.mode ^ delta.before.mode if net.after and delta.before else 0
    if delta.before and delta.after and not is_mode_taken:
        bits ^= delta.before.mode ^ delta.after.mode
    if not (bits and net.before):
        return net.before
    return replace(net.before, mode=net.before.mode ^ bits)


def _netted(last: Step, delta: Delta, replaces: list[str]) -> Step:
    """Its id comes from what it replaces, so that it is the same each time it is worked out."""
    name = hashlib.sha256(" ".join(replaces).encode()).hexdigest()[:8]
    delta = replace(delta, id=f"{last.delta.id.partition('~')[0]}~{name}")
    netted = Netted(change_id=last.cell.change.id, delta=delta, replaces=replaces)
    return Step(last.cell, delta, netted=netted, is_draft=True)


def _as_one(run: Sequence[Chosen]) -> Chosen:
    first, last = run[0].step.delta, run[-1].step
    delta = replace(last.delta, before=first.before)
    return Chosen(_netted(last, delta, [each.step.delta.id for each in run]))


def _with_own_parts(net: Net, folded: Folded) -> Net:
    """Give each piece that shares its parts a part of its own, in a netted step."""
    hunks, after = folded.hunks, net.after
    assert after
    shared = Hunks(hunks.lines, [hunks.placed[index] for index in folded.split])
    was = shared.inverse()
    replaces = list(dict.fromkeys(part for piece in shared.pieces for part in piece.parts))
    # A file that was removed and made again may differ in its mode, with no part that says so.
    before = net.before if net.before and not net.modes else after
    delta = replace(net.last.delta, before=before, after=after)
    step = _netted(net.last, delta, replaces)
    assert step.netted
    step.texts = (was.lines, hunks.lines)
    step.netted.spans = [
        (old, old + len(piece.old), new, new + len(piece.new))
        for (old, _), (new, piece) in zip(was.placed, shared.placed, strict=True)
    ]
    placed = list(hunks.placed)
    for number, index in enumerate(folded.split):
        start, piece = placed[index]
        placed[index] = start, replace(piece, parts=(f"{step.delta.id}.{number}",))
    return replace(net, hunks=Hunks(hunks.lines, placed), derived=(*net.derived, step))


def _finished(net: Net) -> Net:
    """With no line changed, an empty file may have come or gone, or a notebook's outputs differ."""
    may_differ = (net.before is None) != (net.after is None) or is_notebook(net.last.delta.uri)
    if net.hunks and not net.hunks.placed and net.is_unbroken and may_differ:
        whole = (*net.dropped, *net.modes)
        return replace(net, hunks=None, whole=whole, modes=(), dropped={})
    return net
