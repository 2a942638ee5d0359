"""JSON-RPC between two of our processes: a message a line, with requests in both directions."""

import asyncio
import itertools
import json
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from pydantic import ValidationError

from prime_lsp.protocol.base import Encoded, Model
from prime_lsp.protocol.command import Command, P, R
from prime_lsp.protocol.errors import Disconnected, PrimeError, explain_invalid
from prime_lsp.protocol.public.events import EVENT_METHOD
from prime_lsp.settings.errors import SettingsError

MAX_FRAME_BYTES = 128 * 1024 * 1024

_FAILED, _DISCONNECTED = -32000, -32001
_LOST = "A prime-lsp process ended before it answered; check, and try again."

_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)

Dispatch = Callable[[str, Any], Awaitable[Model | Encoded]]

logger = logging.getLogger(__name__)


class NotSent(Disconnected):
    """The peer had gone before the call, which therefore did not run."""


class Connection:
    """Handlers start in the order that messages came, and finish even if the peer has gone.

    Answers and events keep their order: a caller runs until its next wait before the next event.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}

    @property
    def closed(self) -> bool:
        return self._writer.is_closing()

    @property
    def backlog(self) -> int:
        """Bytes that the peer has yet to read."""
        return self._writer.transport.get_write_buffer_size()

    async def drained(self) -> None:
        with suppress(ConnectionError):
            await self._writer.drain()

    def close(self) -> None:
        self._writer.close()

    def refuse_input(self) -> None:
        """Make the peer's writes fail from now on, so that it knows that they were not read."""
        with suppress(OSError):
            self._writer.get_extra_info("socket").shutdown(socket.SHUT_RD)

    async def call(self, command: Command[P, R], params: P) -> R:
        request = next(self._ids)
        self._send({"id": request, "method": command.name, "params": params.wire()})
        if self.closed:  # Also when this write was the first to find the peer gone.
            raise NotSent(_LOST)
        return await self.result(command, request)

    async def result(self, command: Command[P, R], request: int) -> R:
        """Of a request that has been sent, and whose answer `serve` has not yet read."""
        answer = self._waiting[request] = asyncio.get_running_loop().create_future()
        try:
            response = await answer
        finally:
            del self._waiting[request]
        if error := response.get("error"):
            raise (Disconnected if error["code"] == _DISCONNECTED else PrimeError)(error["message"])
        return command.result.model_validate(response["result"])

    def notify(self, command: Command[P, Any], params: P) -> None:
        self._send({"method": command.name, "params": params.wire()})

    def publish(self, event: dict[str, Any]) -> None:
        self._send({"method": EVENT_METHOD, "params": event})

    async def serve(
        self, tasks: TaskGroup, dispatch: Dispatch, on_event: Callable[[Any], None]
    ) -> None:
        """Read until the peer goes away or breaks the framing."""
        try:
            while message := await self._receive():
                method = message.get("method")
                if method == EVENT_METHOD:
                    on_event(message.get("params"))
                elif method is not None:
                    tasks.start_soon(self._answer, dispatch, message)
                elif (answer := self._waiting.get(message["id"])) and not answer.done():
                    answer.set_result(message)
                    await asyncio.sleep(0)
                message = answer = None  # It may be large, and the next may be long in coming.
        finally:
            self._writer.transport.abort()
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_result({"error": {"code": _DISCONNECTED, "message": _LOST}})

    async def _receive(self) -> dict[str, Any] | None:
        try:
            message = json.loads(await self._reader.readuntil())
        except (asyncio.IncompleteReadError, ConnectionError):
            return None
        except (asyncio.LimitOverrunError, ValueError, RecursionError):
            message = None
        match message:
            case {"method": str()}:
                return dict(message)
            case {"id": int()} if "method" not in message:
                return dict(message)
        problem = f"Send JSON-RPC objects, one a line, of at most {MAX_FRAME_BYTES:,} bytes."
        self._send({"id": None, "error": {"code": -32700, "message": problem}})
        return None

    async def _answer(self, dispatch: Dispatch, request: dict[str, Any]) -> None:
        try:
            result = await dispatch(request["method"], request.get("params") or {})
            if "id" not in request:
                return
            if isinstance(result, Encoded):
                head = _ENCODER.encode({"jsonrpc": "2.0", "id": request["id"]})[:-1]
                self._write(f'{head},"result":{result.json}}}\n'.encode())
            elif result.is_bulky():
                self._write(await run_sync(_bulky_answer, request["id"], result))
            else:
                self._send({"id": request["id"], "result": result.wire()})
        except Exception as error:  # noqa: BLE001 - the caller is told, and this process goes on
            code = _DISCONNECTED if isinstance(error, Disconnected) else _FAILED
            message = _explain(request["method"], error)
            if "id" in request:
                self._send({"id": request["id"], "error": {"code": code, "message": message}})

    def _send(self, message: dict[str, Any]) -> None:
        self._write(_ENCODER.encode({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _write(self, frame: bytes | bytearray) -> None:
        if len(frame) > MAX_FRAME_BYTES:
            raise PrimeError(f"That is over the limit of {MAX_FRAME_BYTES >> 20} MiB; send less.")
        if not self.closed:
            self._writer.write(frame)


def _bulky_answer(request: object, result: Model) -> bytearray:
    """`iterencode` is written in Python, so unlike `encode` it lets other threads run."""
    frame = bytearray()
    for piece in _ENCODER.iterencode({"jsonrpc": "2.0", "id": request, "result": result.wire()}):
        frame += piece.encode()
    frame += b"\n"
    return frame


def _explain(method: str, error: Exception) -> str:
    if isinstance(error, PrimeError | SettingsError):
        return str(error)
    if isinstance(error, ValidationError):
        return f"{method} got a wrong argument ({explain_invalid(error)}); correct it."
    logger.error("%s failed", method, exc_info=error)
    return f"{method} failed ({type(error).__name__}: {error}); daemon.log has the details."
