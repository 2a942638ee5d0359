"""A running kernel: its process, its channels and its output."""

import asyncio
import os
import secrets
import signal
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from prime_lsp.kernel.backends import launch_environment
from prime_lsp.kernel.backends.channels import Channels
from prime_lsp.kernel.backends.command import DetachedCommand
from prime_lsp.kernel.backends.interpreter import Interpreter
from prime_lsp.kernel.backends.start import may_share_fork_server, start_project_keeper
from prime_lsp.kernel.backends.tree import ProcessTree
from prime_lsp.kernel.guard import Guard
from prime_lsp.kernel.host_calls import Host, HostCalls
from prime_lsp.kernel.network.hosts import Hosts
from prime_lsp.kernel.python.finding import ProjectPython, find_python
from prime_lsp.kernel.sandbox import places, policy
from prime_lsp.kernel.spec import Detached, KernelSpec
from prime_lsp.supervision.access import Grant
from prime_lsp.supervision.processes import of_commands

if TYPE_CHECKING:
    import psutil

_INTERRUPT = signal.SIGUSR2
_CLOCK_TICK = 0.01
_DETACH_SECONDS = 5
_NEEDED_AT_START = ("HOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONNOUSERSITE")


class KernelProcess:
    def __init__(
        self,
        spec: KernelSpec,
        python: ProjectPython | None,
        host: Host,
        guard: Guard,
        hosts: Hosts,
        tasks: TaskGroup,
        on_output: Callable[[bytes], None],
    ) -> None:
        self.channels = Channels(spec.paths.run, self._receive)
        self.tree = ProcessTree(spec, guard, hosts)
        self.tree.on_exit = self._release
        self.tree.on_kill = self._note_kill
        self.on_end: Callable[[], None] = lambda: None
        self._cell: tuple[float, asyncio.Future[None]] | None = None
        self._calls: HostCalls = HostCalls(host, tasks, self.channels.send_comm)
        self._first_spec = spec
        self._settings = spec.config.kernel
        self._python = python
        self._on_output = on_output
        self._detached: dict[int, DetachedCommand] = {}
        self._exits: dict[int, int] = {}
        """The status of a command whose end was heard of before its detachment."""
        self._is_supervised = policy.is_supervised(spec)
        self._anchors = [policy.workspace(spec)]
        if sys.platform == "linux" and spec.permissions != "full" and not self._is_supervised:
            self._anchors.append(places.home(spec.env) / ".gitconfig")  # git fails without it.
        self._identities = list(map(_identity, self._anchors))

    @property
    def ended(self) -> bool:
        return self.tree.exited.is_set()

    def can_serve(self, spec: KernelSpec) -> bool:
        """A sandbox is tied to the files that it started with, and limits can only be lowered.

        A supervisor can add to its rights, and nothing can take any away.
        """
        is_in_place = list(map(_identity, self._anchors)) == self._identities and spec.cwd.is_dir()
        built_in, wanted = _on_paths(self._first_spec), _on_paths(spec)
        has_rights = built_in <= wanted if self._is_supervised else built_in == wanted
        has_limits = spec.config.changes == self._first_spec.config.changes
        is_same = is_in_place and has_rights and (has_limits or not self._is_supervised)
        has_python = find_python(spec) == self._python
        return is_same and has_python and not spec.process.exceeds(self.tree.spec.process)

    def environment_update(self, spec: KernelSpec) -> dict[str, Any] | None:
        """What the next cell must be sent, if the session's environment has changed."""
        tree = self.tree
        if (spec.env, spec.process) == (tree.spec.env, tree.spec.process):
            return None
        request = launch_environment.prepare(spec, self._python, tree.proxy_url).request
        tree.spec = spec
        return {name: request[name] for name in ("env", "process")}

    def limits_update(self, spec: KernelSpec) -> tuple[float, float] | None:
        """The same, for the limits of snapshots."""
        if spec.config.kernel == self._settings:
            return None
        self._settings = spec.config.kernel
        return launch_environment.snapshot_limits(spec)

    def tell_supervisor(self, *message: object) -> None:
        if self.tree.keeper and self._is_supervised:
            self.tree.keeper.send(*message)

    def begin_cell(self, moment: float) -> asyncio.Future[None]:
        """The result is done once the kernel, or a process of this cell, is killed for memory."""
        self._cell = (moment, asyncio.get_running_loop().create_future())
        return self._cell[1]

    def end_cell(self) -> None:
        self._cell = None
        if self.tree.keeper:
            self.tree.keeper.end_cell()

    async def launch(self, interpreter: Interpreter | None, may_share: bool) -> None:
        """Ask for the process. Requests can be sent at once, and wait in the channels."""
        spec = self.tree.spec
        prepared = launch_environment.prepare(spec, self._python, self.tree.proxy_url)
        request, connect = prepared.request | {"key": self.channels.key}, None
        if interpreter:
            request["command_env"] = {k: spec.env[k] for k in _NEEDED_AT_START if k in spec.env}
            if may_share and may_share_fork_server(spec, request):
                command = interpreter.command(spec, "fork-server")
                connect = partial(start_project_keeper, spec, request, command, interpreter.sites)
            else:
                request["command"] = interpreter.command(spec, "kernel")
        self.channels.open()
        try:
            listeners = [listener.fileno() for listener in self.channels.listeners]
            await self.tree.launch(request, prepared.wrapper, self._on_output, listeners, connect)
        finally:
            for listener in self.channels.listeners:
                listener.close()

    async def detach_command(self) -> Detached | None:
        """If the cell is waiting for a shell command, let that go on when the cell is stopped."""
        tree = self.tree
        fifo = policy.startup_dir(tree.spec) / f"output-{secrets.token_hex(8)}"
        try:
            os.mkfifo(fifo, 0o600)
            pipe = os.open(fifo, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return None
        reply = None
        try:
            with anyio.move_on_after(_DETACH_SECONDS):
                if stat.S_ISFIFO(os.fstat(pipe).st_mode):
                    content = {"fifo": str(fifo)}
                    reply = await self.channels.request("control", "detach_request", content)
        finally:
            fifo.unlink(missing_ok=True)
        match reply:
            case {"pid": int(pid), "mark": str(mark), "command": str(command)} if not self.ended:
                tree.read_output()
                process = DetachedCommand(tree, pid, mark, list(tree.outputs)[-1])
                tree.add_output(pipe, self._on_output)
                self._detached = {p: c for p, c in self._detached.items() if p in tree.spared}
                self._detached[pid] = process
                if pid in self._exits:
                    tree.spared[pid](self._exits.pop(pid))
                return Detached(command, process)
        os.close(pipe)
        return None

    def interrupt(self) -> None:
        if self.tree.pid and not self.ended:
            with suppress(ProcessLookupError):
                os.kill(self.tree.pid, _INTERRUPT)
            self.tell_supervisor("interrupt")

    def signal_started_since(self, moment: float, number: signal.Signals) -> None:
        """Signal what one cell started, and spare a server that an earlier cell left running."""
        import psutil

        processes = self.tree.processes()
        marks = {
            pid: each.marks[pid] for pid, each in self._detached.items() if pid in self.tree.spared
        }
        spared = {process.pid for process in of_commands(processes, marks)}
        chosen = []
        for process in processes:
            with suppress(psutil.Error):
                if process.pid == self.tree.pid:
                    continue
                if _is_older(process, moment) or process.pid in spared or process.ppid() in spared:
                    spared.add(process.pid)
                else:
                    chosen.append(process)
        for process in chosen:
            with suppress(psutil.Error):
                process.send_signal(number)

    def _note_kill(self, process: "psutil.Process", line: bytes) -> None:
        import psutil

        for pid, command in self._detached.items():
            if pid in self.tree.spared and process in (
                members := of_commands(self.tree.processes(), command.marks)
            ):
                command.add_output(line)
                for member in members:
                    with suppress(psutil.Error):
                        member.kill()
                return
        self._on_output(line)
        if self._cell and not self._cell[1].done():
            began, killed = self._cell
            if process.pid == self.tree.pid:
                killed.set_result(None)
            elif not _is_older(process, began):
                killed.set_result(None)
                self.interrupt()  # Now, or the cell would go on to its next line.

    def _receive(self, data: dict[str, Any]) -> None:
        match data:
            case {"exited": int(pid), "status": int(status)}:
                if tell := self.tree.spared.get(pid):
                    tell(status)
                else:
                    self._exits = {pid: status}
            case _:
                self._calls.receive(data)

    def _release(self) -> None:
        self._calls.cancel_all()
        self.channels.close()
        self.on_end()


def _is_older(process: "psutil.Process", moment: float) -> bool:
    import psutil

    origin = psutil.boot_time() if sys.platform == "linux" else 0
    return bool(process.create_time() - origin < moment - _CLOCK_TICK)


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
