"""An agent's side of a request that has to be retried: the wait, and what the user sees of it."""

from collections import defaultdict
from typing import TYPE_CHECKING

import anyio

from prime_lsp.protocol.log import Spent
from prime_lsp.protocol.messages import Usage
from prime_lsp.protocol.models import Purpose, Wait

if TYPE_CHECKING:
    from prime_lsp.agent.agent import Agent
    from prime_lsp.agent.family import Family

_RETRYING = "Retrying in "


class ModelSwitched(Exception):
    """The user chose another model while a request waited, so it must be made afresh."""


class Outages(defaultdict[str, set["AgentSender"]]):
    """By provider, the requests that wait for it. A tree announces each outage once."""

    def __init__(self, family: "Family") -> None:
        super().__init__(set)


class AgentSender:
    """The `Sender` of one request."""

    def __init__(self, agent: "Agent", purpose: Purpose) -> None:
        self._agent = agent
        self._purpose = purpose
        self._ending: Exception | None = None
        self._sleep = anyio.CancelScope()

    def is_unattended(self) -> bool:
        family = self._agent.family
        for info in family.ancestors(self._agent.id):
            above = family.loaded.get(info.session_id)
            # An agent that was unloaded while it waited has long had no word from the user.
            if any(f.is_unattended() for f in above.features) if above else info.waiting:
                return True
        return False

    def spent(self, usage: Usage) -> None:
        self._agent.log.record(Spent(purpose=self._purpose, usage=usage))
        self._agent.feed.changed()

    async def wait(self, wait: Wait) -> None:
        agent = self._agent
        if self._ending is None:
            if wait.is_outage:
                self._announce(wait)
            await self._sleep_visibly(wait)
        if self._ending:
            raise self._ending
        agent.family.check_budget(agent)

    def end(self, error: Exception) -> None:
        """Make the present wait raise `error`, or else the next."""
        self._ending = error
        self._sleep.cancel()

    def close(self) -> None:
        for waiting in self._agent.family.shared(Outages).values():
            waiting.discard(self)

    async def _sleep_visibly(self, wait: Wait) -> None:
        agent, before = self._agent, self._agent.activity
        so_far = f" ({_duration(wait.elapsed)} so far)" if wait.elapsed >= 1 else ""
        shown = f"{_RETRYING}{_duration(wait.seconds)}{so_far}: {wait.cause}"
        # Of requests that wait together, the first shows its wait and restores the activity.
        if not (before or "").startswith(_RETRYING):
            agent.set_activity(shown)
        try:
            with anyio.CancelScope() as self._sleep:
                await anyio.sleep(wait.seconds)
        finally:
            if agent.activity is shown:
                agent.set_activity(before)

    def _announce(self, wait: Wait) -> None:
        family = self._agent.family
        waiting = family.shared(Outages)[wait.provider]
        if not waiting:
            root = family.loaded.get(family.root_id, self._agent)
            root.notify(f"{wait.cause}; waiting for it for up to {_duration(wait.left)}.")
        waiting.add(self)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.0f} h"
