"""The daemon's socket: it greets callers, and hands their commands to the router."""

import asyncio
import hmac
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import anyio
from anyio.abc import TaskGroup

from prime_lsp import __version__
from prime_lsp.client.connection import MAX_FRAME_BYTES, Connection
from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.environments import SessionEnvironments
from prime_lsp.daemon.router import Router
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Encoded, Model
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.internal.daemon import HELLO, LEAVING, Build, Hello, Leaving, Welcome
from prime_lsp.protocol.internal.environment import Environment, ProcessSettings
from prime_lsp.protocol.public.events import read_event
from prime_lsp.settings import process
from prime_lsp.settings.paths import Paths
from prime_lsp.settings.umask import USER_UMASK

_SOCKET_CHECK_SECONDS = 5


@dataclass(eq=False)
class Server:
    _paths: Paths
    _build: Build
    _index: SessionIndex
    _subscriptions: Subscriptions
    _supervisor: Supervisor
    _environments: SessionEnvironments
    _router: Router
    _tasks: TaskGroup
    """A task that raises ends the daemon, so each must handle its own failures."""

    def __post_init__(self) -> None:
        self.on_disconnect: list[Callable[[Caller], None]] = []
        """A front end or a worker has gone."""
        self.on_close: list[Callable[[], Awaitable[None]]] = []
        """The daemon is ending, and its workers have."""
        self.greeted = anyio.Event()
        """Set once someone has connected."""
        self._process = ProcessSettings(**process.current())
        self._token = self._paths.token_file.read_bytes()
        self._socket = _identity(self._paths.socket)
        self._callers: set[Caller] = set()
        self._leaving: asyncio.Future[Leaving] = asyncio.get_running_loop().create_future()

    def leave(self, leaving: Leaving) -> None:
        if not self._leaving.done():
            self._leaving.set_result(leaving)

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        # A logout or a reboot is no reason to give up a turn.
        loop.add_signal_handler(signal.SIGTERM, self.leave, Leaving(resume=True))
        await asyncio.start_unix_server(self._accept, sock=listener, limit=MAX_FRAME_BYTES)
        self._tasks.start_soon(self._resume_when_greeted)
        self._tasks.start_soon(self._leave_when_unreachable)
        leaving = await self._leaving
        await self._supervisor.close(leaving)
        for close in self.on_close:
            await close()
        for caller in self._callers:
            caller.connection.notify(LEAVING, leaving)
            caller.connection.refuse_input()
        if _identity(self._paths.socket) == self._socket:
            self._paths.socket.unlink(missing_ok=True)

    async def _resume_when_greeted(self) -> None:
        await self.greeted.wait()
        self._supervisor.resume_interrupted()

    async def _leave_when_unreachable(self) -> None:
        """A cleaner of `/tmp` may remove the socket, and no other can start while this runs."""
        while self._socket and _identity(self._paths.socket) == self._socket:
            await anyio.sleep(_SOCKET_CHECK_SECONDS)
        self.leave(Leaving(resume=True))

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.start_soon(self._converse, Caller(Connection(reader, writer)))

    async def _converse(self, caller: Caller) -> None:
        async def dispatch(method: str, params: Any) -> Model | Encoded:
            if method == HELLO.name:
                return await self._greet(caller, Hello.model_validate(params))
            if not caller.pid:
                raise PrimeError(f"Send {HELLO.name} first.")
            if command := self._router.commands.get(method):
                checked = command.params.model_validate(params)
                environment = self._environments.by_root.get(caller.worker_for or "")
                USER_UMASK.set((environment or caller.environment).process.umask)
                return cast(Model | Encoded, await self._router.answer(command, checked, caller))
            raise PrimeError(f"There is no command {method[:80]}; see docs/protocol.md.")

        def on_event(event: Any) -> None:
            if caller.worker_for:
                self._subscriptions.publish(read_event(event))

        await caller.connection.serve(self._tasks, dispatch, on_event)
        await anyio.lowlevel.checkpoint()  # Its last messages are handled first.
        if caller in self._callers:
            self._callers.remove(caller)
            self._subscriptions.leave(caller)
            for tell in self.on_disconnect:
                tell(caller)
            if caller.worker_for:
                self._supervisor.disconnected(caller, caller.worker_for)

    async def _greet(self, caller: Caller, hello: Hello) -> Welcome:
        if not hmac.compare_digest(hello.token.encode(errors="replace"), self._token):
            raise PrimeError("The token is not this daemon's; end the daemon and try again.")
        welcome = Welcome(version=__version__, pid=os.getpid(), build=self._build)
        given = Environment(**{name: getattr(hello, name) for name in Environment.model_fields})
        if root_id := hello.worker_for:
            if given.env:  # It has outlived the last daemon.
                self._environments.offer(root_id, given)
            welcome.environment = await self._environments.for_worker(root_id)
        if caller.connection.closed:
            raise Disconnected("The caller has gone.")
        caller.pid, caller.environment, caller.worker_for = hello.pid, given, root_id
        caller.cwd = Path(hello.cwd)
        caller.folders = [Path(os.path.realpath(path)) for path in hello.folders]
        if root_id:
            self._supervisor.register(caller, root_id, welcome, self._is_outdated(hello.build))
        else:
            self._environments.client_connected(caller)
            self._subscriptions.join(caller)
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
        return not any(
            info.state == "running" or info.tasks or info.has_jobs for info in self._index.active()
        )


def _identity(file: Path) -> tuple[int, int] | None:
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino
