"""The Jupyter channels to one kernel."""

import asyncio
import functools
import json
import resource
import secrets
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import zmq
from jupyter_client.session import Session

Content = dict[str, Any]

_KINDS = {"shell": zmq.DEALER, "control": zmq.DEALER, "iopub": zmq.SUB}
_DESCRIPTORS = 10_240
"""The most that macOS gives a process."""


class Channels:
    """The listening sockets are made here and handed to the kernel.

    So there is no wait for the kernel to bind, and it needs no right to write among the sockets.
    """

    def __init__(self, directory: Path, on_comm: Callable[[Content], None]) -> None:
        self.key = secrets.token_hex(32)
        self.listeners: list[socket.socket] = []
        self._session = Session(key=self.key.encode(), digest_history_size=0, pack=_pack)
        self._on_comm = on_comm
        self._loop = asyncio.get_running_loop()
        self._replies: dict[str, asyncio.Future[Content | None]] = {}
        self._sockets: dict[str, zmq.Socket[bytes]] = {}
        self._files: list[Path] = []
        self._directory = directory

    def open(self) -> None:
        stem = secrets.token_hex(6)
        for name, kind in _KINDS.items():
            file = self._directory / f"{stem}.{name}"
            self._files.append(file)
            listener = socket.socket(socket.AF_UNIX)
            self.listeners.append(listener)
            listener.bind(str(file))
            listener.listen()
            channel: zmq.Socket[bytes] = _context().socket(kind)
            self._sockets[name] = channel
            channel.linger = channel.sndhwm = channel.rcvhwm = 0
            if kind == zmq.SUB:
                channel.subscribe(b"")
            channel.connect(f"ipc://{file}")
            self._loop.add_reader(channel.fileno(), self._receive, channel)
            self._receive(channel)

    def seal(self) -> None:
        """Once every channel is connected, nobody else needs a way to these sockets."""
        for file in self._files:
            file.unlink(missing_ok=True)

    def request(
        self, channel: Literal["shell", "control"], kind: str, content: Content
    ) -> asyncio.Future[Content | None]:
        """The reply's content, or None if the channels close first."""
        reply: asyncio.Future[Content | None] = self._loop.create_future()
        if self._sockets:
            message = self._session.msg(kind, content)
            self._replies[message["msg_id"]] = reply
            self._send(channel, message)
        else:
            reply.set_result(None)
        return reply

    def send_comm(self, data: Content) -> None:
        """On the control channel, since the shell channel is busy with the cell that asked."""
        if self._sockets:
            self._send("control", self._session.msg("comm_msg", {"comm_id": "host", "data": data}))

    def close(self) -> None:
        self.seal()
        for listener in self.listeners:
            listener.close()
        while self._sockets:
            _, channel = self._sockets.popitem()
            self._loop.remove_reader(channel.fileno())
            channel.close()
        while self._replies:
            _, reply = self._replies.popitem()
            if not reply.done():
                reply.set_result(None)

    def _send(self, name: str, message: Content) -> None:
        channel = self._sockets[name]
        channel.send_multipart(self._session.serialize(message), zmq.DONTWAIT)
        # ZeroMQ signals only changes, and a send may use up the signal of an arrival.
        self._receive(channel)

    def _receive(self, channel: zmq.Socket[bytes]) -> None:
        while not channel.closed and int(channel.get(zmq.EVENTS)) & zmq.POLLIN:
            _, frames = self._session.feed_identities(channel.recv_multipart())
            message = self._session.deserialize(frames)
            if message["msg_type"] == "comm_msg":
                self._on_comm(message["content"]["data"])
                continue
            reply = self._replies.pop(message["parent_header"].get("msg_id"), None)
            if reply and not reply.done():
                reply.set_result(message["content"])


@functools.cache
def _context() -> zmq.Context[zmq.Socket[bytes]]:
    """With room for a large tree: a kernel takes eight descriptors, of the usual 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    context = zmq.Context()
    context.set(zmq.MAX_SOCKETS, _DESCRIPTORS // 2)
    return context


def _pack(value: object) -> bytes:
    return json.dumps(value, default=str).encode()
