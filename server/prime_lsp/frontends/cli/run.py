"""Running one prompt to its end, as `-p` does."""

import asyncio
import json
import signal
import socket
import sys

from prime_lsp.client.daemon import DaemonClient
from prime_lsp.frontends.cli.outcome import FAILED, INTERRUPTED, LIMIT_REACHED, complain
from prime_lsp.frontends.cli.progress import Progress
from prime_lsp.protocol.base import SessionParams
from prime_lsp.protocol.public.agents import ABORT
from prime_lsp.protocol.public.chat import CHAT, WAIT, ChatParams
from prime_lsp.protocol.public.events import (
    ATTACH,
    AgentEvent,
    AttachParams,
    EntryEvent,
    Event,
    ResetEvent,
)
from prime_lsp.protocol.public.unattended import RunResult
from prime_lsp.text.terminal import printable

_EXIT_STATUS = {"done": 0, "error": FAILED, "limit": LIMIT_REACHED, "aborted": INTERRUPTED}


class Run:
    def __init__(self, as_json: bool) -> None:
        self.accepted = False
        """The prompt is in a session's log."""
        self._as_json = as_json
        self._progress = Progress() if sys.stderr.isatty() and not as_json else None
        self._client: DaemonClient | None = None
        self._session_id: str | None = None
        self._tree: set[str] = set()
        self._turn_ran = False

    async def until_settled(
        self, client: DaemonClient, params: ChatParams, sent_on: socket.socket | None
    ) -> int:
        """With `sent_on`, the prompt has been sent on that connection already."""
        self._client, self._session_id = client, params.session_id
        interrupted = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, _once, interrupted)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        sent = await (
            client.take_over(sent_on, CHAT, params) if sent_on else client.call(CHAT, params)
        )
        self.accepted, self._session_id = True, sent.session_id
        if sent.reply and not self._as_json:
            self._clear()
            print(printable(sent.reply), flush=True)
        if not sent.session_id:
            self._write_result({"outcome": "done", "answer": sent.reply or ""})
            return 0
        session = SessionParams(session_id=sent.session_id)
        aborting = asyncio.create_task(_abort_when(interrupted, client, session))
        try:
            result = await client.call(WAIT, session)
        finally:
            aborting.cancel()
        if params.text.startswith("/") and not self._turn_ran:
            result.outcome, result.reason = "done", None
            result.answer = (sent.reply or "") if self._as_json else ""
        self._conclude(result)
        return _EXIT_STATUS[result.outcome]

    def failed(self, reason: str) -> None:
        self._clear()
        complain(reason)
        self._write_result({"outcome": "error", "reason": reason})

    def show(self, event: Event) -> None:
        if self._client is None or not self._is_ours(event):
            return
        if isinstance(event, ResetEvent) and event.session_id:
            # A new daemon does not know who was attached.
            self._client.call_soon(ATTACH, AttachParams(session_id=event.session_id, limit=1))
        if isinstance(event, EntryEvent):
            self._turn_ran |= event.entry.kind in ("user", "assistant")
        elif isinstance(event, AgentEvent):
            self._turn_ran |= event.agent.state == "running"
        if self._as_json:
            print(json.dumps(event.wire()), flush=True)
        elif self._progress:
            self._progress.show(event)
        elif isinstance(event, EntryEvent) and event.entry.kind == "notice":  # noqa: SIM102
            if event.entry.status == "ok":
                complain(event.entry.text)

    def _is_ours(self, event: Event) -> bool:
        """Every client hears some events of other sessions, and more once it has listed them."""
        if isinstance(event, AgentEvent):
            self._session_id = self._session_id or event.session_id
            if self._session_id in (event.session_id, event.agent.root_id) or (
                event.agent.parent_id in self._tree
            ):
                self._tree.add(event.session_id)
        return event.session_id in self._tree or event.session_id == self._session_id

    def _conclude(self, result: RunResult) -> None:
        self._clear()
        if self._as_json:
            self._write_result(result.wire())
            return
        if result.answer and not (self._progress and self._progress.streams_answer):
            print(printable(result.answer), flush=True)
        if result.reason:
            complain(result.reason)
        if result.outcome == "error":
            resume = f"prime-lsp -p -r {result.session_id[:8]}"
            print(f"The session is saved; `{resume}` goes on with it.", file=sys.stderr)

    def _clear(self) -> None:
        if self._progress:
            self._progress.clear()

    def _write_result(self, fields: dict[str, object]) -> None:
        if self._as_json:
            print(
                json.dumps({"type": "result", "sessionId": self._session_id} | fields), flush=True
            )


def _once(interrupted: asyncio.Event) -> None:
    """A second Control-C ends this process without waiting for the agent to stop."""
    asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)
    interrupted.set()


async def _abort_when(event: asyncio.Event, client: DaemonClient, session: SessionParams) -> None:
    await event.wait()
    client.call_soon(ABORT, session)
