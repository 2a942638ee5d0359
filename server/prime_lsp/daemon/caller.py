"""Whoever is at the other end of a connection to the daemon."""

from dataclasses import dataclass, field
from pathlib import Path

from prime_lsp.client.connection import Connection
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.environment import Environment


@dataclass(eq=False)
class Caller:
    """A front end or a worker, as it introduced itself."""

    connection: Connection
    """`connection.call` and `connection.notify` reach what it serves."""
    pid: int = 0
    cwd: Path = Path("/")
    folders: list[Path] = field(default_factory=list)
    """The projects for whose sessions it may supply an environment unasked."""
    environment: Environment = field(default_factory=Environment)
    worker_for: str | None = None

    def directory(self, cwd: str | None) -> Path:
        """The one given, which may be relative, or else the caller's own."""
        directory = (self.cwd / (cwd or "")).resolve()
        if not directory.is_dir():
            raise PrimeError(f"{directory} is not a directory; create it or choose another.")
        return directory
