"""An agent's side of a request that has to be retried: the wait, and what the user sees of it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from prime_lsp.agent.shared import Relations, Shared
from prime_lsp.agent.turn_state import TurnState
from prime_lsp.protocol.public.models import Wait
from prime_lsp.protocol.stored.messages import Usage

_RETRYING = "Retrying in "


class ModelSwitched(Exception):
    """The user chose another model while a request waited, so it must be made afresh."""


@dataclass(eq=False)
class AgentSender:
    """The `Sender` of one request."""

    _session_id: str
    _turn: TurnState
    _shared: Shared
    _relations: Relations
    _on_spent: Callable[[Usage], None]
    _ending: Exception | None = None
    _sleep: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    def is_unattended(self) -> bool:
        return self._relations.is_unattended(self._session_id)

    def spent(self, usage: Usage) -> None:
        self._on_spent(usage)

    async def wait(self, wait: Wait) -> None:
        if self._ending is None:
            if wait.is_outage:
                self._announce(wait)
            await self._sleep_visibly(wait)
        if self._ending:
            raise self._ending
        self._relations.check_budget(self._session_id)

    def end(self, error: Exception) -> None:
        """Make the present wait raise `error`, or else the next."""
        self._ending = error
        self._sleep.cancel()

    def close(self) -> None:
        for waiting in self._shared.outages.values():
            waiting.discard(self)

    async def _sleep_visibly(self, wait: Wait) -> None:
        before = self._turn.activity
        so_far = f" ({_duration(wait.elapsed)} so far)" if wait.elapsed >= 1 else ""
        shown = f"{_RETRYING}{_duration(wait.seconds)}{so_far}: {wait.cause}"
        # Of requests that wait together, the first shows its wait and restores the activity.
        if not (before or "").startswith(_RETRYING):
            self._turn.set_activity(shown)
        try:
            with anyio.CancelScope() as self._sleep:
                await anyio.sleep(wait.seconds)
        finally:
            if self._turn.activity is shown:
                self._turn.set_activity(before)

    def _announce(self, wait: Wait) -> None:
        waiting = self._shared.outages[wait.provider]
        if not waiting:
            text = f"{wait.cause}; waiting for it for up to {_duration(wait.left)}."
            self._relations.notify_root(self._session_id, text)
        waiting.add(self)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.0f} h"
