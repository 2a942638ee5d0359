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
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from prime_lsp.kernel.backends import launch_environment
from prime_lsp.kernel.backends.channels import Channels
from prime_lsp.kernel.backends.keeper_link import KeeperLink
from prime_lsp.kernel.backends.start import start_keeper
from prime_lsp.kernel.guard import Guard
from prime_lsp.kernel.host_calls import Host, HostCalls
from prime_lsp.kernel.network.hosts import Hosts
from prime_lsp.kernel.network.proxy import Proxy
from prime_lsp.kernel.sandbox import places, policy
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.supervision.access import Grant

if TYPE_CHECKING:
    import psutil

_INTERRUPT = signal.SIGUSR2
_PIPE_CAPACITY = 2**20
"""The most that a pipe can be made to hold, so that one read empties it."""
_CLOCK_TICK = 0.01


class KernelProcess:
    def __init__(
        self,
        spec: KernelSpec,
        host: Host,
        guard: Guard,
        hosts: Hosts,
        tasks: TaskGroup,
        on_output: Callable[[bytes], None],
    ) -> None:
        self.channels = Channels(spec.paths.run, lambda data: self._calls.receive(data))
        self._calls: HostCalls = HostCalls(host, tasks, self.channels.send_comm)
        self._spec = self._first_spec = spec
        self._guard = guard
        self._hosts = hosts
        self._on_output = on_output
        self._loop = asyncio.get_running_loop()
        self._ended = anyio.Event()
        self._keeper: KeeperLink | None = None
        self._proxy: Proxy | None = None
        self._provisioner: LocalProvisioner | None = None
        self._output: int | None = None
        self._is_supervised = policy.is_supervised(spec)
        self._anchors = [policy.workspace(spec)]
        if sys.platform == "linux" and spec.permissions != "full" and not self._is_supervised:
            self._anchors.append(places.home(spec.env) / ".gitconfig")  # git fails without it.
        self._identities = list(map(_identity, self._anchors))

    @property
    def pid(self) -> int | None:
        return self._keeper.kernel_pid if self._keeper else None

    @property
    def status(self) -> int | None:
        """How it exited, where that is known: negative for a signal."""
        return self._keeper.status if self._keeper else None

    def can_serve(self, spec: KernelSpec) -> bool:
        """A sandbox is tied to the files that it started with, and limits can only be lowered.

        A supervisor can add to its rights, and nothing can take any away.
        """
        is_in_place = list(map(_identity, self._anchors)) == self._identities and spec.cwd.is_dir()
        built_in, wanted = _on_paths(self._first_spec), _on_paths(spec)
        has_rights = built_in <= wanted if self._is_supervised else built_in == wanted
        has_limits = spec.config.changes == self._first_spec.config.changes
        is_same = is_in_place and has_rights and (has_limits or not self._is_supervised)
        return is_same and not spec.process.exceeds(self._spec.process)

    def environment_update(self, spec: KernelSpec) -> dict[str, Any] | None:
        """What the next cell must be sent, if the session's environment has changed."""
        if (spec.env, spec.process) == (self._spec.env, self._spec.process):
            return None
        request = launch_environment.prepare(spec, self._proxy.url if self._proxy else None).request
        self._spec = spec
        return {name: request[name] for name in ("env", "process")}

    def tell_supervisor(self, *message: object) -> None:
        if self._keeper and self._is_supervised:
            self._keeper.send(*message)

    def end_cell(self) -> None:
        if self._keeper:
            self._keeper.end_cell()

    async def flush(self) -> None:
        if self._keeper:
            await self._keeper.flush()

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    async def launch(self) -> None:
        """Ask for the process. Requests can be sent at once, and wait in the channels."""
        if self._spec.permissions != "full":
            self._proxy = Proxy(self._hosts, lambda: self._spec.env, self._program_at)
        prepared = launch_environment.prepare(self._spec, self._proxy.url if self._proxy else None)
        self.channels.open()
        self._output, sink = os.pipe()
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._output, self.read_output)
        try:
            keeper, self._provisioner = await start_keeper(self._spec, prepared.wrapper, sink)
            self._keeper = KeeperLink(keeper, self._guard, self._hosts, self._keeper_ended)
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
                if self._keeper:
                    self._keeper.read()  # It may have named a file whose secrets these are.
                self._on_output(data)
            else:
                self._loop.remove_reader(self._output)

    def interrupt(self) -> None:
        if self.pid and not self.ended:
            with suppress(ProcessLookupError):
                os.kill(self.pid, _INTERRUPT)
            self.tell_supervisor("interrupt")

    def signal_started_since(self, moment: float, number: signal.Signals) -> None:
        """Signal what one cell started, and spare a server that an earlier cell left running."""
        import psutil

        origin = psutil.boot_time() if sys.platform == "linux" else 0
        spared: set[int] = set()
        chosen = []
        for process in self._processes():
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

    def _processes(self) -> "list[psutil.Process]":
        import psutil

        with suppress(psutil.Error):
            if self._keeper and self._keeper.keeper_pid and not self.ended:
                return psutil.Process(self._keeper.keeper_pid).children(recursive=True)
        return []

    def _program_at(self, port: int) -> str:
        import psutil

        for process in self._processes():
            with suppress(psutil.Error):
                if any(link.laddr[1:] == (port,) for link in process.net_connections("tcp")):
                    return process.name()
        return "A program"

    async def end(self) -> None:
        """End the kernel and all that it started, and wait until they are gone."""
        with anyio.move_on_after(10, shield=True):
            if self._keeper:
                with suppress(OSError):
                    self._keeper.connection.shutdown(socket.SHUT_WR)
                if self.pid:
                    await self._ended.wait()
            self._release()
            if provisioner := self._provisioner:
                self._provisioner = None
                await provisioner.wait()
                await provisioner.cleanup()
        self._release()

    def _keeper_ended(self) -> None:
        if self.status is None and self.pid:
            # The keeper itself was killed, so this process ends the kernel's descendants.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        self._release()

    def _release(self) -> None:
        self.read_output()
        if self._output is not None:
            self._loop.remove_reader(self._output)
            os.close(self._output)
        if self._keeper:
            self._keeper.close()
        if self._proxy:
            self._proxy.close()
        self._output = None
        self._calls.cancel_all()
        self.channels.close()
        self._ended.set()


def _on_paths(spec: KernelSpec) -> set[Grant]:
    return {grant for grant in spec.grants if grant.topic not in ("host", "harness")}


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        found = folder.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def process_clock() -> float:
    """The present, on the clock by which the system dates the start of a process."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.time()
