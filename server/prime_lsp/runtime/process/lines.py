"""The messages between a worker, a warden and a keeper: a JSON list on each line."""

import json
import socket
from contextlib import suppress
from typing import Any


class Lines:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._heard = b""

    def send(self, *message: object) -> None:
        with suppress(OSError):  # `receive` sees the same.
            self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> list[list[Any]] | None:
        """Call it when the connection is readable. None once the other end has closed."""
        data = b""
        with suppress(ConnectionError):
            data = self.connection.recv(2**16)
        *lines, self._heard = (self._heard + data).split(b"\n")
        return list(map(json.loads, lines)) if data else None
