"""The daemon: it takes connections, and routes each command to a service or a worker."""

import asyncio
import hmac
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import anyio
from anyio.abc import TaskGroup

from prime_lsp import __version__
from prime_lsp.client.connection import MAX_FRAME_BYTES, Connection
from prime_lsp.daemon.audience import Audience
from prime_lsp.daemon.environments import SessionEnvironments
from prime_lsp.daemon.nursery import Nursery
from prime_lsp.daemon.roster import Roster
from prime_lsp.daemon.service import Caller, Service, service_types
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Model
from prime_lsp.protocol.command import Command, P, R, handlers
from prime_lsp.protocol.daemon import DELIVER, HELLO, LEAVING, LOAD, Build, Hello, Leaving, Welcome
from prime_lsp.protocol.environment import Environment, ProcessSettings
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.events import Event, read_event
from prime_lsp.protocol.table import COMMANDS
from prime_lsp.settings import process
from prime_lsp.settings.paths import Paths
from prime_lsp.settings.umask import USER_UMASK

S = TypeVar("S", bound=Service)

_ROUTED: tuple[Command[Any, Any], ...] = (DELIVER, LOAD)
_SOCKET_CHECK_SECONDS = 5


def run(paths: Paths, listener: int, nursery: Nursery, code: dict[str, Any]) -> None:
    async def serve() -> None:
        async with anyio.create_task_group() as tasks:
            daemon = Daemon(paths, nursery, Build(**code), tasks)
            await daemon.serve(socket.socket(fileno=listener))
            # The lock and the connections go together, so a client that sees one go can start anew.
            os._exit(0)

    anyio.run(serve)


class Daemon:
    def __init__(self, paths: Paths, nursery: Nursery, build: Build, tasks: TaskGroup) -> None:
        self.paths = paths
        self._build = build
        self._process = ProcessSettings(**process.current())
        self.tasks = tasks
        """A task that raises ends the daemon, so each must handle its own failures."""
        self.roster = Roster(paths)
        self.audience = Audience(paths, self.roster, tasks)
        self.supervisor = Supervisor(paths, self.roster, self.audience, nursery, tasks)
        self.environments = SessionEnvironments(self.roster)
        self.environments.on_change = self.supervisor.send_environment
        self.greeted = anyio.Event()
        """Set once someone has connected."""
        self._token = paths.token_file.read_bytes()
        self._socket = _identity(paths.socket)
        self._callers: set[Caller] = set()
        self._leaving: asyncio.Future[Leaving] = asyncio.get_running_loop().create_future()
        self._commands: dict[str, Command[Any, Any]] = COMMANDS | {c.name: c for c in _ROUTED}
        self._handlers: dict[str, Callable[[Any, Caller], Awaitable[Model]]] = {}
        self._services: dict[type[Service], Service] = {}
        for kind in service_types():
            for command, method in handlers(kind):
                self._commands[command.name] = command
                self._handlers[command.name] = getattr(self.service(kind), method)
        for kind in service_types():
            self.service(kind).started()

    def service(self, kind: type[S]) -> S:
        if kind not in self._services:
            self._services[kind] = kind(self)
        return cast(S, self._services[kind])

    def publish(self, event: Event) -> None:
        self.audience.publish(event)

    def answers(self, command: Command[Any, Any]) -> bool:
        """Whether the daemon answers it itself, so that no agent is woken."""
        return command.name in self._handlers

    async def call(self, command: Command[P, R], params: P, caller: Caller) -> R:
        """Answer as if `caller` had sent it."""
        if handler := self._handlers.get(command.name):
            return cast(R, await handler(params, caller))
        session_id = getattr(params, "session_id", None)
        if session_id is None:
            raise PrimeError(f"{command.name} needs a `sessionId`; send one.")
        return await self.supervisor.call(session_id, command, params)

    def leave(self, leaving: Leaving) -> None:
        if not self._leaving.done():
            self._leaving.set_result(leaving)

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        # A logout or a reboot is no reason to give up a turn.
        loop.add_signal_handler(signal.SIGTERM, self.leave, Leaving(resume=True))
        await asyncio.start_unix_server(self._accept, sock=listener, limit=MAX_FRAME_BYTES)
        self.tasks.start_soon(self._resume_when_greeted)
        self.tasks.start_soon(self._leave_when_unreachable)
        leaving = await self._leaving
        await self.supervisor.close(leaving)
        for service in self._services.values():
            await service.close()
        for caller in self._callers:
            caller.connection.notify(LEAVING, leaving)
        if _identity(self.paths.socket) == self._socket:
            self.paths.socket.unlink(missing_ok=True)

    async def _resume_when_greeted(self) -> None:
        await self.greeted.wait()
        self.supervisor.resume_interrupted()

    async def _leave_when_unreachable(self) -> None:
        """A cleaner of `/tmp` may remove the socket, and no other can start while this runs."""
        while self._socket and _identity(self.paths.socket) == self._socket:
            await anyio.sleep(_SOCKET_CHECK_SECONDS)
        self.leave(Leaving(resume=True))

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.tasks.start_soon(self._converse, Caller(Connection(reader, writer)))

    async def _converse(self, caller: Caller) -> None:
        async def dispatch(method: str, params: Any) -> Model:
            if method == HELLO.name:
                return await self._greet(caller, Hello.model_validate(params))
            if not caller.pid:
                raise PrimeError(f"Send {HELLO.name} first.")
            if command := self._commands.get(method):
                checked = command.params.model_validate(params)
                environment = self.environments.by_root.get(caller.worker_for or "")
                USER_UMASK.set((environment or caller.environment).process.umask)
                return cast(Model, await self.call(command, checked, caller))
            raise PrimeError(f"There is no command {method[:80]}; see docs/protocol.md.")

        def on_event(event: Any) -> None:
            if caller.worker_for:
                self.publish(read_event(event))

        await caller.connection.serve(self.tasks, dispatch, on_event)
        await anyio.lowlevel.checkpoint()  # Its last messages are handled first.
        if caller in self._callers:
            self._callers.remove(caller)
            self.audience.leave(caller)
            for service in self._services.values():
                service.disconnected(caller)
            if caller.worker_for:
                self.supervisor.disconnected(caller, caller.worker_for)

    async def _greet(self, caller: Caller, hello: Hello) -> Welcome:
        if not hmac.compare_digest(hello.token.encode(errors="replace"), self._token):
            raise PrimeError("The token is not this daemon's; end the daemon and try again.")
        welcome = Welcome(version=__version__, pid=os.getpid(), build=self._build)
        given = Environment(**{name: getattr(hello, name) for name in Environment.model_fields})
        if root_id := hello.worker_for:
            if given.env:  # It has outlived the last daemon.
                self.environments.offer(root_id, given)
            welcome.environment = await self.environments.for_worker(root_id)
        if caller.connection.closed:
            raise Disconnected("The caller has gone.")
        caller.pid, caller.environment, caller.worker_for = hello.pid, given, root_id
        caller.cwd = Path(hello.cwd)
        caller.folders = [Path(os.path.realpath(path)) for path in (hello.cwd, *hello.folders)]
        if root_id:
            self.supervisor.register(caller, root_id, welcome, self._is_outdated(hello.build))
        else:
            self.environments.client_connected(caller)
            self.audience.join(caller)
            welcome.restricted = self._is_restricted(given.process)
        self._callers.add(caller)
        self.greeted.set()
        return welcome

    def _is_outdated(self, worker: Build | None) -> bool:
        """Whether a worker that outlived its daemon runs older code than this one."""
        ours = self._build
        return worker is None or (
            worker.digest != ours.digest and worker.installed < ours.installed
        )

    def _is_restricted(self, client: ProcessSettings) -> bool:
        """The client must lack nothing of ours, or two could replace the daemon by turns."""
        if not client.exceeds(self._process) or self._process.exceeds(client):
            return False
        return not any(info.state == "running" for info in self.roster)


def _identity(file: Path) -> tuple[int, int] | None:
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino
