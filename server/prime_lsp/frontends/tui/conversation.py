"""The session on show: a snapshot of its transcript, kept current by events."""

import itertools

from prime_lsp.client.daemon import DaemonClient
from prime_lsp.frontends.tui.roster import Roster
from prime_lsp.protocol.base import SessionParams, timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import AgentInfo
from prime_lsp.protocol.public.events import (
    ATTACH,
    DETACH,
    AttachParams,
    DeltaEvent,
    Entry,
    EntryEvent,
)

_NOTE = "note "


class Conversation:
    def __init__(self, client: DaemonClient, roster: Roster) -> None:
        self.id: str | None = None
        self.entries: dict[str, Entry] = {}
        """Oldest first. One that changes is replaced, never altered."""
        self.has_more = False
        self.opening: str | None = None
        """The session whose snapshot is awaited."""
        self.visit = 0
        """Rises whenever another session, or none, comes on show."""
        self._client = client
        self._roster = roster
        self._held: list[EntryEvent | DeltaEvent] = []
        self._notes = itertools.count()

    @property
    def agent(self) -> AgentInfo | None:
        return self._roster.get(self.id)

    def session(self) -> SessionParams:
        if self.id is None:
            raise PrimeError("There is no session yet; send a prompt, or choose one with ←.")
        return SessionParams(session_id=self.id)

    async def open(self, session_id: str) -> None:
        """Also for the session on show, when its copy is stale. The latest call wins."""
        held: list[EntryEvent | DeltaEvent] = []
        self.opening, self._held, asked_at = session_id, held, self._roster.clock
        try:
            snapshot = await self._client.call(ATTACH, AttachParams(session_id=session_id))
        finally:
            if self._held is held:
                self.opening = None
        if self._held is not held:
            return
        entries = snapshot.entries
        if self.id == session_id:
            newest = entries[-1].timestamp if entries else ""
            notes = (entry for entry in self.entries.values() if entry.id.startswith(_NOTE))
            entries += [note for note in notes if note.timestamp >= newest]
        else:
            self.leave()
        self._roster.learn([*snapshot.ancestors, snapshot.agent, *snapshot.children], asked_at)
        self.id, self.has_more = session_id, snapshot.has_more
        self.entries = {entry.id: entry for entry in entries}
        for event in held:
            if event.seq > snapshot.seq:
                self.apply(event)

    def leave(self) -> None:
        """The session goes on."""
        if self.id:
            self._client.call_soon(DETACH, self.session())
        self.id, self.opening, self.has_more = None, None, False
        self.entries, self._held = {}, []
        self.visit += 1

    def apply(self, event: EntryEvent | DeltaEvent) -> None:
        if event.session_id == self.opening:
            self._held.append(event)
        elif event.session_id != self.id:
            return
        elif isinstance(event, EntryEvent):
            self.entries[event.entry.id] = event.entry
        elif entry := self.entries.get(event.id):
            longer = getattr(entry, event.field) + event.text
            self.entries[event.id] = entry.model_copy(update={event.field: longer})

    async def load_older(self) -> None:
        entries = self.entries
        oldest = next((key for key in entries if not key.startswith(_NOTE)), None)
        if self.id and self.has_more and oldest:
            page = await self._client.call(ATTACH, AttachParams(session_id=self.id, before=oldest))
            if self.entries is entries:
                self.entries = {entry.id: entry for entry in page.entries} | entries
                self.has_more = page.has_more

    def forget_older(self, kept: int) -> None:
        """They can be loaded again."""
        if len(self.entries) > 2 * kept:
            self.entries, self.has_more = dict(list(self.entries.items())[-kept:]), True

    def note(self, text: str, is_error: bool = False) -> None:
        """Text for this terminal alone, which is not in the log."""
        key = f"{_NOTE}{next(self._notes)}"
        self.entries[key] = Entry(
            id=key,
            kind="notice",
            timestamp=timestamp(),
            text=text,
            status="error" if is_error else "ok",
        )
