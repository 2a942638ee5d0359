"""Which old steps a tree can do without, so that its records do not grow for as long as it runs.

Pending work never expires. Without an early step, an undo of the later ones would lead to a state
that the user never had. Old pending steps are only added up.
"""

import heapq
import stat
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from typing import NamedTuple

from prime_lsp.protocol.stored.changes import Changed, Delta, Expired, new_delta_id
from prime_lsp.workspace.history.ledger import Chain
from prime_lsp.workspace.history.nets import Chosen, cancels_out, pending_in
from prime_lsp.workspace.history.steps import Cell, Step, step_of
from prime_lsp.workspace.history.store import Store

_NEVER_EXPIRED = 200
"""How many of a tree's newest changes stay as they are, whatever their age."""
_STEPS_IN_A_RECORD = 2_000


class _Group(NamedTuple):
    """Steps of one session and one file that go together, and what takes their place."""

    steps: Sequence[Step]
    total: Delta | None = None


def horizon_of(cells: Iterable[Cell], expiry: str) -> str:
    """The time before which steps are old."""
    newest = heapq.nlargest(_NEVER_EXPIRED, (cell.change.timestamp for cell in cells))
    return min(expiry, newest[-1]) if len(newest) == _NEVER_EXPIRED else ""


def expiries(chains: Iterable[Chain], horizon: str, store: Store) -> list[tuple[str, Expired]]:
    """The records to add, each with its session. Any of them holds without the others."""
    batches: defaultdict[tuple[str, str], list[list[_Group]]] = defaultdict(lambda: [[]])
    sizes: defaultdict[tuple[str, str], int] = defaultdict(int)
    for chain in chains:
        for group in _groups(list(chain.steps), horizon, store):
            key = (group.steps[0].cell.session_id, group.steps[0].cell.change.root)
            if sizes[key] >= _STEPS_IN_A_RECORD:
                batches[key].append([])
                sizes[key] = 0
            batches[key][-1].append(group)
            sizes[key] += len(group.steps)
    return [(name, _record(root, each)) for (name, root), its in batches.items() for each in its]


def _groups(steps: list[Step], horizon: str, store: Store) -> Iterator[_Group]:
    if any(step.delta.merged_from and step.mark(step.delta.id) == "rewound" for step in steps):
        return  # The child's next merge is worked out from these.
    old = {step for step in steps if _last_used(step) < horizon}
    settled = old - {each.step for each in pending_in(old, store)}
    if len(settled) < len(steps):
        settled.discard(steps[-1])  # It says what became of the file.
    # A rename leads from the steps before it to the file, and a folder's does for all within.
    earliest = set(takewhile(settled.__contains__, steps))
    settled = {s for s in settled if not s.delta.old_uri or (s in earliest and _is_of_a_file(s))}
    tied = _tied(steps)
    if tied and settled >= tied and _is_whole(tied):
        yield _Group([step for step in steps if step in tied])
    gone, plain = settled - tied, set(filter(_is_plain, old - tied))
    yield from (_Group([step]) for step in steps if step in gone)
    left = (step for step in steps if step not in gone)
    for kind, alike in groupby(left, lambda step: _kind(step) if step in plain else None):
        for run in _unbroken(alike) if kind else ():
            yield from _shortened(run)


def _last_used(step: Step) -> str:
    return max([step.delta.timestamp, *(review.timestamp for _, review in step.reviews.history)])


def _is_of_a_file(rename: Step) -> bool:
    moved = rename.delta.after
    return not (rename.reviews.replaced or (moved and stat.S_ISDIR(moved.mode)))


def _is_plain(step: Step) -> bool:
    """Whether a sum can say all that there is to say of it."""
    before, after = step.delta.before, step.delta.after
    changes_mode = before and after and before.mode != after.mode
    return not (step.reviews.history or step.delta.old_uri or step.cell.change.head or changes_mode)


def _tied(steps: Sequence[Step]) -> set[Step]:
    """Netted steps, and those that they rest on."""
    cells = {step.cell for step in steps if step.netted}
    return {step for step in steps if step.cell in cells or step.reviews.replaced}


def _is_whole(tied: set[Step]) -> bool:
    """Whether one record can take them all, and leaves no part that one of them stood for."""
    replaced = {step_of(part) for step in tied if step.netted for part in step.netted.replaces}
    sessions = {step.cell.session_id for step in tied}
    return len(sessions) == 1 and replaced <= {step.delta.id for step in tied}


def _kind(step: Step) -> Hashable:
    delta, cell = step.delta, step.cell
    author = (cell.session_id, delta.doubt, delta.rivals, delta.merged_from)
    return author, cell.change.root, delta.uri, delta.ignored, delta.new_link


def _unbroken(steps: Iterable[Step]) -> list[list[Step]]:
    runs: list[list[Step]] = []
    for step in steps:
        if runs and runs[-1][-1].delta.after == step.delta.before:
            runs[-1].append(step)
        else:
            runs.append([step])
    return runs


def _shortened(run: list[Step]) -> Iterator[_Group]:
    """Its first and last steps stay: their cells say when and how the file came or went."""
    middle = run[1:-1]
    if cancels_out([Chosen(step) for step in run]):
        yield _Group(run)
    elif len(middle) > 1 and middle[-1].delta.timestamp < run[-1].delta.timestamp:
        first, last = middle[0].delta, middle[-1].delta
        total = replace(last, id=new_delta_id(), before=first.before, new_folders=first.new_folders)
        yield _Group(middle, None if cancels_out([Chosen(step) for step in middle]) else total)


def _record(root: str, groups: list[_Group]) -> Expired:
    steps = [step for group in groups for step in group.steps]
    expired = Expired(until=max(map(_last_used, steps)), deltas=[step.delta.id for step in steps])
    if totals := tuple(group.total for group in groups if group.total):
        began = min(step.cell.change.timestamp for step in steps)
        expired.sums = Changed(entry_id="", timestamp=began, root=root, deltas=totals)
    return expired
