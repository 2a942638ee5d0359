"""Sending a command's first request before it imports asyncio and the protocol's models.

Those imports take longer than the start of a session, so they are better done while the model
answers. `DaemonClient.take_over` then carries on with the same connection.
"""

import json
import os
import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from prime_lsp import __version__
from prime_lsp.settings import installation, process
from prime_lsp.settings.paths import Paths

REQUEST_ID = -1

_TIMEOUT_SECONDS = 5


def greet(paths: Paths) -> socket.socket | None:
    """A connection to a daemon that need not be replaced. Any trouble is left to `DaemonClient`."""
    with suppress(OSError, ValueError), ExitStack() as unless_welcome:
        link = unless_welcome.enter_context(socket.socket(socket.AF_UNIX))
        link.settimeout(_TIMEOUT_SECONDS)
        link.connect(str(paths.socket))
        hello = {
            "version": __version__,
            "token": paths.token_file.read_text(),
            "pid": os.getpid(),
            "cwd": os.getcwd(),
            "env": dict(os.environ),
            "process": process.current(),
        }
        send(link, "daemon.hello", hello)
        with link.makefile("rb", buffering=0) as frames:  # What follows is for the next reader.
            welcome = json.loads(frames.readline()).get("result", {})
        if welcome.get("version") == __version__ and not should_replace(welcome):
            link.settimeout(None)
            unless_welcome.pop_all()
            return link
    return None


def should_replace(welcome: Mapping[str, Any]) -> bool:
    """Whether the daemon that sent this welcome should make way for one that we start."""
    if welcome.get("restricted") and installation.is_same_as(welcome["build"]):
        return True
    return installation.is_newer_than(welcome.get("build"))


def send(link: socket.socket, method: str, params: Mapping[str, object]) -> None:
    """A connection that has broken shows when the answer is read."""
    request = {"jsonrpc": "2.0", "id": REQUEST_ID, "method": method, "params": params}
    with suppress(ConnectionError):
        link.sendall(f"{json.dumps(request)}\n".encode())
