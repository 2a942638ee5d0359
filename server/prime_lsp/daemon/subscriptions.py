"""Which client gets which events, and the snapshot from which it starts.

Nothing here awaits between taking a snapshot and sending it, so it has its place among the events.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from anyio.abc import TaskGroup

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.protocol.base import Encoded
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.daemon import Subscribed
from prime_lsp.protocol.public.agents import AgentInfo, AgentsParams
from prime_lsp.protocol.public.events import (
    AgentEvent,
    AttachParams,
    ChangedEvent,
    DeltaEvent,
    Entry,
    EntryEvent,
    Event,
    RemovedEvent,
    ResetEvent,
    Snapshot,
)
from prime_lsp.sessions.paging import page
from prime_lsp.settings.paths import Paths

_LONGEST_BACKLOG = 4 * 1024 * 1024
_BESIDE = ("command", "aside")


@dataclass
class _Listener:
    subscribed: Subscribed = field(default_factory=Subscribed)
    finished: dict[str, set[str]] = field(default_factory=dict)
    """By session, the entries that its snapshot held whole. The log can be ahead of the events."""
    lagging: bool = False


class Subscriptions:
    def __init__(self, paths: Paths, index: SessionIndex, tasks: TaskGroup) -> None:
        self._paths = paths
        self._index = index
        self._tasks = tasks
        self.on_agent: list[Callable[[AgentInfo], None]] = []
        self._listeners: dict[Caller, _Listener] = {}
        self._seq = 0
        self._live: dict[str, dict[str, Entry]] = {}
        """Entries that are not in the log, because they are still under way."""

    def join(self, caller: Caller) -> None:
        self._listeners[caller] = _Listener()

    def leave(self, caller: Caller) -> None:
        self._listeners.pop(caller, None)

    def list_agents(self, caller: Caller, params: AgentsParams) -> Encoded:
        rows = self._index.encoded_listing(params)
        if listener := self._listeners.get(caller):
            listener.subscribed.add_list(params)
        return rows

    def attach(self, caller: Caller, session_id: str) -> None:
        if listener := self._listeners.get(caller):
            listener.subscribed.add_session(session_id)

    def detach(self, caller: Caller, session_id: str) -> None:
        if listener := self._listeners.get(caller):
            listener.subscribed.sessions.pop(session_id, None)
            listener.finished.pop(session_id, None)

    def snapshot(self, caller: Caller, params: AttachParams) -> Snapshot:
        """The newest page also attaches the caller."""
        session_id = params.session_id
        info = self._index.get(session_id)
        live = self._live.get(session_id, {})
        before = None if params.before in live else params.before
        entries, has_more = page(self._paths.log(session_id), before, params.limit)
        if params.before is None:
            # The log can be ahead of the events. The live text is what the next delta extends.
            entries = list(({entry.id: entry for entry in entries} | live).values())
            if listener := self._listeners.get(caller):
                listener.subscribed.add_session(session_id, params.limit)
                listener.finished[session_id] = {e.id for e in entries if e.id not in live}
        else:
            self.attach(caller, session_id)
        below = self._index.listing(AgentsParams(parent_id=session_id, descendants=True))
        return Snapshot(
            entries=entries[-params.limit :],
            state=info.state,
            agent=info,
            ancestors=self._index.ancestors(info)[::-1],
            children=[agent for agent in below if agent.parent_id == session_id],
            deeper=[agent for agent in below if agent.parent_id != session_id],
            has_more=has_more or len(entries) > params.limit,
            seq=self._seq,
        )

    def resubscribe(self, caller: Caller, subscribed: Subscribed) -> None:
        """Add these subscriptions, and reset all that the caller has."""
        if listener := self._listeners.get(caller):
            listener.subscribed.sessions |= subscribed.sessions
            for params in subscribed.lists:
                listener.subscribed.add_list(params)
            self._reset_all(caller, listener)

    def catch_up(self) -> None:
        """Index and announce the turns whose start this daemon was not told of."""
        self._send_rows(self._index.catch_up())

    def publish(self, event: Event) -> None:
        if isinstance(event, AgentEvent):
            self._send_rows(self._index.put(event.agent))
            for callback in self.on_agent:
                callback(event.agent)
            return
        self._track(event)
        self._send(event)

    def remove(self, session_ids: list[str]) -> None:
        """These sessions have been deleted."""
        for session_id in session_ids:
            self._live.pop(session_id, None)
            for caller, listener in self._listeners.items():
                self.detach(caller, session_id)
                lists = listener.subscribed.lists
                lists[:] = [params for params in lists if params.parent_id != session_id]
            self._send(RemovedEvent(session_id=session_id))

    def _track(self, event: Event) -> None:
        if isinstance(event, ResetEvent):
            self._live.pop(event.session_id, None)
        elif isinstance(event, EntryEvent) and event.entry.status == "running":
            live = self._live.get(event.session_id, {})
            if event.entry.kind not in _BESIDE:  # An agent has one reply or cell at a time.
                live = {key: entry for key, entry in live.items() if entry.kind in _BESIDE}
            self._live[event.session_id] = live | {event.entry.id: event.entry}
        elif isinstance(event, EntryEvent):
            live = self._live.pop(event.session_id, {})
            live.pop(event.entry.id, None)
            if live:
                self._live[event.session_id] = live
        elif isinstance(event, DeltaEvent) and (
            entry := self._live.get(event.session_id, {}).get(event.id)
        ):
            setattr(entry, event.field, getattr(entry, event.field) + event.text)

    def _send_rows(self, rows: list[AgentInfo]) -> None:
        for info in rows:
            self._send(AgentEvent(session_id=info.session_id, agent=info))

    def _send(self, event: Event) -> None:
        self._seq += 1
        event.seq = self._seq
        hearers = [item for item in self._listeners.items() if self._hears(item[1], event)]
        wire = event.wire() if hearers else {}
        for caller, listener in hearers:
            if caller.connection.backlog > _LONGEST_BACKLOG:
                listener.lagging = True
                self._tasks.start_soon(self._resynchronise, caller, listener)
            elif isinstance(event, ResetEvent):
                self._reset(caller, listener, event.session_id)
            else:
                caller.connection.publish(wire)

    def _hears(self, listener: _Listener, event: Event) -> bool:
        attached = listener.subscribed.sessions
        if listener.lagging:
            return False
        if isinstance(event, EntryEvent | DeltaEvent):
            entry_id = event.entry.id if isinstance(event, EntryEvent) else event.id
            if entry_id in listener.finished.get(event.session_id, ()):
                return False
        if event.session_id in attached or isinstance(event, ChangedEvent | RemovedEvent):
            return True
        return isinstance(event, AgentEvent) and (
            bool(listener.subscribed.lists)
            or any(a.session_id in attached for a in self._index.ancestors(event.agent))
        )

    async def _resynchronise(self, caller: Caller, listener: _Listener) -> None:
        """A slow client misses events, and starts again from a snapshot once it has caught up."""
        await caller.connection.drained()
        listener.lagging = False
        self._reset_all(caller, listener)

    def _reset_all(self, caller: Caller, listener: _Listener) -> None:
        """The lists come first, since they replace every row that the client has."""
        subscribed = listener.subscribed
        for session_id in [*([""] if subscribed.lists else []), *subscribed.sessions]:
            self._seq += 1
            self._reset(caller, listener, session_id)

    def _reset(self, caller: Caller, listener: _Listener, session_id: str) -> None:
        reset = ResetEvent(session_id=session_id, seq=self._seq)
        try:
            if session_id:
                limit = listener.subscribed.sessions[session_id]
                params = AttachParams(session_id=session_id, limit=limit)
                reset.snapshot = self.snapshot(caller, params)
            else:
                reset.agents = self._listed(listener)
            caller.connection.publish(reset.wire())
        except (PrimeError, OSError):  # The log cannot be read, or the page is too large to send.
            caller.connection.publish(ResetEvent(session_id=session_id, seq=reset.seq).wire())

    def _listed(self, listener: _Listener) -> list[AgentInfo]:
        rows: dict[str, AgentInfo] = {}
        for params in listener.subscribed.lists:
            with suppress(PrimeError):  # The parent's log has been removed.
                rows |= {info.session_id: info for info in self._index.listing(params)}
        return list(rows.values())
