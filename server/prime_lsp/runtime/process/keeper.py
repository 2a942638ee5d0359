"""A kernel's parent, which supervises its calls and sees to it that nothing it started outlives it.

It talks to the worker in lines of JSON. It says `started PID KEEPER_PID` and later `exit STATUS`;
the other messages are the supervisor's. It ends everything when the kernel exits or the worker's
connection closes. It runs no cell's code, and needs neither the daemon nor the fork server.
"""

import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from prime_lsp.runtime.process import linux
from prime_lsp.runtime.process.request import Request

if TYPE_CHECKING or sys.platform == "linux":
    from prime_lsp.supervision import seccomp
    from prime_lsp.supervision.supervisor import Supervisor

_LINUX = sys.platform == "linux"


def keep(connection: socket.socket, serve: Callable[[Request], None]) -> None:
    request = Request.receive(connection)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if _LINUX:
        linux.adopt_orphans()
    ours, theirs = socket.socketpair()
    kernel = os.fork()
    if kernel == 0:
        connection.close()
        ours.close()
        run_and_exit(lambda: _become_kernel(request, serve, theirs))
    theirs.close()
    for descriptor in (request.output, *request.listeners.values()):
        os.close(descriptor)
    send = partial(_send, connection)
    status = supervisor = None
    try:
        send("started", kernel, os.getpid())
        with ours:
            listeners = socket.recv_fds(ours, 1, 1)[1] if request.supervision else []
        if listeners and request.supervision and request.landlock:
            os.set_inheritable(listeners[0], False)
            listener = seccomp.Listener(listeners[0])
            supervisor = Supervisor(
                listener, request.supervision, request.landlock, request.env, send
            )
        status = _watch(connection, kernel, supervisor)
    finally:
        _end_descendants(kernel, running=status is None)
        if supervisor:
            supervisor.flush()
    send("exit", -signal.SIGKILL if status is None else status)


def _send(connection: socket.socket, *message: object) -> None:
    with suppress(ConnectionError):  # `_watch` sees the same.
        connection.sendall(json.dumps(message).encode() + b"\n")


def run_and_exit(work: Callable[[], None]) -> NoReturn:
    """The life of a forked process, which must never return into its parent's code."""
    try:
        work()
        os._exit(0)
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    finally:
        os._exit(1)


def _become_kernel(
    request: Request, serve: Callable[[Request], None], to_keeper: socket.socket
) -> None:
    os.setsid()
    if _LINUX:
        linux.end_with_parent()
    nothing = os.open(os.devnull, os.O_RDONLY)
    for source, target in ((nothing, 0), (request.output, 1), (request.output, 2)):
        os.dup2(source, target)
    os.close(nothing)
    os.close(request.output)
    with to_keeper:
        if request.supervision:
            seccomp.hand_over(to_keeper)
    serve(request)


def _watch(connection: socket.socket, kernel: int, supervisor: "Supervisor | None") -> int | None:
    """Serve until the kernel exits, with its status, or until the worker lets go."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    os.write(wake, b"\0")  # The kernel may have ended already.
    worker, heard = connection.fileno(), b""
    calls = supervisor.listener.descriptor if supervisor else worker
    recorder = supervisor.recorder if supervisor else None
    while True:
        events = recorder.inotify.fileno() if recorder and recorder.inotify else worker
        due = recorder.wake_at if recorder else None
        timeout = None if due is None else max(due - time.monotonic(), 0)
        readable = select.select([calls, worker, woken, events], [], [], timeout)[0]
        if woken in readable:
            if signal.SIGTERM in os.read(woken, 512):
                return None
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == kernel:
                    return os.waitstatus_to_exitcode(ended[1])
        if worker in readable:
            data = b""
            with suppress(ConnectionError):
                data = connection.recv(2**16)
            if not data or not supervisor:
                return None
            *lines, heard = (heard + data).split(b"\n")
            for line in lines:
                supervisor.take_message(json.loads(line))
        if recorder and events != worker and events in readable:
            recorder.read_events()
        if supervisor and calls in readable:
            supervisor.take_call()
        if recorder and due is not None and time.monotonic() >= due:
            recorder.work()


def _end_descendants(kernel: int, running: bool) -> None:
    if not _LINUX:
        _kill_tree()  # Without adoption, they can be found only while their parents live.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(kernel, signal.SIGKILL)
    if running:
        os.kill(kernel, signal.SIGKILL)
        os.waitpid(kernel, 0)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                if not _kill_tree():
                    return
                time.sleep(0.01)


def _kill_tree() -> bool:
    """Whether there was any descendant that could be killed."""
    import psutil

    killed = False
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
            killed = True
    return killed
