"""What a worker sends to have a kernel started. Written in `kernel/backends/process.py`."""

import json
import socket
from dataclasses import dataclass
from typing import Any

CHANNELS = ("shell", "control", "iopub")


@dataclass(frozen=True)
class Request:
    cwd: str
    env: dict[str, str]
    process: dict[str, Any]
    key: str
    """Signs the Jupyter messages. It is in no file, where another kernel could read it."""
    scratch: str
    audit_journal: str | None
    """Where the kernel notes its own writes, if it has no supervisor."""
    packages: list[str]
    """Directories to import from. `%pip` fills the first."""
    snapshots: str
    context_file: str
    snapshot_limit: float
    landlock: dict[str, Any] | None
    """The arguments of `linux.confine`."""
    supervision: dict[str, Any] | None
    output: int
    """The pipe that becomes standard output and error."""
    listeners: dict[str, int]
    """A listening socket for each channel."""

    @classmethod
    def receive(cls, connection: socket.socket) -> "Request":
        _, (output, *listeners), _, _ = socket.recv_fds(connection, 1, 1 + len(CHANNELS))
        with connection.makefile("rb") as lines:
            fields = json.loads(lines.readline())
        return cls(**fields, output=output, listeners=dict(zip(CHANNELS, listeners, strict=True)))
