"""Sends events on to the editor. One that falls behind is told to start afresh."""

from collections import deque

from prime_lsp.frontends.lsp.editor import Editor
from prime_lsp.frontends.lsp.stdio import Output
from prime_lsp.protocol.public.events import (
    EVENT_METHOD,
    AgentEvent,
    ChangedEvent,
    Event,
    ResetEvent,
)

_MAX_UNREAD_BYTES = 2**20


class Relay:
    def __init__(self, editor: Editor, output: Output) -> None:
        self._editor = editor
        self._output = output
        self._unread: deque[tuple[int, int]] = deque()
        """Where each event ends in the output, and its size. Answers are not held against it."""
        self._unread_bytes = 0
        self._owed: dict[tuple[str, str], Event] = {}
        """What stands in for the dropped events."""
        output.on_drained = self._catch_up

    def send(self, event: Event) -> None:
        while self._unread and self._unread[0][0] <= self._output.taken:
            self._unread_bytes -= self._unread.popleft()[1]
        if self._owed or self._unread_bytes > _MAX_UNREAD_BYTES:
            self._drop(event)
        else:
            self._write(event)

    def _write(self, event: Event) -> None:
        start = self._output.queued
        self._editor.protocol.notify(EVENT_METHOD, event.wire())
        size = self._output.queued - start
        self._unread.append((start + size, size))
        self._unread_bytes += size

    def _drop(self, event: Event) -> None:
        """Events that replace their forerunners need only their latest; the rest need a reset."""
        key: tuple[str, str]
        if isinstance(event, ChangedEvent):
            key = (event.session_id, event.topic)
        elif isinstance(event, AgentEvent):
            key = (event.session_id, event.agent.session_id)
        else:
            key = (event.session_id, "reset")
            event = ResetEvent(session_id=event.session_id, seq=event.seq)
        self._owed.pop(key, None)  # So that they go out in the order of `seq`.
        self._owed[key] = event

    def _catch_up(self) -> None:
        owed, self._owed = self._owed, {}
        for event in owed.values():
            self._write(event)
