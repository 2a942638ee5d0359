"""How a service joins the daemon."""

import importlib
import pkgutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from prime_lsp.client.connection import Connection
from prime_lsp.protocol.environment import Environment

if TYPE_CHECKING:
    from prime_lsp.daemon.server import Daemon


@dataclass(eq=False)
class Caller:
    """A front end or a worker, as it introduced itself."""

    connection: Connection
    """`connection.call` and `connection.notify` reach what it serves."""
    pid: int = 0
    cwd: Path = Path("/")
    folders: list[Path] = field(default_factory=list)
    """Its directory, and those that an editor has open."""
    environment: Environment = field(default_factory=Environment)
    worker_for: str | None = None


class Service:
    """One concern of the daemon. A method marked `@handles` takes the params and the `Caller`."""

    def __init__(self, daemon: "Daemon") -> None:
        self.daemon = daemon

    def started(self) -> None:
        """Every service exists, and nobody has connected yet."""

    def disconnected(self, caller: Caller) -> None:
        """A front end or a worker has gone."""

    async def close(self) -> None:
        """The daemon is ending, and its workers have."""


def service_types() -> list[type[Service]]:
    package = importlib.import_module("prime_lsp.daemon.services")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return Service.__subclasses__()
