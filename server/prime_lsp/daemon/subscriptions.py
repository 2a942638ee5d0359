"""Who hears which events, and the snapshot from which a listener starts."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from anyio.abc import TaskGroup

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.protocol.public.agents import AgentInfo
from prime_lsp.protocol.public.events import (
    AgentEvent,
    AttachParams,
    ChangedEvent,
    DeltaEvent,
    Entry,
    EntryEvent,
    Event,
    ResetEvent,
    Snapshot,
)
from prime_lsp.sessions.paging import page
from prime_lsp.settings.paths import Paths

_LONGEST_BACKLOG = 4 * 1024 * 1024


@dataclass
class _Listener:
    attached: set[str] = field(default_factory=set)
    lists_agents: bool = False
    lagging: bool = False


class Subscriptions:
    def __init__(self, paths: Paths, index: SessionIndex, tasks: TaskGroup) -> None:
        self._paths = paths
        self._index = index
        self._tasks = tasks
        self.on_agent: list[Callable[[AgentInfo], None]] = []
        self._listeners: dict[Caller, _Listener] = {}
        self._seq: Counter[str] = Counter()
        self._live: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        """Entries that are not in the log, because they are still under way."""

    def join(self, caller: Caller) -> None:
        self._listeners[caller] = _Listener()

    def leave(self, caller: Caller) -> None:
        self._listeners.pop(caller, None)

    def follow_agents(self, caller: Caller) -> None:
        if listener := self._listeners.get(caller):
            listener.lists_agents = True

    def attach(self, caller: Caller, session_id: str) -> None:
        if listener := self._listeners.get(caller):
            listener.attached.add(session_id)

    def detach(self, caller: Caller, session_id: str) -> None:
        if listener := self._listeners.get(caller):
            listener.attached.discard(session_id)

    def snapshot(self, params: AttachParams) -> Snapshot:
        info = self._index.get(params.session_id)
        live = self._live.get(info.session_id, {})
        before = None if params.before in live else params.before
        entries, has_more = page(self._paths.log(info.session_id), before, params.limit)
        if params.before is None:
            # The log can be ahead of the events. The live text is what the next delta extends.
            entries = list(({entry.id: entry for entry in entries} | live).values())
        return Snapshot(
            entries=entries[-params.limit :],
            state=info.state,
            agent=info,
            ancestors=self._index.ancestors(info)[::-1],
            children=[c for c in self._index.children(info.session_id) if not c.archived],
            has_more=has_more or len(entries) > params.limit,
            seq=self._seq[info.session_id],
        )

    def publish(self, event: Event) -> None:
        if isinstance(event, AgentEvent):
            for info in self._index.put(event.agent):
                self._send(AgentEvent(session_id=info.session_id, agent=info))
            for callback in self.on_agent:
                callback(event.agent)
            return
        self._track(event)
        self._send(event)

    def _track(self, event: Event) -> None:
        if isinstance(event, ResetEvent):
            self._live.pop(event.session_id, None)
        elif isinstance(event, EntryEvent) and event.entry.status == "running":
            self._live[event.session_id] = {event.entry.id: event.entry}
        elif isinstance(event, EntryEvent):
            self._live.get(event.session_id, {}).pop(event.entry.id, None)
        elif isinstance(event, DeltaEvent) and (
            entry := self._live[event.session_id].get(event.id)
        ):
            setattr(entry, event.field, getattr(entry, event.field) + event.text)

    def _send(self, event: Event) -> None:
        self._seq[event.session_id] += 1
        event.seq = self._seq[event.session_id]
        hearers = [item for item in self._listeners.items() if self._hears(item[1], event)]
        wire = event.wire() if hearers else {}
        for caller, listener in hearers:
            if caller.connection.backlog > _LONGEST_BACKLOG:
                listener.lagging = True
                self._tasks.start_soon(self._resynchronise, caller, listener)
            else:
                caller.connection.publish(wire)

    def _hears(self, listener: _Listener, event: Event) -> bool:
        if listener.lagging:
            return False
        if event.session_id in listener.attached or isinstance(event, ChangedEvent):
            return True
        return isinstance(event, AgentEvent) and (
            listener.lists_agents
            or any(a.session_id in listener.attached for a in self._index.ancestors(event.agent))
        )

    async def _resynchronise(self, caller: Caller, listener: _Listener) -> None:
        """A slow client misses events, and starts again from a snapshot once it has caught up."""
        await caller.connection.drained()
        listener.lagging = False
        for session_id in [*listener.attached, *([""] if listener.lists_agents else [])]:
            reset = ResetEvent(session_id=session_id, seq=self._seq[session_id] + 1)
            self._seq[session_id] += 1
            caller.connection.publish(reset.wire())
