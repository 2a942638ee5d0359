"""ipykernel's kernel, with what an agent adds: calls in both directions, and sure interrupts."""

# mypy: allow-untyped-calls

import asyncio
import importlib
import inspect
import json
import logging
import os
import signal
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import zmq
from ipykernel.control import ControlThread
from ipykernel.ipkernel import IPythonKernel
from jupyter_client.session import Session
from traitlets import Type
from zmq.eventloop.zmqstream import ZMQStream

from prime_lsp.runtime import bridge
from prime_lsp.runtime.process.environment import SessionEnvironment
from prime_lsp.runtime.process.request import Request
from prime_lsp.runtime.process.streams import Streams
from prime_lsp.runtime.shell import tracebacks
from prime_lsp.runtime.shell.commands import commands
from prime_lsp.runtime.shell.interactive import Shell
from prime_lsp.runtime.snapshots.recovery import Recovery
from prime_lsp.runtime.snapshots.snapshot import Limits

Message = dict[str, Any]

INTERRUPT = signal.SIGUSR2
"""Not SIGINT, which `os.system` ignores while it waits, so that the cell would carry on."""


class AgentKernel(IPythonKernel):
    shell_class: Any = Type(Shell)
    shell: Shell
    session: Session
    _running: asyncio.Task[Any] | None = None

    def make_session(self) -> None:
        """Before the fork, and so without the key."""
        self.session = Session(digest_history_size=0, pack=_pack)

    def serve(self, request: Request, environment: SessionEnvironment) -> None:
        self._environment = environment
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        self._pid = os.getpid()
        self._recovery = Recovery(
            Path(request.snapshots),
            Path(request.context_file),
            Limits(*request.snapshot_limits),
        )
        self._streams = Streams()
        self._open_channels(request)
        bridge.connect(self._send_to_host, Path(request.scratch))
        self.shell_handlers |= {
            "call_request": self._call_request,
            "resume_request": self._resume_request,
        }
        self.control_handlers |= {
            "comm_msg": lambda _stream, _ident, message: bridge.receive(message["content"]["data"]),
            "snapshot_request": self._snapshot_request,
            "detach_request": self._detach_request,
        }
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.pre_handler_hook()
        self.start()
        self.control_thread.start()
        while True:
            # A task that a cell left behind may raise either, and asyncio lets them through.
            with suppress(KeyboardInterrupt, SystemExit):
                self._loop.run_forever()

    def _open_channels(self, request: Request) -> None:
        # Outside the hierarchy of loggers, so that a cell's `basicConfig` does not make it talk.
        self.log = logging.Logger("kernel", logging.ERROR)
        self.session.key, self.session.pid = request.key.encode(), self._pid
        context = zmq.Context()

        def listen(channel: str, kind: int) -> zmq.Socket[bytes]:
            os.set_inheritable(request.listeners[channel], False)
            socket = context.socket(kind)
            socket.sndhwm = 0
            socket.use_fd = request.listeners[channel]
            socket.bind(f"ipc://{channel}")
            return socket

        self.control_thread = ControlThread(daemon=True)
        self.control_stream = ZMQStream(listen("control", zmq.ROUTER), self.control_thread.io_loop)
        self.shell_stream = ZMQStream(listen("shell", zmq.ROUTER))
        self._to_host = listen("iopub", zmq.XPUB)
        self._to_host.recv()  # What is published before the host subscribes would be dropped.
        self._publishing = threading.RLock()

    async def execute_request(self, stream: ZMQStream, ident: Any, parent: Message) -> None:
        if update := parent["content"]["environment"]:
            with self._recovery.changing_start() as start:
                self._environment.take(**update)
                start.env = self._environment.given
                start.path += self._environment.import_path
        if limits := parent["content"]["snapshot_limits"]:
            self._recovery.limits = Limits(*limits)
        self._recovery.before_cell()
        succeeded = await self._interruptibly(self._run_cell(parent["content"]["code"]))
        self._streams.restore()
        self._recovery.after_cell()
        reply = {
            "status": "ok" if succeeded else "error",
            "execution_count": self._recovery.cells,
            "images": self.shell.gallery.take(),
            "exit_code": self.shell.failed_with,
            "commands": commands.take_ended(),
            "restart": self.shell.wants_restart,
        }
        self._reply(stream, ident, parent, reply)
        self._recovery.schedule()

    async def _run_cell(self, code: str) -> bool:
        try:
            return await self.shell.run(code, self._recovery.cells + 1)
        finally:
            if os.getpid() != self._pid:
                os._exit(0)  # The cell forked, and this copy must not get back to the loop.

    async def _call_request(self, stream: ZMQStream, ident: Any, parent: Message) -> None:
        reply = await self._interruptibly(_call(**parent["content"]))
        self._recovery.note_names()
        self._reply(stream, ident, parent, reply or {"error": "The call was interrupted."})
        self._recovery.schedule()

    def _resume_request(self, stream: ZMQStream, ident: Any, parent: Message) -> None:
        content = parent["content"]
        if module := content.get("module"):
            self.shell.provide(module)
        self._reply(stream, ident, parent, {"notice": self._recovery.resume(content["load"])})

    def _snapshot_request(self, stream: ZMQStream, ident: Any, parent: Message) -> None:
        """Not on the control thread, which must be free if saving a value calls the host."""

        def in_thread(save: Callable[[], Message]) -> None:
            def run() -> None:
                self.control_thread.io_loop.add_callback(self._reply, stream, ident, parent, save())

            threading.Thread(target=run, name="snapshots", daemon=True).start()

        def save_last() -> Message:
            self._recovery.save_last()
            return {}

        def begin() -> None:
            is_still = not self._has_background_work()
            in_thread(lambda: {"is_whole": self._recovery.save() and is_still})

        if parent["content"]["is_last"]:
            in_thread(save_last)
        else:  # From here, the task of the cell that has just been answered could still be seen.
            self._loop.call_soon_threadsafe(begin)

    def _has_background_work(self) -> bool:
        """Whether cells have left a task, a timer or a thread behind."""
        own = (threading.main_thread(), self.control_thread)
        threads = [t for t in threading.enumerate() if t not in own and t.name != "snapshots"]
        timers = list(getattr(self._loop, "_scheduled", ()))
        is_due = any(not timer.cancelled() for timer in timers)
        return bool(threads or is_due or asyncio.all_tasks(self._loop))

    def _detach_request(self, stream: ZMQStream, ident: Any, parent: Message) -> None:
        reply = commands.detach(
            partial(self._streams.switch, parent["content"]["fifo"]),
            lambda pid, status: self._send_to_host({"exited": pid, "status": status}),
        )
        self._reply(stream, ident, parent, reply)

    def _reply(self, stream: ZMQStream, ident: Any, parent: Message, content: Message) -> None:
        kind = parent["msg_type"].replace("_request", "_reply")
        self.session.send(stream, kind, content, parent, ident)
        stream.flush(zmq.POLLOUT)

    def _send_to_host(self, data: Message) -> None:
        message = self.session.msg("comm_msg", {"comm_id": "host", "data": data})
        frames = self.session.serialize(message)
        # An interrupt between two frames would leave half a message, and spoil the next.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [INTERRUPT])
        try:
            with self._publishing:
                self._to_host.send_multipart(frames)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    async def _interruptibly(self, work: Awaitable[Any]) -> Any:
        """The result of `work`, or None if it was interrupted."""

        async def guarded() -> Any:
            with suppress(KeyboardInterrupt):
                try:
                    self._running = asyncio.current_task()
                    return await work
                finally:
                    self._running = None

        # IPython lets an error through when it cannot print it.
        with suppress(asyncio.CancelledError, OSError, ValueError):
            return await asyncio.create_task(guarded())

    def _interrupt(self, *_: object) -> None:
        """Raise in code that is running, and cancel a cell that is waiting."""
        if self._running is None:
            return
        current = asyncio.current_task(self._loop)
        if current is not self._running:
            self._loop.call_soon_threadsafe(self._running.cancel)
        if current is not None:
            raise KeyboardInterrupt

    def pre_handler_hook(self) -> None:
        signal.signal(INTERRUPT, self._interrupt)

    def post_handler_hook(self) -> None:
        """The handler stays, and does nothing between cells."""

    def _publish_status(self, *_: Any, **__: Any) -> None:
        """The host learns all it needs from replies, and each message costs it time."""

    def _publish_status_and_flush(self, *_: Any, **__: Any) -> None:
        """See `_publish_status`."""

    def start(self) -> None:
        # The subclass in between adds only the debugger.
        super(IPythonKernel, self).start()


async def _call(function: str, arguments: Message) -> Message:
    module, _, name = f"prime_lsp.runtime.{function}".rpartition(".")
    try:
        result = getattr(importlib.import_module(module), name)(**arguments)
        if inspect.isawaitable(result):
            result = await result
        return {"result": json.loads(_pack(result))}
    except bridge.HostError as error:
        return {"error": str(error)}
    except (Exception, SystemExit) as error:  # noqa: BLE001 - raised again in the host
        return {"error": f"{function} failed in the kernel: {tracebacks.describe(error).strip()}"}


def _pack(value: object) -> bytes:
    """JSON in valid UTF-8, whatever lone surrogates the value holds."""
    return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")
