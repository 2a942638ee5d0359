"""What is known of every stored session, so that listing them reads no log.

It is an index: when it is missing or damaged, it is made again from the logs. The
roster has every row as it now is. Only trees in which something goes on are also held in memory.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import anyio
from anyio.to_thread import run_sync

from prime_lsp.daemon.phases import badges, phase_and_label
from prime_lsp.daemon.roster import Listed, Roster, parsed, rests
from prime_lsp.protocol.base import Encoded, timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import AgentInfo, AgentsParams, Totals
from prime_lsp.sessions.marks import Marks, marks_in
from prime_lsp.sessions.paging import opening
from prime_lsp.settings.gil import in_turns
from prime_lsp.settings.paths import Paths

_MOST_AT_ONCE = 100
_IN_A_TURN = 50


@dataclass
class _Tree:
    rows: dict[str, AgentInfo] = field(default_factory=dict)
    _children: defaultdict[str | None, dict[str, None]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def add(self, info: AgentInfo) -> None:
        info.phase, info.label = phase_and_label(info)
        self.rows[info.session_id] = info
        self._children[info.parent_id][info.session_id] = None

    def remove(self, session_id: str) -> None:
        del self._children[self.rows.pop(session_id).parent_id][session_id]

    def children(self, parent_id: str) -> list[AgentInfo]:
        return [self.rows[child] for child in self._children.get(parent_id, ())]

    def sum_up(self, info: AgentInfo) -> None:
        children = self.children(info.session_id)
        info.child_count = sum(not child.archived for child in children)
        info.archived_child_count = len(children) - info.child_count
        info.tree_usage = Totals.sum([info.usage, *(child.tree_usage for child in children)])
        _count_below(info, children)


class SessionIndex:
    def __init__(self, paths: Paths) -> None:
        self.on_archived: list[Callable[[str], None]] = []
        """A session has been archived, or brought back."""
        self._paths = paths
        self._trees: dict[str, _Tree] = {}
        """By root."""
        self._held: dict[str, _Tree] = {}
        """The same, by member."""
        self._unreadable: dict[str, str] = {}
        self._scanned_at = 0
        self._is_refilling = False
        self.roster = Roster(paths.state_dir / "roster-1.sqlite", self._refill)
        if self.roster.is_empty():
            self._refill()
        for root_id in self.roster.active_roots():
            rows = self._hold(root_id).rows.values()
            # A running agent's worker may have outlived the last daemon, or else is restarted.
            self._update([info if info.state == "running" else info.unloaded() for info in rows])

    def active(self) -> list[AgentInfo]:
        """The members of each tree in which something goes on, waits or is due."""
        return [info for tree in self._trees.values() for info in tree.rows.values()]

    def is_loaded(self, session_id: str) -> bool:
        tree = self._held.get(session_id)
        return tree is not None and tree.rows[session_id].state != "inactive"

    def known(self, session_id: str) -> AgentInfo | None:
        """It looks for no new logs."""
        tree = self._held.get(session_id)
        return tree.rows[session_id] if tree else self.roster.get(session_id)

    def get(self, session_id: str) -> AgentInfo:
        if not (info := self.known(session_id)):
            self.scan()
        if info := info or self.known(session_id):
            return info
        unknown = f"There is no session {session_id[:80]}; `prime-lsp list` shows those there are."
        raise PrimeError(self._unreadable.get(session_id, unknown))

    def find(self, reference: str) -> AgentInfo:
        """By its id, else its name, else the start of its id. An archived namesake gives way."""
        self.scan()
        if self.known(reference) or not reference:
            return self.get(reference)
        found = self.roster.named(reference)
        named = [row for row in found if row.name == reference]
        matches = [row for row in named if not row.archived] or named or found
        if len(matches) > 1:
            ids = ", ".join(match.session_id[:8] for match in matches[:5])
            raise PrimeError(f"{reference} could mean {len(matches)} sessions; give an id: {ids}.")
        return self.get(matches[0].session_id if matches else reference)

    def children(self, parent_id: str) -> list[AgentInfo]:
        """Oldest first."""
        tree = self._held.get(parent_id)
        return tree.children(parent_id) if tree else self.roster.children(parent_id)

    def subtree(self, session_id: str) -> list[AgentInfo]:
        """That agent, then its descendants, parents before their children."""
        found = [self.get(session_id)]
        for info in found:
            found += self._below(info)
        return found

    def listing(self, params: AgentsParams) -> list[AgentInfo]:
        held, (rows, _) = self._held, self._listed(params)
        return [held[key].rows[key] if key in held else parsed(json) for key, json, _ in rows]

    def encoded_listing(self, params: AgentsParams) -> Encoded:
        """An `Agents`. Its rows are not parsed, which would take ten times as long."""
        rows, more = self._listed(params)
        return Encoded(f'{{"agents":[{",".join(row.json for row in rows)}],"more":{more}}}')

    def ancestors(self, info: AgentInfo) -> list[AgentInfo]:
        """From its parent up to the root."""
        found: dict[str, AgentInfo] = {}
        while (above := info.parent_id) and above not in found and (parent := self.known(above)):
            found[above] = info = parent
        return list(found.values())

    def put(self, info: AgentInfo) -> list[AgentInfo]:
        """Returns it, and those of its ancestors whose sums have changed with it."""
        tree = self._hold(info.root_id)
        known = tree.rows.get(info.session_id)
        self._remember(info)
        tree.sum_up(info)
        changed = [info]
        if not known or _summed(known) != _summed(info):
            changed += self.ancestors(info)
        for member in changed[1:]:
            tree.sum_up(member)
        self.roster.put(changed)
        self._let_go(info.root_id)
        if info.archived != bool(known and known.archived):
            for tell in self.on_archived:
                tell(info.session_id)
        return changed

    def scan(self) -> None:
        """Index the logs that other programs have added or removed."""
        self._update(self._read_each(self._oldest_first(self._new_logs())))

    async def scan_in_turns(self) -> None:
        """The same, with other tasks running meanwhile if there are many."""
        if len(new := self._new_logs()) > _MOST_AT_ONCE:
            self._scanned_at = 0  # Whoever asks meanwhile must not miss them.
            logs = await run_sync(self._oldest_first, new)
            # A few at a time: a collection would hold the loop while it went through all the rows.
            for at in range(0, len(logs), _IN_A_TURN):
                found = await run_sync(self._read_each, logs[at : at + _IN_A_TURN])
                self._update([info for info in found if not self.known(info.session_id)])
            self._scanned_at = 0  # Some may have gone since they were read.
            self.scan()
            await anyio.sleep(0.001)  # A request takes several rounds of the loop.
        else:
            self._update(self._read_each(self._oldest_first(new)))

    def erase(self) -> None:
        """Drop the rows of logs that are gone, and leave no trace of them in the file."""
        self._scanned_at = 0
        self.scan()
        self.roster.compact()

    def catch_up(self) -> list[AgentInfo]:
        """Index the turns that began while no daemon ran, or just before a crash.

        Returns the rows that have changed.
        """
        self.scan()
        changed = []
        for session_id in os.listdir(self._paths.open_turns):
            if (info := self.known(session_id)) and info.state != "running":
                changed += self.put(info.model_copy(update={"state": "running"}))
        return changed

    async def close(self) -> None:
        self.roster.flush()

    def _listed(self, params: AgentsParams) -> tuple[list[Listed], int]:
        self.scan()
        if params.parent_id is not None:
            self.get(params.parent_id)
        page, more = self.roster.level(params)
        found, pending = [], page[::-1]
        while pending:
            found.append(row := pending.pop())
            if params.descendants and row.has_children and row.session_id != params.parent_id:
                below = AgentsParams(parent_id=row.session_id, archived=params.archived)
                pending += self.roster.level(below)[0][::-1]
        return found, more

    def _below(self, info: AgentInfo) -> list[AgentInfo]:
        has_any = info.child_count or info.archived_child_count
        return self.children(info.session_id) if has_any else []

    def _oldest_first(self, logs: Iterable[str]) -> list[str]:
        ages = {}
        for session_id in in_turns(logs):
            ages[session_id] = 0
            with suppress(OSError):  # `_read` will meet it too.
                ages[session_id] = self._paths.log(session_id).stat().st_mtime_ns
        return sorted(ages, key=ages.__getitem__)

    def _read_each(self, logs: Iterable[str]) -> list[AgentInfo]:
        return list(filter(None, map(self._read, in_turns(logs))))

    def _new_logs(self) -> set[str]:
        """It forgets those that are gone."""
        changed_at = self._paths.sessions.stat().st_mtime_ns
        if changed_at == self._scanned_at and not self._unreadable:
            return set()
        self._scanned_at = changed_at
        self._unreadable.clear()
        names = os.listdir(self._paths.sessions)
        present = {name.removesuffix(".jsonl") for name in names if name.endswith(".jsonl")}
        indexed = set(self.roster.ids())
        if gone := list(filter(None, map(self.known, indexed - present))):
            self._forget(gone)
        return present - indexed

    def _forget(self, gone: list[AgentInfo]) -> None:
        trees = {info.root_id: self._hold(info.root_id) for info in gone}
        for info in gone:
            self._held.pop(info.session_id).remove(info.session_id)
        self.roster.remove(info.session_id for info in gone)
        self._update(list(filter(None, (self.known(info.parent_id or "") for info in gone))))
        for root_id in trees:
            self._let_go(root_id)

    def _update(self, rows: list[AgentInfo]) -> None:
        """Store many rows, and sum up each of them and of their ancestors once."""
        for info in rows:
            self._remember(info)
        lines = [[info, *self.ancestors(info)] for info in rows]
        depths = {a.session_id: len(line) - n for line in lines for n, a in enumerate(line)}
        changed = {a.session_id: a for a in (*rows, *(a for line in lines for a in line))}
        for session_id in sorted(changed, key=depths.__getitem__, reverse=True):
            self._hold(changed[session_id].root_id).sum_up(changed[session_id])
        if changed:
            self.roster.put(list(changed.values()))
        for root_id in {info.root_id for info in changed.values()}:
            self._let_go(root_id)

    def _hold(self, root_id: str) -> _Tree:
        if root_id not in self._trees:
            rows = self.roster.tree(root_id)
            self._trees[root_id] = _Tree()
            for info in rows:
                self._remember(info)
        return self._trees[root_id]

    def _remember(self, info: AgentInfo) -> None:
        self._held[info.session_id] = tree = self._hold(info.root_id)
        tree.add(info)

    def _let_go(self, root_id: str) -> None:
        if (tree := self._trees.get(root_id)) and all(map(rests, tree.rows.values())):
            for session_id in self._trees.pop(root_id).rows:
                self._held.pop(session_id, None)

    def _refill(self) -> None:
        self.roster.put(self.active())
        self._scanned_at, self._is_refilling = 0, True
        try:
            self.scan()
        finally:
            self._is_refilling = False

    def _read(self, session_id: str) -> AgentInfo | None:
        path = self._paths.log(session_id)
        try:
            header, first_prompt = opening(path)
            modified = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            if header.id != session_id:
                raise PrimeError(f"{path} is another session's log; use `prime-lsp import` on it.")
            marks = marks_in(path) if self._is_refilling else Marks()
        except (PrimeError, OSError) as error:
            self._unreadable[session_id] = str(error)
            return None
        return AgentInfo(
            session_id=session_id,
            name=marks.name or header.name or first_prompt or "New session",
            parent_id=header.parent_id,
            root_id=header.root_id or session_id,
            cwd=header.cwd,
            origin=header.confinement and header.confinement.origin,
            host=header.host,
            last_activity=timestamp(modified),
            archived=marks.archived,
            usage=marks.usage,
            wake_at=timestamp() if marks.heartbeats else None,  # Its worker knows the real time.
        )


def _count_below(info: AgentInfo, children: list[AgentInfo]) -> None:
    info.needs_user = info.is_asking + sum(c.needs_user for c in children)
    info.running_below = sum((c.state == "running") + c.running_below for c in children)
    info.can_stop = _has_work(info) or any(c.can_stop for c in children)
    info.badges = badges(info)


def _has_work(info: AgentInfo) -> bool:
    """A preview waits for an answer too, but there is nothing to stop."""
    is_held = info.question or (info.approval and not info.approval.refinement_id)
    return info.state == "running" or info.waiting or bool(is_held or info.tasks)


def _summed(info: AgentInfo) -> tuple[object, ...]:
    """What its ancestors' rows depend on."""
    return info.usage, info.archived, info.state == "running", info.is_asking, _has_work(info)
