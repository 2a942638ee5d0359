"""The parent of a kernel or a command. It supervises the child's calls, and ends all it started.

    From the worker                                    To the worker
    end               end the child                    started PID KEEPER_PID
    spare PID MARK    a command that outlives it       reaped PID STATUS    of a spared command
    release PID       spare it no longer               exit STATUS
    linger            wait for all, not just the child

The other messages are the supervisor's. Everything ends when the worker's connection closes. A
keeper runs no cell's code, and needs neither the daemon nor the fork server.
"""

import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from prime_lsp.runtime.process import child, linux
from prime_lsp.runtime.process.lines import Lines
from prime_lsp.runtime.process.request import Request
from prime_lsp.supervision.processes import of_commands

if TYPE_CHECKING or sys.platform == "linux":
    from prime_lsp.supervision.supervisor import Supervisor

KEEPERS_MESSAGES = ("end", "spare", "release")


def keep(connection: socket.socket, request: Request, serve: Callable[[Request], None]) -> None:
    def serve_alone(request: Request) -> None:
        connection.close()
        serve(request)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if child.LINUX:
        linux.adopt_orphans()
    connection.set_inheritable(False)
    pid, listener = child.start(request, serve_alone)
    keeper = _Keeper(Lines(connection), pid)
    try:
        keeper.worker.send("started", pid, os.getpid())
        if listener and request.supervision and request.landlock:
            keeper.supervisor = Supervisor(
                *(listener, request.supervision, request.landlock, request.env),
                *(keeper.worker.send, os.getpid()),
            )
        keeper.watch()
    finally:
        keeper.spared.clear()
        keeper.finish()


class _Keeper:
    def __init__(self, worker: Lines, pid: int) -> None:
        self.worker = worker
        self.supervisor: Supervisor | None = None
        self.spared: dict[int, str] = {}
        self._child = pid
        self._status: int | None = None
        self._has_told_exit = self._is_lingering = False

    def watch(self) -> None:
        """Serve until the child has exited and nothing is spared, or until the worker lets go."""
        woken, worker = child.wake_on_signals(), self.worker.connection.fileno()
        supervisor = self.supervisor
        calls = supervisor.listener.descriptor if supervisor else worker
        recorder = supervisor.recorder if supervisor else None
        while self._status is None or self.spared or self._is_lingering:
            if self._status is not None and not (self._has_told_exit or self._is_lingering):
                self.finish()
            events = recorder.inotify.fileno() if recorder and recorder.inotify else worker
            due = recorder.wake_at if recorder else None
            timeout = None if due is None else max(due - time.monotonic(), 0)
            readable = select.select([calls, worker, woken, events], [], [], timeout)[0]
            if woken in readable:
                if signal.SIGTERM in os.read(woken, 512):
                    return
                self._reap()
                continue
            if worker in readable:
                if (messages := self.worker.receive()) is None:
                    return
                for message in messages:
                    self._take(message)
                continue
            if recorder and events != worker and events in readable:
                recorder.read_events()
            if supervisor and calls in readable and (call := supervisor.listener.receive()):
                supervisor.take_call(call)
            if recorder and due is not None and time.monotonic() >= due:
                recorder.work()

    def finish(self) -> None:
        """End the child and its descendants, but for those that are spared."""
        if not child.LINUX:
            self._kill_others()  # Without adoption, they are found only while their parents live.
        if not (self.spared or self._has_told_exit):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child, signal.SIGKILL)
        if self._status is None:
            os.kill(self._child, signal.SIGKILL)
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._child, 0)[1])
        while self._reap() and self._kill_others():
            time.sleep(0.01)
        if self.supervisor:
            self.supervisor.flush()
        if not self._has_told_exit:
            self._has_told_exit = True
            self.worker.send("exit", self._status)

    def _take(self, message: list[Any]) -> None:
        match message:
            case ["end"]:
                self.finish()
            case ["spare", pid, mark]:
                self.spared |= {pid: mark} if child.LINUX else {}
            case ["linger"]:
                self._is_lingering = True
            case ["release", pid]:
                self.spared.pop(pid, None)
            case _ if self.supervisor:
                self.supervisor.take_message(message)

    def _reap(self) -> bool:
        """Whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended[0], os.waitstatus_to_exitcode(ended[1])
                if pid == self._child:
                    self._status = status
                elif pid in self.spared:
                    self.worker.send("reaped", pid, status)
        except ChildProcessError:
            self.spared.clear()
            self._is_lingering = False
            return False
        return True

    def _kill_others(self) -> bool:
        """Whether there was any descendant that could be killed."""
        import psutil

        killed = False
        descendants = psutil.Process().children(recursive=True)
        spared = of_commands(descendants, self.spared)
        for process in descendants:
            with suppress(psutil.Error):
                if process not in spared:
                    process.kill()
                    killed |= process.status() != psutil.STATUS_ZOMBIE
        return killed
