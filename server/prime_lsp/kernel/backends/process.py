"""A running kernel: its process, its channels and its output."""

import asyncio
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from prime_lsp.kernel.backends import launch_environment
from prime_lsp.kernel.backends.channels import Channels
from prime_lsp.kernel.backends.start import start_keeper
from prime_lsp.kernel.host_calls import Host, HostCalls
from prime_lsp.kernel.sandbox import policy
from prime_lsp.kernel.spec import KernelSpec

_INTERRUPT = signal.SIGUSR2
_PIPE_CAPACITY = 2**20
"""The most that a pipe can be made to hold, so that one read empties it."""
_CLOCK_TICK = 0.01


class KernelProcess:
    def __init__(
        self, spec: KernelSpec, host: Host, tasks: TaskGroup, on_output: Callable[[bytes], None]
    ) -> None:
        self.pid: int | None = None
        self.status: int | None = None
        """How it exited, where that is known: negative for a signal."""
        self.channels = Channels(spec.paths.run, lambda data: self._calls.receive(data))
        self._calls: HostCalls = HostCalls(host, tasks, self.channels.send_comm)
        self._spec = spec
        self._on_output = on_output
        self._loop = asyncio.get_running_loop()
        self._ended = anyio.Event()
        self._keeper_pid: int | None = None
        self._keeper: socket.socket | None = None
        self._provisioner: LocalProvisioner | None = None
        self._heard = b""
        self._output: int | None = None
        self._workspace = policy.workspace(spec)
        self._workspace_identity = _identity(self._workspace)

    def can_serve(self, spec: KernelSpec) -> bool:
        """A sandbox is tied to the folders that it started with, and limits can only be lowered."""
        is_in_place = _identity(self._workspace) == self._workspace_identity and spec.cwd.is_dir()
        return is_in_place and not spec.process.exceeds(self._spec.process)

    def environment_update(self, spec: KernelSpec) -> dict[str, Any] | None:
        """What the next cell must be sent, if the session's environment has changed."""
        if (spec.env, spec.process) == (self._spec.env, self._spec.process):
            return None
        request = launch_environment.prepare(spec).request
        self._spec = spec
        return {name: request[name] for name in ("env", "process")}

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    async def launch(self) -> None:
        """Ask for the process. Requests can be sent at once, and wait in the channels."""
        prepared = launch_environment.prepare(self._spec)
        self.channels.open()
        self._output, sink = os.pipe()
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._output, self.read_output)
        try:
            keeper, self._provisioner = await start_keeper(self._spec, prepared.wrapper, sink)
            self._keeper = keeper
            keeper.setblocking(False)
            self._loop.add_reader(keeper, self._hear_keeper)
            listeners = [listener.fileno() for listener in self.channels.listeners]
            request = json.dumps(prepared.request | {"key": self.channels.key})
            with suppress(ConnectionError):  # The reader sees the same, and marks the end.
                socket.send_fds(keeper, [b"r"], [sink, *listeners])
                await self._loop.sock_sendall(keeper, f"{request}\n".encode())
        finally:
            os.close(sink)
            for listener in self.channels.listeners:
                listener.close()

    def read_output(self) -> None:
        """Take what has been written. After a reply, that includes all of the cell's own."""
        if self._output is None:
            return
        with suppress(BlockingIOError):
            if data := os.read(self._output, _PIPE_CAPACITY):
                self._on_output(data)
            else:
                self._loop.remove_reader(self._output)

    def interrupt(self) -> None:
        if self.pid and not self.ended:
            with suppress(ProcessLookupError):
                os.kill(self.pid, _INTERRUPT)

    def signal_started_since(self, moment: float, number: signal.Signals) -> None:
        """Signal what one cell started, and spare a server that an earlier cell left running."""
        import psutil

        if self._keeper_pid is None or self.ended:
            return
        origin = psutil.boot_time() if sys.platform == "linux" else 0
        with suppress(psutil.Error):
            spared: set[int] = set()
            chosen = []
            for process in psutil.Process(self._keeper_pid).children(recursive=True):
                with suppress(psutil.Error):
                    if process.pid == self.pid:
                        continue
                    earlier = process.create_time() - origin < moment - _CLOCK_TICK
                    if earlier or process.ppid() in spared:
                        spared.add(process.pid)
                    else:
                        chosen.append(process)
            for process in chosen:
                with suppress(psutil.Error):
                    process.send_signal(number)

    async def end(self) -> None:
        """End the kernel and all that it started, and wait until they are gone."""
        with anyio.move_on_after(10, shield=True):
            if self._keeper:
                with suppress(OSError):
                    self._keeper.shutdown(socket.SHUT_WR)
                if self.pid:
                    await self._ended.wait()
            self._release()
            if provisioner := self._provisioner:
                self._provisioner = None
                await provisioner.wait()
                await provisioner.cleanup()
        self._release()

    def _hear_keeper(self) -> None:
        assert self._keeper
        try:
            data = self._keeper.recv(256)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        *lines, self._heard = (self._heard + data).split(b"\n")
        for line in lines:
            match line.split():
                case [b"kernel", pid, keeper_pid]:
                    self.pid, self._keeper_pid = int(pid), int(keeper_pid)
                case [b"exit", status]:
                    self.status = int(status)
        if not data and self.pid:
            # The keeper itself was killed, so this process ends the kernel's descendants.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        if not data or self.status is not None:
            self._release()

    def _release(self) -> None:
        self.read_output()
        if self._output is not None:
            self._loop.remove_reader(self._output)
            os.close(self._output)
        if self._keeper:
            self._loop.remove_reader(self._keeper)
            self._keeper.close()
        self._output = self._keeper = None
        self._calls.cancel_all()
        self.channels.close()
        self._ended.set()


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        found = folder.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def process_clock() -> float:
    """The present, on the clock by which the system dates the start of a process."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.time()
