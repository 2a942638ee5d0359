"""What a worker sends to have a kernel or a command started. Written in `kernel/backends/`."""

import json
import socket
from dataclasses import dataclass, field
from typing import Any

CHANNELS = ("shell", "control", "iopub")


@dataclass(frozen=True)
class Request:
    cwd: str
    env: dict[str, str]
    process: dict[str, Any]
    scratch: str
    audit_journal: str | None
    """Where the kernel notes its own writes, if it has no supervisor."""
    packages: list[str]
    """Directories to import from. `%pip` fills the first."""
    workspace: str
    snapshots: str
    context_file: str
    snapshot_limits: list[float]
    landlock: dict[str, Any] | None
    """The arguments of `linux.confine`."""
    supervision: dict[str, Any] | None
    output: int
    """The pipe that becomes standard output and error."""
    listeners: dict[str, int]
    """A listening socket for each channel of a kernel."""
    key: str = ""
    """Signs the Jupyter messages. It is in no file, where another kernel could read it."""
    command: list[str] = field(default_factory=list)
    """What to run once the sandbox is on. With a `key`, it reads this request from its input."""
    command_env: dict[str, str] = field(default_factory=dict)
    """A cell may have chosen these, so they must have no effect outside the sandbox."""
    is_fork_server: bool = False
    """The command forks kernels for those who connect to the one listener. See `warden.py`."""

    @classmethod
    def receive(cls, connection: socket.socket) -> "Request":
        _, (output, *listeners), _, _ = socket.recv_fds(connection, 1, 1 + len(CHANNELS))
        with connection.makefile("rb") as lines:
            fields = json.loads(lines.readline())
        return cls(**fields, output=output, listeners=dict(zip(CHANNELS, listeners, strict=False)))

    def send(self, connection: socket.socket) -> None:
        fields = {k: v for k, v in vars(self).items() if k not in ("output", "listeners")}
        socket.send_fds(connection, [b"r"], self.descriptors)
        connection.sendall(json.dumps(fields).encode() + b"\n")

    @property
    def descriptors(self) -> list[int]:
        return [self.output, *self.listeners.values()]
