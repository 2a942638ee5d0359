"""A lasting link to the daemon: it finds or starts one, and reconnects by itself."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self

import anyio
from anyio.abc import TaskGroup

from prime_lsp import __version__
from prime_lsp.client import fast_start
from prime_lsp.client.connection import MAX_FRAME_BYTES, Connection, NotSent
from prime_lsp.client.launch import start_daemon_if_absent
from prime_lsp.protocol.base import Model, Nothing
from prime_lsp.protocol.command import Command, P, R
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.internal.daemon import (
    HAND_OVER,
    HELLO,
    LEAVING,
    RESUBSCRIBE,
    SHUTDOWN,
    TAKE_OVER,
    Build,
    Hello,
    Leaving,
    Subscribed,
    Welcome,
)
from prime_lsp.protocol.internal.environment import Environment, Environments, ProcessSettings
from prime_lsp.protocol.public.agents import AgentsParams
from prime_lsp.protocol.public.events import AttachParams, Event, read_event
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.paths import Paths
from prime_lsp.settings.process import current

_TIMEOUT_SECONDS = 60
_SILENCE_SECONDS = 5
_ATTEMPTS = 8
_HANDOVER_SECONDS = 5
"""How long a client waits for the newer client, which ended the daemon, to start the next."""


class NoDaemon(PrimeError):
    """None is running, and the client was told not to start one."""


class DaemonClient(anyio.AsyncContextManagerMixin):
    """Use it with `async with`. It connects at the first `call`, or at `connect`."""

    def __init__(
        self,
        paths: Paths,
        cwd: Path,
        on_event: Callable[[Event], None] | None = None,
        *,
        start: bool = True,
        worker_for: str | None = None,
    ) -> None:
        self.paths = paths
        self.cwd = cwd
        self.folders: list[Path] = []
        """Those that an editor has open."""
        self.environment = Environment(env=dict(os.environ), process=ProcessSettings(**current()))
        self.build: Build | None = None
        """Set by a worker, which runs the code that was installed when its daemon started."""
        self._handed_over: Environments | None = None
        self.on_connect: list[Callable[[], None]] = []
        """Called after each connection is made, to say again what the daemon must know."""
        self.on_leaving: list[Callable[[Leaving], None]] = []
        self.on_silence: Callable[[], None] = lambda: None
        """Called when a connection has taken some seconds, and is still being waited for."""
        self.serve_others: Callable[[str, Any], Awaitable[Model]] | None = None
        """Answers the daemon's requests for which `serve` was not called."""
        self.welcome: Welcome | None = None
        self.on_event = [on_event] if on_event else []
        self.may_start = start
        self._worker_for = worker_for
        self._handlers: dict[str, tuple[type[Model], Callable[[Any], Awaitable[Model]]]] = {}
        self._connection: Connection | None = None
        self._connecting = anyio.Lock(fast_acquire=True)
        self._left_on_purpose = False
        self._start_after = 0.0
        self._subscribed = Subscribed()
        self._tasks: TaskGroup
        self.serve(LEAVING, self._leaving)

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        try:
            async with anyio.create_task_group() as self._tasks:
                yield self
                self._tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) == 1:
                raise group.exceptions[0] from group.exceptions[0].__cause__
            raise

    async def call(self, command: Command[P, R], params: P) -> R:
        for _ in range(_ATTEMPTS if command.repeatable else 0):
            with suppress(Disconnected):
                return await self._call_once(command, params)
            if self._left_on_purpose:
                raise Disconnected("The daemon was shut down; try again to start another.")
        return await self._call_once(command, params)

    async def take_over(self, link: socket.socket, command: Command[P, R], params: P) -> R:
        """In place of a first `call`, when `fast_start.send` has sent it on `link`."""
        streams = await asyncio.open_unix_connection(sock=link, limit=MAX_FRAME_BYTES)
        self._connection = connection = Connection(*streams)
        self._tasks.start_soon(self._listen, connection)
        return self._follow(
            command, params, await connection.result(command, fast_start.REQUEST_ID)
        )

    def call_soon(self, command: Command[P, Any], params: P) -> None:
        """For a call whose result and failure are of no interest."""

        async def call() -> None:
            with suppress(PrimeError):
                await self.call(command, params)

        self._tasks.start_soon(call)

    def notify(self, command: Command[P, Any], params: P) -> None:
        """Dropped while there is no connection: `on_connect` is the time to catch up."""
        if self._connection:
            self._connection.notify(command, params)

    def publish(self, event: Event) -> None:
        if self._connection:
            self._connection.publish(event.wire())

    def serve(self, command: Command[P, R], handler: Callable[[P], Awaitable[R]]) -> None:
        """Answer a request or a notification from the daemon."""
        self._handlers[command.name] = (command.params, handler)

    async def connect(self) -> Connection:
        return await self._connect(self.may_start)

    async def flush(self) -> None:
        """Wait until the daemon can read all that was sent."""
        if self._connection:
            await self._connection.drained()

    async def resubscribe(self) -> None:
        """Return once each subscription has had a `reset`, or will have at the next connection."""
        if self._connection:
            with suppress(PrimeError):
                await self._connection.call(RESUBSCRIBE, Subscribed())

    async def _call_once(self, command: Command[P, R], params: P) -> R:
        try:
            result = await (await self.connect()).call(command, params)
        except NotSent:
            result = await (await self.connect()).call(command, params)
        return self._follow(command, params, result)

    def _follow(self, command: Command[P, R], params: P, result: R) -> R:
        """Note which events the call has asked for, since a new daemon will not know."""
        if isinstance(params, AttachParams):
            self._subscribed.add_session(params.session_id, None if params.before else params.limit)
        elif isinstance(params, AgentsParams):
            self._subscribed.add_list(params)
        elif command.name == "prime.detach":
            self._subscribed.sessions.pop(params.wire()["sessionId"], None)
        elif command.name in ("prime.chat", "prime.new") and (
            session_id := getattr(result, "session_id", None)  # `/help` has none.
        ):
            self._subscribed.add_session(session_id)
        return result

    async def _connect(self, start: bool) -> Connection:
        async with self._connecting:
            if self._connection is None or self._connection.closed:
                timer = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self.on_silence)
                try:
                    self._connection = await self._reach(start)
                finally:
                    timer.cancel()
                self._left_on_purpose = False
                for callback in self.on_connect:
                    callback()
                if self._subscribed.sessions or self._subscribed.lists:
                    self._connection.notify(RESUBSCRIBE, self._subscribed)
            return self._connection

    async def _reach(self, start: bool) -> Connection:
        failed_starts = 0
        with anyio.move_on_after(_TIMEOUT_SECONDS):
            while failed_starts < _ATTEMPTS:
                try:
                    if start and time.monotonic() >= self._start_after:
                        start_daemon_if_absent(self.paths)
                    if connection := await self._greet(start and not self._worker_for):
                        return connection
                except (FileNotFoundError, ConnectionError):
                    if not start:
                        raise NoDaemon("No daemon is running.") from None
                except Disconnected:
                    failed_starts += 1
                except OSError as error:
                    raise PrimeError(
                        f"The daemon cannot start ({error}); fix that, or set PRIME_LSP_HOME "
                        "to a directory that you can write."
                    ) from None
                await anyio.sleep(0.05)
        raise PrimeError(f"The daemon does not answer; {self.paths.daemon_log} may say why.")

    async def _greet(self, may_replace: bool) -> Connection | None:
        """None when the daemon has been asked to make way."""
        hello = Hello(
            **dict(self.environment),
            version=__version__,
            token=self.paths.token_file.read_text(),
            pid=os.getpid(),
            cwd=str(self.cwd),
            folders=list(map(str, self.folders or [self.cwd] * bool(self._subscribed.sessions))),
            worker_for=self._worker_for,
            build=self.build,
        )
        streams = await asyncio.open_unix_connection(self.paths.socket, limit=MAX_FRAME_BYTES)
        connection = Connection(*streams)
        self._tasks.start_soon(self._listen, connection)
        self.welcome = await connection.call(HELLO, hello)
        if may_replace and fast_start.should_replace(self.welcome.wire()):
            await self._replace(connection)
            return None
        if self._handed_over:
            await connection.call(TAKE_OVER, self._handed_over)
            self._handed_over = None
        return connection

    async def _replace(self, connection: Connection) -> None:
        """The sessions' variables are never stored, so they pass through this client."""
        with suppress(PrimeError):
            self._handed_over = await connection.call(HAND_OVER, Nothing())
        with suppress(Disconnected):
            await connection.call(SHUTDOWN, Leaving(resume=True))
        await anyio.lowlevel.checkpoint()  # Its own `daemon.leaving` is handled first.
        self._start_after = 0.0

    async def _listen(self, connection: Connection) -> None:
        await connection.serve(self._tasks, self._dispatch, self._received)
        await anyio.lowlevel.checkpoint()  # A `daemon.leaving` that came last is handled first.
        while self._connection is connection:
            # After a shutdown, wait for someone else to start a daemon: it must know our buffers.
            if self._left_on_purpose:
                await anyio.sleep(0.5)
            try:
                await self._connect(self.may_start and not self._left_on_purpose)
            except (PrimeError, SettingsError):
                await anyio.sleep(0.5)

    async def _leaving(self, leaving: Leaving) -> Nothing:
        self._left_on_purpose = not leaving.resume
        if leaving.resume:
            self._start_after = time.monotonic() + _HANDOVER_SECONDS
        for callback in self.on_leaving:
            callback(leaving)
        return Nothing()

    async def _dispatch(self, method: str, params: Any) -> Model:
        if method not in self._handlers:
            if self.serve_others:
                return await self.serve_others(method, params)
            raise PrimeError(f"This client does not answer {method}; update it.")
        params_type, handler = self._handlers[method]
        return await handler(params_type.model_validate(params))

    def _received(self, wire: Any) -> None:
        if self.on_event:
            event = read_event(wire)
            for callback in self.on_event:
                callback(event)
