"""The parent and supervisor of a fork server that runs on a project's Python.

    warden (our Python) ── fork server ─┬─ keeper ── kernel
                           (sandbox)    └─ keeper ── kernel

A cell can write that Python, so all below the warden is confined and is not trusted. A process
tree has only one seccomp listener, and only an ancestor may read a caller's memory. So the
supervisors of all these kernels run here, and each call goes to the one of the keeper above the
caller. Workers connect here and talk as they would to a keeper.
"""

import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from prime_lsp.runtime.process import child, linux, proof
from prime_lsp.runtime.process.keeper import KEEPERS_MESSAGES
from prime_lsp.runtime.process.lines import Lines
from prime_lsp.runtime.process.request import Request
from prime_lsp.supervision.calls import status_of
from prime_lsp.supervision.files import Granted
from prime_lsp.supervision.seccomp import Listener
from prime_lsp.supervision.supervisor import Supervisor

_IDLE_SECONDS = 1800
_PATIENCE_SECONDS = 10


@dataclass(eq=False)
class _Kernel:
    worker: Lines
    keeper: Lines
    request: Request | None
    """Until the keeper has been sent it."""
    keeper_pid: int = 0
    supervisor: Supervisor | None = None
    inotify: object = None
    has_exited: bool = False
    drop_at: float | None = None
    """When to stop waiting for a keeper whose worker has let go."""

    @property
    def due(self) -> float | None:
        recorder = self.supervisor.recorder if self.supervisor else None
        wake_at = recorder.wake_at if recorder else None
        return min(filter(None, [wake_at, self.drop_at]), default=None)


def run(request: Request, token_file: str) -> None:
    """Serve until no kernel is left, and either the daemon has ended or none has been for long."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    linux.adopt_orphans()
    (callers,) = request.listeners.values()
    os.set_inheritable(callers, False)
    warden = _Warden(request, socket.socket(fileno=callers), token_file)
    try:
        warden.serve()
    finally:
        warden.kill_strays(everything=True)


class _Warden:
    def __init__(self, request: Request, callers: socket.socket, token_file: str) -> None:
        self._callers = callers
        self._token_file = token_file
        rules = request.landlock or {}
        self._granted = {kind: Granted(rules.get(kind, [])) for kind in ("read", "write")}
        self._to_server, theirs = socket.socketpair()
        started = child.start(replace(request, listeners={}), print, theirs.detach())
        self._server, self._listener = started
        self._idle_supervisor = self._supervisor_for(request, self._refuse, self._server)
        self._kernels: set[_Kernel] = set()
        self._timed: set[_Kernel] = set()
        self._by_session: dict[int, _Kernel] = {}
        """By the id of a process session, as a cache. A keeper's pid is one."""
        self._refusals: list[int] = []
        self._poll = select.epoll()
        self._readers: dict[int, tuple[Callable[[], None], _Kernel | None]] = {}
        self._leave_at = time.monotonic() + _IDLE_SECONDS
        self._is_open = True

    def serve(self) -> None:
        woken = child.wake_on_signals()
        self._watch(woken, partial(self._reap, woken))
        self._watch(sys.stdin.fileno(), partial(self._close_door, sys.stdin.fileno()))
        self._watch(self._to_server.fileno(), self._hear_server)
        if self._listener:
            self._watch(self._listener.descriptor, partial(self._take_call, self._listener))
        while self._kernels or (self._is_open and time.monotonic() < self._leave_at):
            moments = [k.due for k in self._timed] if self._kernels else [self._leave_at]
            due = min(filter(None, moments), default=None)
            for ready, events in self._poll.poll(due and max(due - time.monotonic(), 0), 1):
                if (
                    self._listener
                    and ready == self._listener.descriptor
                    and events == select.EPOLLHUP
                ):
                    self._poll.unregister(ready)  # Every process that it supervised has gone.
                else:
                    self._act(*self._readers[ready])
            for kernel in [k for k in self._timed if k.due and k.due <= time.monotonic()]:
                self._act(partial(self._work, kernel), kernel)

    def kill_strays(self, everything: bool = False) -> None:
        import psutil

        known = {kernel.keeper_pid for kernel in self._kernels}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.pid in known or process.ppid() in known:
                    known.add(process.pid)
                if everything or not (process.pid in known or process.pid == self._server):
                    process.kill()

    def _act(self, action: Callable[[], None], kernel: _Kernel | None) -> None:
        """One kernel's fault must not end the others."""
        try:
            action()
        except Exception:
            if kernel is None:
                raise
            traceback.print_exc()
            self._drop(kernel)
        if kernel and kernel in self._kernels:
            recorder = kernel.supervisor and kernel.supervisor.recorder
            if recorder and recorder.inotify is not kernel.inotify:
                kernel.inotify = recorder.inotify  # A closed one has left the poll by itself.
                if recorder.inotify:
                    self._watch(recorder.inotify.fileno(), recorder.read_events, kernel)
            (self._timed.add if kernel.due else self._timed.discard)(kernel)

    def _watch(self, source: int, read: Callable[[], None], kernel: _Kernel | None = None) -> None:
        self._readers[source] = (read, kernel)
        self._poll.register(source, select.EPOLLIN)

    def _hear_server(self) -> None:
        """It says one thing: that it is ready. Until then, callers wait to be accepted."""
        with suppress(ConnectionError):
            if self._to_server.recv(1) and self._is_open:
                self._poll.modify(self._to_server, 0)
                return self._watch(self._callers.fileno(), self._accept)
        return self._close_door(self._to_server.fileno())

    def _close_door(self, source: int | None = None) -> None:
        if source is not None:
            self._poll.unregister(source)
        self._callers.close()
        self._is_open = False

    def _reap(self, woken: int) -> None:
        if signal.SIGTERM in os.read(woken, 512):
            self._is_open = False
            for kernel in list(self._kernels):
                self._drop(kernel)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    def _accept(self) -> None:
        connection = self._callers.accept()[0]
        connection.settimeout(_PATIENCE_SECONDS)
        self._watch(connection.fileno(), partial(self._admit, connection))

    def _admit(self, connection: socket.socket) -> None:
        self._poll.unregister(connection)
        try:
            if not proof.is_shown(connection, self._token_file):
                return connection.close()
            request = Request.receive(connection)
        except OSError:
            return connection.close()
        except ValueError:  # A worker that sends no request has a newer server.
            connection.close()
            return self._close_door()
        ours, theirs = socket.socketpair()
        ours.settimeout(_PATIENCE_SECONDS)
        with theirs, suppress(OSError):  # If the server has gone, so has the keeper.
            socket.send_fds(self._to_server, [b"k"], [theirs.fileno()], socket.MSG_DONTWAIT)
        self._kernels.add(kernel := _Kernel(Lines(connection), Lines(ours), request))
        self._watch(connection.fileno(), partial(self._hear_worker, kernel), kernel)
        return self._watch(ours.fileno(), partial(self._hear_keeper, kernel), kernel)

    def _hear_worker(self, kernel: _Kernel) -> None:
        if (messages := kernel.worker.receive()) is None:
            self._poll.unregister(kernel.worker.connection)
            with suppress(OSError):
                kernel.keeper.connection.shutdown(socket.SHUT_WR)
            kernel.drop_at = time.monotonic() + _PATIENCE_SECONDS
        for message in messages or ():
            if message[0] in KEEPERS_MESSAGES:
                kernel.keeper.send(*message)
            elif kernel.supervisor:
                if message[0] == "cell":  # The ids of sessions that have ended are used again.
                    self._forget_sessions()
                kernel.supervisor.take_message(message)

    def _hear_keeper(self, kernel: _Kernel) -> None:
        """The worker signals the pids that it is told, so each is checked."""
        if (messages := kernel.keeper.receive()) is None:
            self._drop(kernel)
        for message in messages or ():
            match message:
                case ["forked", int(pid)] if kernel.request and _parent(pid) == self._server:
                    self._begin(kernel, kernel.request, pid)
                case ["started", int(pid), _] if _parent(pid) == kernel.keeper_pid:
                    kernel.worker.send("started", pid, kernel.keeper_pid)
                case ["reaped", int(), int()]:
                    kernel.worker.send(*message)
                case ["exit", int()]:
                    kernel.has_exited = True
                    if kernel.supervisor:
                        kernel.supervisor.flush()
                    kernel.worker.send(*message)

    def _begin(self, kernel: _Kernel, request: Request, keeper_pid: int) -> None:
        kernel.keeper_pid = keeper_pid
        self._by_session[keeper_pid] = kernel
        kernel.supervisor = self._supervisor_for(request, kernel.worker.send, keeper_pid)
        with suppress(OSError):
            replace(request, supervision=None).send(kernel.keeper.connection)
        self._release_request(kernel)

    def _supervisor_for(
        self, request: Request, send: Callable[..., None], top: int
    ) -> Supervisor | None:
        """Landlock lets a kernel do only what it lets the server do. The rest is done for it."""
        if not (self._listener and request.supervision and request.landlock):
            return None
        rules: dict[str, Any] = {
            kind: [path for path in request.landlock[kind] if path in granted]
            for kind, granted in self._granted.items()
        }
        return Supervisor(self._listener, request.supervision, rules, request.env, send, top)

    def _take_call(self, listener: Listener) -> None:
        if not (call := listener.receive()):
            return None
        kernel = self._kernel_of(call[1])
        if kernel and kernel.supervisor:
            return self._act(partial(kernel.supervisor.take_call, call), kernel)
        assert self._idle_supervisor
        self._idle_supervisor.take_call(call)
        while self._refusals:
            self._idle_supervisor.take_message(["answer", self._refusals.pop(), []])
        return None

    def _refuse(self, kind: str, *details: Any) -> None:
        """What belongs to no kernel has nobody to ask."""
        self._refusals += details[:1] if kind == "ask" else ()

    def _kernel_of(self, thread: int) -> _Kernel | None:
        try:
            session = os.getsid(thread)
        except ProcessLookupError:
            return None
        if (kernel := self._by_session.get(session)) or session == self._server:
            return kernel
        while (thread := _parent(thread)) > 1:
            if kernel := self._by_session.get(thread):
                self._by_session[session] = kernel
                return kernel
        return None

    def _forget_sessions(self) -> None:
        self._by_session = {k.keeper_pid: k for k in self._kernels if k.keeper_pid}

    def _work(self, kernel: _Kernel) -> None:
        if kernel.drop_at and kernel.drop_at <= time.monotonic():
            kernel.has_exited = False
            self._drop(kernel)
        elif kernel.supervisor and kernel.supervisor.recorder:
            kernel.supervisor.recorder.work()

    def _drop(self, kernel: _Kernel) -> None:
        self._kernels.discard(kernel)
        self._timed.discard(kernel)
        self._forget_sessions()
        self._release_request(kernel)
        if not kernel.has_exited:
            self.kill_strays()
        if supervisor := kernel.supervisor:
            kernel.supervisor = None
            supervisor.close()
        kernel.worker.connection.close()
        kernel.keeper.connection.close()
        self._leave_at = time.monotonic() + _IDLE_SECONDS

    def _release_request(self, kernel: _Kernel) -> None:
        for descriptor in kernel.request.descriptors if kernel.request else ():
            os.close(descriptor)
        kernel.request = None


def _parent(pid: int) -> int:
    try:
        return int(status_of(pid, "PPid"))
    except OSError:
        return 0
