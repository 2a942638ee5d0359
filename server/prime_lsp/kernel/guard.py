"""What a kernel needs from its agent: decisions on access, and the secrets to redact."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from prime_lsp.settings.secrets import Secrets
from prime_lsp.supervision.access import Grant, Need


async def _refuse(need: Need, program: str) -> None:
    return None


@dataclass(eq=False)
class Guard:
    """By default it refuses everything that takes approval."""

    secrets: Secrets = field(default_factory=Secrets)
    has: Callable[[Need], bool] = lambda need: False
    """Whether the user has allowed it already."""
    ask: Callable[[Need, str], Awaitable[Grant | None]] = _refuse
    on_changes: Callable[[], None] = lambda: None
    """The kernel's supervisor has left new records for the daemon."""
    refusals: int = 0
    _asking: int = 0
    _since: float = 0
    _waited: float = 0

    async def permit(self, need: Need, program: str) -> Grant | None:
        """What allows it, after asking the user if need be."""
        self._waited, self._since = self.waited, time.monotonic()
        self._asking += 1
        try:
            grant = await self.ask(need, program)
        finally:
            self._waited, self._since = self.waited, time.monotonic()
            self._asking -= 1
        self.refusals += grant is None
        return grant

    @property
    def waited(self) -> float:
        """The seconds for which anything has waited for the user, which no time limit counts."""
        return self._waited + (time.monotonic() - self._since if self._asking else 0)
