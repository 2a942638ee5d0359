"""Choosing which parts of which files a review or a rewind acts on, and in what order."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.changes import Mark, file_of
from prime_lsp.workspace.history.forms import lines_of
from prime_lsp.workspace.history.hunks import Hunks, Piece
from prime_lsp.workspace.history.ledger import Chain, Chains, Ledger
from prime_lsp.workspace.history.nets import Chosen, Net, Sum, Summer, cancels_out, sort_parts
from prime_lsp.workspace.history.steps import UNDONE, Step, step_of
from prime_lsp.workspace.history.store import Store

Action = Literal["keep", "undo", "redo"]

_LEAVES: dict[Action, Mark] = {"keep": "kept", "undo": "undone", "redo": "pending"}


class Layer(NamedTuple):
    """The parts that one review left as they are, or all the pending ones."""

    mark: Mark = "pending"
    timestamp: str = ""
    by_hand: bool = False

    @property
    def is_an_undo(self) -> bool:
        return self.mark == "undone" and not self.by_hand


PENDING = Layer()


@dataclass(frozen=True, eq=False)
class Scope:
    """A session and its descendants."""

    ledger: Ledger
    session_id: str
    sessions: Collection[str]

    def layer(self, step: Step, part: str) -> Layer | None:
        if step.cell.session_id not in self.sessions or step.is_replaced(part):
            return None
        review = step.review(part)
        if review is None or review.mark == "pending":
            return PENDING
        if self.ledger.has_expired(review):
            return None
        return Layer(review.mark, review.timestamp, review.by_hand)

    def last_undo(self) -> str:
        """The time of the newest one that has not been reversed."""
        layers = (
            self.layer(step, part)
            for step in list(self.ledger.steps.values())
            for part, _ in step.reviews.history
        )
        times = (each.timestamp for each in layers if each and each.is_an_undo)
        return max(times, default="")


@dataclass(eq=False, slots=True)
class Flip:
    """A net or a rename, to be undone or made again. The last fields are filled in by that."""

    chain: Chain
    step: Step
    """The rename, or the net's newest."""
    net: Net | None
    is_forward: bool
    mark: Mark | None
    """What its parts become. None for what they were before a rewind."""
    hunk: str | None = None
    """The one that the user named."""
    may_take_edits: bool = False
    """That one is undone even if they have edited it, unless they begin to only now."""
    is_bulk: bool = False
    """The user has named neither its file nor a folder."""
    is_named: bool = False
    """They have named this very file, or a hunk in it."""
    done: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    """The parts that turned out to have been taken back already."""
    refused: list[tuple[str, str]] = field(default_factory=list)
    """What was left alone: its place in the file, if it is a hunk, and the reason."""
    places: list[str] = field(default_factory=list)
    """Of the hunks that were done, unless all were."""
    texts: tuple[str, str] | None = None
    has_effect: bool = False
    took_edits: bool = False
    is_unsaved: bool = False

    @property
    def steps(self) -> Sequence[Step]:
        return (*self.net.steps, *self.net.renames) if self.net else (self.step,)

    @property
    def uri(self) -> str:
        if self.net is None and self.step.delta.old_uri:
            return self.step.delta.uri
        return self.chain.place(self.net.renames if self.net else ())

    @property
    def path(self) -> Path:
        return file_of(self.uri)

    def note_absent(self, parts: Iterable[str]) -> None:
        """What is merely stashed may come back, so only a rewind and a named undo settle it."""
        if self.hunk or self.mark == "rewound":
            self.absent.update(parts)

    def finish(self, left: Iterable[str] | None = None, made: Iterable[str] = ()) -> None:
        """Note what is done: these parts of hunks, and all the others unless some are `left`."""
        net, parts = self.net, set(made)
        if net is None:
            self.done = {self.step.delta.id}
            return
        if left is None:
            parts.update(net.whole, net.modes, (step.delta.id for step in net.renames))
            parts.update(part for part, mark in net.dropped.items() if mark == "pending")
        self.absent.update(part for part, mark in net.dropped.items() if mark == "undone")
        self.done = net.recorded(parts) - net.recorded(left or ())
        self.absent = set() if self.is_forward else net.recorded(self.absent) - self.done


@dataclass
class Plan:
    flips: list[Flip] = field(default_factory=list)
    ambiguous: list[Flip] = field(default_factory=list)
    """Left out for that reason."""
    has_expired: bool = False
    """Some of the work that it should act on has expired, so it does nothing."""
    timestamp: str = field(default_factory=timestamp)


def no_such(named: str) -> PrimeError:
    return PrimeError(
        f"There is no change {named[:300]} to review, or it has changed since it was listed; "
        "list the changes again."
    )


class Planner:
    """It reads the store, so it is used in a thread. It is made outside that."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self._store = store
        self._scope = scope
        self.chains = scope.ledger.chains

    def review(self, chains: Sequence[Chain], action: Action, change_id: str | None) -> list[Flip]:
        """For all of these files, or for what one cell did to them."""

        def layer(step: Step, part: str) -> Layer | None:
            is_named = change_id in (None, step.cell.change.id)
            return self._scope.layer(step, part) if is_named else None

        found = {each for chain in chains for each in sort_parts(chain.steps, layer, self._store)}
        if action == "redo":
            undone = {each for each in found if each.is_an_undo}
            wanted = undone if change_id else set(sorted(undone)[-1:])
            wanted = wanted or {each for each in found if change_id and each.mark in UNDONE}
        elif PENDING in found or action == "keep" or not change_id:
            wanted = {PENDING}
        else:
            wanted = {each for each in found if each.mark == "kept"}
        flips = self._flips(
            chains,
            lambda step, part: layer(step, part) in wanted,
            action == "redo",
            _LEAVES[action],
        )
        return list(map(self._as_it_was_undone, flips)) if action == "redo" else flips

    def marks(
        self, chains: Iterable[Chain], mark: Mark, is_chosen: Callable[[Step], bool]
    ) -> list[Flip]:
        """Flips that are done as they are: they give these pending steps a mark."""

        def key(step: Step, part: str) -> bool | None:
            return (self._scope.layer(step, part) == PENDING and is_chosen(step)) or None

        flips = []
        for chain in chains:
            if chosen := sort_parts(chain.steps, key, self._store).get(True):
                flip = Flip(chain, chosen[-1].step, None, True, mark)
                flip.done = {part for each in chosen for part in each.ids}
                flip.has_effect = not cancels_out(chosen)
                flips.append(flip)
        return flips

    def hunk(self, chain: Chain, hunk_id: str, action: Action) -> Flip | None:
        for layer, chosen in sort_parts(chain.steps, self._scope.layer, self._store).items():
            for net in self._sum(chosen).nets:
                if (
                    net.hunks
                    and layer.mark != "merged"
                    and hunk_id in (p.id for p in net.hunks.pieces)
                ):
                    is_forward = action == "redo"
                    mark = layer.mark if is_forward and layer.mark == "kept" else _LEAVES[action]
                    if layer.mark in UNDONE and not is_forward:
                        return Flip(chain, net.last, Net(None, None, net.steps), False, mark)
                    flip = Flip(chain, net.last, net, is_forward, mark, hunk_id, not is_forward)
                    return self._as_it_was_undone(flip) if is_forward else flip
        return None

    def rewind(self, chains: Sequence[Chain], moment: str, *, is_forward: bool) -> list[Flip]:
        """To put the work as it was then. What the user has undone stays undone."""

        def is_chosen(step: Step, part: str) -> bool:
            if (layer := self._scope.layer(step, part)) is None:
                return False
            then = [each.mark for each in step.history(part) if each.timestamp <= moment]
            was_there = step.delta.timestamp <= moment and then[-1:] != ["rewound"]
            if is_forward:
                return was_there and layer.mark == "rewound"
            return not was_there and layer.mark not in UNDONE

        def side(step: Step, part: str) -> tuple[Layer | None, bool]:
            return self._scope.layer(step, part), is_chosen(step, part)

        def reverses_one(chain: Chain) -> bool:
            """Whether it takes back all that one rewind did to the file, and no more."""
            sides = sort_parts(chain.steps, side, self._store)
            layers = [layer for layer, is_taken in sides if is_taken]
            return len(layers) == 1 and (layers[0], False) not in sides

        flips = self._flips(chains, is_chosen, is_forward, None if is_forward else "rewound")
        return [
            self._as_it_was_undone(flip) if is_forward and reverses_one(flip.chain) else flip
            for flip in flips
        ]

    def _flips(
        self,
        chains: Sequence[Chain],
        is_chosen: Callable[[Step, str], bool],
        is_forward: bool,
        mark: Mark | None,
    ) -> list[Flip]:
        def chosen_in(chains: Iterable[Chain]) -> Iterator[tuple[Chain, list[Chosen]]]:
            for chain in chains:
                found = sort_parts(chain.steps, lambda s, p: is_chosen(s, p) or None, self._store)
                if found:
                    yield chain, found[True]

        work = list(chosen_in(chains))
        steps = {each.step for _, chosen in work for each in chosen}
        if is_forward and any(step.delta.old_uri for step in steps):
            # Renames that are made again join files that are apart for now.
            is_wanted = is_chosen
            is_chosen = lambda step, part: step in steps and is_wanted(step, part)  # noqa: E731
            work = list(chosen_in(self._scope.ledger.regrouped(steps).all))
        flips = []
        for chain, chosen in work:
            nets, renames = self._sum(chosen)
            flips += [Flip(chain, net.last, net, is_forward, mark) for net in nets]
            flips += [Flip(chain, step, None, is_forward, mark) for step in renames]
        if len(flips) < 2:
            return flips
        order = {step: index for index, step in enumerate(list(self._scope.ledger.steps.values()))}

        def age(flip: Flip) -> tuple[str, int]:
            return max((s.delta.timestamp, order.get(s, len(order))) for s in flip.steps)

        return sorted(flips, key=age, reverse=not is_forward)

    def _sum(self, chosen: list[Chosen]) -> Sum:
        return Summer(self._store).sum(chosen, self._scope.sessions)

    def _as_it_was_undone(self, flip: Flip) -> Flip:
        """An undo that took or left some of the user's text is reversed from its own record."""
        net, steps = flip.net, self._scope.ledger.steps
        if net is None or net.hunks is None:
            return flip
        named = (piece for piece in net.hunks.pieces if flip.hunk in (None, piece.id))
        parts = net.recorded(part for piece in named for part in piece.parts)
        reviews = list(filter(None, (steps[step_of(part)].review(part) for part in parts)))
        if (digests := next((each.texts for each in reviews if each.texts), None)) is None:
            return flip
        name, texts = flip.step.delta.uri, [self._store.get(digest) for digest in digests]
        was, became = (None if data is None else lines_of(name, data) for data in texts)
        if was is None or became is None:
            return flip
        # Each session has its own record of the review.
        taken = {part: None for each in reviews if each.texts == digests for part in each.parts}
        hunks = Hunks.between(became, was, Piece([], [], tuple(taken), None))
        version = net.after or net.before
        flip.net, flip.hunk = replace(net, before=version, hunks=hunks, is_unbroken=False), None
        return flip


def chain_of(ledger: Ledger, chains: Chains, hunk_id: str) -> Chain | None:
    """A netted step's id starts with that of a step of the same file."""
    name = step_of(hunk_id)
    step = ledger.steps.get(name) or ledger.steps.get(name.partition("~")[0])
    return chains.of.get(step) if step else None
