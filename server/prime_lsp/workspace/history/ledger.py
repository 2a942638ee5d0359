"""The steps of a tree of sessions, sorted by the file that they concern, through its renames."""

import stat
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from prime_lsp.protocol.stored.changes import Expired, Marked, Moved, Netted
from prime_lsp.workspace.history.change_log import ChangeLogs, Line
from prime_lsp.workspace.history.steps import Cell, Reviews, Step, step_of
from prime_lsp.workspace.pacing import aside, paced


class _Move(NamedTuple):
    uri: str
    step: Step | None
    """None for the user's."""


@dataclass(eq=False, slots=True, weakref_slot=True)
class Chain:
    """All that was done to one file, oldest first."""

    origin: str
    steps: list[Step] = field(default_factory=list)
    moves: list[_Move] = field(default_factory=list)
    """Those of its folders too."""
    version: int = 0
    """It grows whenever its steps or their reviews change."""

    @property
    def uri(self) -> str:
        return self.place()

    @property
    def left(self) -> list[str]:
        """The names from which the user has moved it."""
        names = [self.origin, *(move.uri for move in self.moves)]
        return [name for name, move in zip(names, self.moves, strict=False) if move.step is None]

    def place(self, also: Container[Step] = ()) -> str:
        """Where it now is, or would be if these renames were made again."""
        for uri, step in reversed(self.moves):
            if step is None or step in also or not step.is_undone:
                return uri
        return self.origin


class Chains:
    def __init__(self, also: Container[Step] = ()) -> None:
        """A rename that has been undone joins nothing, unless it is in `also`."""
        self.all: dict[Chain, None] = {}
        self.of: dict[Step, Chain] = {}
        self.at: dict[str, Chain] = {}
        self.named: dict[str, tuple[Chain, ...]] = {}
        """By every name that each has had."""
        self.last_move = ""
        """Its time. An older step cannot just be added."""
        self._also = also

    def add(self, step: Step) -> Chain:
        delta = step.delta
        if delta.old_uri is None:
            chain = self.at.get(delta.uri) or self._begin(delta.uri)
            self.at[delta.uri] = chain
        elif step.is_replaced(delta.id):
            chain = self._begin(delta.uri)
        elif step.is_undone and step not in self._also:
            chain = self._begin(delta.old_uri)
            chain.moves.append(_Move(delta.uri, step))
            self._name(chain, delta.uri)
        else:
            self.last_move = max(self.last_move, delta.timestamp)
            if delta.after and stat.S_ISDIR(delta.after.mode):
                for uri in [uri for uri in self.at if uri.startswith(f"{delta.uri}/")]:
                    del self.at[uri]
                for uri in [uri for uri in self.at if uri.startswith(f"{delta.old_uri}/")]:
                    self._move(uri, delta.uri + uri.removeprefix(delta.old_uri), step)
            chain = self._move(delta.old_uri, delta.uri, step)
        start = bisect_left(chain.steps, delta.timestamp, key=_time)
        end = bisect_right(chain.steps, delta.timestamp, key=_time)
        chain.steps[start:end] = _in_order([*chain.steps[start:end], step])
        self.of[step] = chain
        return chain

    def follow(self, moved: Moved) -> None:
        self.last_move = max(self.last_move, moved.timestamp)
        self._move(moved.old_uri, moved.uri, None)

    def _begin(self, uri: str) -> Chain:
        chain = Chain(uri)
        self.all[chain] = None
        self._name(chain, uri)
        return chain

    def _move(self, old: str, new: str, step: Step | None) -> Chain:
        chain = self.at[new] = self.at.pop(old) if old in self.at else self._begin(old)
        chain.moves.append(_Move(new, step))
        self._name(chain, new)
        return chain

    def _name(self, chain: Chain, uri: str) -> None:
        if chain not in (others := self.named.get(uri, ())):
            self.named[uri] = (*others, chain)


def _time(step: Step) -> str:
    return step.delta.timestamp


def _in_order(tied: list[Step]) -> list[Step]:
    """Steps of one millisecond. Those of different sessions are in order only by their versions."""
    if len({step.cell.session_id for step in tied}) == 1:
        return tied
    left, ordered = [step for step in tied if not step.netted], []
    while left:
        firsts = (
            step
            for step in left
            if all(other is step or other.delta.after != step.delta.before for other in left)
        )
        ordered.append(first := next(firsts, left[0]))
        left.remove(first)
    return ordered + [step for step in tied if step.netted]


class Ledger:
    def __init__(self, root_id: str) -> None:
        self.root_id = root_id
        self.version = 0
        self.sessions: set[str] = set()
        self.steps: dict[str, Step] = {}
        self.commits: set[str] = set()
        """The agents' own."""
        self.workspaces: set[str] = set()
        self.renames: dict[Step, None] = {}
        self.cells: dict[str, Cell] = {}
        self.expired_until = ""
        """Some of what was made or reviewed by then is gone, so the rest cannot be replayed."""
        self._reviews: defaultdict[str, Reviews] = defaultdict(Reviews)
        self._moved: list[Moved] = []
        self._chains: Chains | None = None
        self._unsettled: dict[Chain, None] = {}

    @property
    def chains(self) -> Chains:
        if self._chains is None:
            return self._adopt(self.regrouped(()))
        return self._chains

    async def regroup(self) -> None:
        """Work out `chains` ahead of their use, which would do it on the daemon's loop."""
        if self._chains is None:
            version = self.version
            chains = await aside(len(self.steps), self.regrouped, ())
            if self._chains is None and self.version == version:
                self._adopt(chains)

    def has_expired(self, review: Marked | None) -> bool:
        """Some of its parts may be gone, so those that are left cannot be shown or reversed."""
        return bool(review and review.mark != "pending" and review.timestamp <= self.expired_until)

    def unsettled(self) -> Collection[Chain]:
        """Those that have changed since `settle` was last told of them."""
        return self._unsettled if self.chains.all else ()

    def settle(self, chain: Chain) -> None:
        self._unsettled.pop(chain, None)

    def is_unsettled(self, uri: str) -> bool:
        return self.chains.at.get(uri) in self._unsettled

    def refilled(self) -> Iterator[tuple[Step, Netted]]:
        """For each pending rename whose old name the agent has filled again, its two halves.

        That is an edit by way of a backup, and reads better as one.
        """
        for step in list(self.renames):
            delta, old_uri = step.delta, step.delta.old_uri or ""
            chain = self.chains.at.get(old_uri)
            first = chain.steps[0].delta if chain and chain.steps else None
            if (
                step.reviews.history
                or step.reviews.replaced
                or (delta.after and delta.after.mtime_ns)
            ):
                del self.renames[step]
            elif first and first.before is None and first.timestamp > delta.timestamp:
                half = replace(delta, old_uri=None)
                made = replace(half, id=f"{delta.id}-new", before=None, gone_folders=0)
                gone = replace(half, id=f"{delta.id}-old", uri=old_uri, after=None, new_folders=0)
                for own, replaces in ((made, []), (gone, [delta.id])):
                    if own.id not in self.steps:
                        yield (
                            step,
                            Netted(change_id=step.cell.change.id, delta=own, replaces=replaces),
                        )

    def regrouped(self, also: Container[Step]) -> Chains:
        chains = Chains(also)
        events: list[Step | Moved] = [*self.steps.values(), *self._moved]
        for event in sorted(
            events, key=lambda e: (e.delta if isinstance(e, Step) else e).timestamp
        ):
            if isinstance(event, Step):
                chains.add(event)
            else:
                chains.follow(event)
        return chains

    def take(self, session_id: str, line: Line) -> None:
        self.version += 1
        self.commits.update(line.commits)
        if line.expired:
            self._expire(line.expired)
        if change := line.expired.sums if line.expired else line.change:
            cell = self.cells.setdefault(change.id, Cell(session_id, change))
            folders = cell.change.folders | change.folders
            cell.change = replace(change, deltas=(), folders=folders)
            self.workspaces.add(change.root)
            for delta_id in (*line.dropped, *(delta.id for delta in change.deltas)):
                self._drop(delta_id)
            for delta in change.deltas:
                self._add(Step(cell, delta, self._reviews[delta.id]))
        if review := line.review:
            for part in review.parts:
                self._reviews[step_of(part)].history.append((part, review))
                self._touch(step_of(part))
        if (netted := line.netted) and netted.change_id in self.cells:
            delta = netted.delta
            self._add(Step(self.cells[netted.change_id], delta, self._reviews[delta.id], netted))
            for part in netted.replaces:
                self._reviews[step_of(part)].replaced |= {part}
                self._touch(step_of(part))
        if line.moved:
            self._moved.append(line.moved)
            self._chains = None

    def _expire(self, expired: Expired) -> None:
        self.expired_until = max(self.expired_until, expired.until)
        if not expired.deltas:
            return
        self._chains, self._unsettled = None, {}
        for delta_id in expired.deltas:
            if step := self.steps.pop(delta_id, None):
                self.renames.pop(step, None)
            self._reviews.pop(delta_id, None)
        used = {step.cell for step in self.steps.values()}
        self.cells = {
            name: cell
            for name, cell in self.cells.items()
            if cell in used or cell.change.timestamp > expired.until
        }

    def _adopt(self, chains: Chains) -> Chains:
        self._chains, self._unsettled = chains, dict(chains.all)
        return chains

    def _add(self, step: Step) -> None:
        self.steps[step.delta.id] = step
        if step.delta.old_uri:
            self.renames[step] = None
        chains = self._chains
        if chains and not step.delta.old_uri and step.delta.timestamp > chains.last_move:
            self._changed(chains.add(step))
        else:
            self._chains = None

    def _drop(self, delta_id: str) -> None:
        if step := self.steps.get(delta_id):
            self._touch(delta_id)
            del self.steps[delta_id]
            self.renames.pop(step, None)
            if self._chains:
                self._chains.of.pop(step).steps.remove(step)

    def _touch(self, delta_id: str) -> None:
        step = self.steps.get(delta_id)
        if step and step.delta.old_uri:
            self._chains = None
        elif step and self._chains:
            self._changed(self._chains.of[step])

    def _changed(self, chain: Chain) -> None:
        chain.version += 1
        self._unsettled[chain] = None


class Ledgers:
    """One for each tree that has been reviewed, kept current."""

    def __init__(self, logs: ChangeLogs) -> None:
        self._logs = logs
        self._by_root: dict[str, Ledger] = {}
        self._by_session: dict[str, Ledger] = {}
        self._backlogs: dict[str, deque[Line]] = {}
        """By session, the records that its ledger has yet to take."""
        logs.on_line.append(self._take)

    def __iter__(self) -> Iterator[Ledger]:
        return iter(list(self._by_root.values()))

    async def of(self, root_id: str, members: Collection[str]) -> Ledger:
        await self._logs.load(*members)
        ledger = self._by_root.setdefault(root_id, Ledger(root_id))
        for session_id in (member for member in members if member not in ledger.sessions):
            ledger.sessions.add(session_id)
            self._by_session[session_id] = ledger
            self._backlogs[session_id] = deque(self._logs[session_id].lines())
        async for session_id, line in paced(self._backlog_of(ledger)):
            ledger.take(session_id, line)
        await ledger.regroup()
        return ledger

    def forget(self, root_id: str) -> None:
        """The tree's ledger is made again if it is needed."""
        if ledger := self._by_root.pop(root_id, None):
            for session_id in ledger.sessions:
                self._by_session.pop(session_id, None)
                self._backlogs.pop(session_id, None)

    def _backlog_of(self, ledger: Ledger) -> Iterator[tuple[str, Line]]:
        """Callers that overlap share the work, and none is done before it all is."""
        for session_id in ledger.sessions.intersection(self._backlogs):
            while lines := self._backlogs.get(session_id):
                if self._by_session[session_id] is not ledger:
                    return
                yield session_id, lines.popleft()
            self._backlogs.pop(session_id, None)

    def _take(self, session_id: str, line: Line) -> None:
        if lines := self._backlogs.get(session_id):
            lines.append(line)
        elif ledger := self._by_session.get(session_id):
            ledger.take(session_id, line)
