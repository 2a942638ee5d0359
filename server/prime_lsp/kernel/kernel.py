"""A session's kernel, which outlives the processes that serve it."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from prime_lsp.kernel import notes
from prime_lsp.kernel.guard import Guard
from prime_lsp.kernel.host_calls import Host
from prime_lsp.kernel.memory import readings
from prime_lsp.kernel.memory.residents import residents
from prime_lsp.kernel.memory.watch import limit_of, watch
from prime_lsp.kernel.network.hosts import Hosts
from prime_lsp.kernel.output import Output
from prime_lsp.kernel.python.finding import ProjectPython, find_python
from prime_lsp.kernel.sandbox import policy
from prime_lsp.kernel.spec import CellOutcome, CellStatus, KernelSpec, Process, RanCommand
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.messages import Image

if TYPE_CHECKING:
    from prime_lsp.kernel.backends.interpreter import Interpreter
    from prime_lsp.kernel.backends.process import KernelProcess

__all__ = ["CellOutcome", "Kernel"]

_START_SECONDS = 120
_SNAPSHOT_SECONDS = 30
_SHORTEST_WAIT_SECONDS = 0.05
_ESCALATION = ((signal.SIGINT, 1.0), (signal.SIGKILL, 1.0), (signal.SIGKILL, 2.0))
"""For each interrupt: the signal for the cell's subprocesses, and the seconds to wait after it."""

_log = logging.getLogger(__name__)


class Kernel:
    """Cheap to make. The process starts at first use, and again after it dies."""

    def __init__(self, spec: KernelSpec, host: Host, guard: Guard, tasks: TaskGroup) -> None:
        self.spec = self._wanted = spec
        self.hosts = Hosts(lambda: self.spec, guard)
        self._host = host
        self._guard = guard
        self._tasks = tasks
        self._process: KernelProcess | None = None
        self._starting: asyncio.Task[KernelProcess] | None = None
        self._turn = anyio.Lock(fast_acquire=True)
        self._notice = ""
        """What the last start restored and lost, until a cell's result carries it."""
        self.python_problem: tuple[ProjectPython, str] | None = None
        """Why cells do not run on the project's Python, if the last start found that."""
        self.place: dict[str, str] = {}
        """What the model is told of where it runs, if that is another machine."""
        self._output = self._new_output()

    @property
    def alive(self) -> bool:
        return self._process is not None and not self._process.ended

    @property
    def pid(self) -> int | None:
        return self._process.tree.pid if self._process and self.alive else None

    @property
    def is_busy(self) -> bool:
        return self._turn.locked() or self._starting is not None

    def warm(self) -> None:
        """Start in the background. A failure is met again, and reported, by the next cell.

        A project's Python is not started ahead where it would run unconfined or unapproved.
        """
        waits = self.spec.permissions in ("ask", "full") and find_python(self.spec)
        if not (waits or self._turn.locked()):
            self._started()

    async def execute(
        self,
        code: str,
        *,
        timeout: float,
        stop: anyio.Event,
        on_output: Callable[[str], None],
        entry_id: str = "",
        may_detach: bool = False,
    ) -> CellOutcome:
        """Run a cell once. Setting `stop` aborts it; the caller shields it from cancellation.

        With `may_detach`, a shell command goes on past the time limit, and is the caller's to stop.
        """
        stopped = asyncio.ensure_future(stop.wait())
        try:
            async with self._turn:
                await self._end_if_unfit()
                if not self.alive or self._starting:
                    starting = self._started()
                    await _first_of(starting, stopped)
                    if starting.done() and (error := starting.exception()):
                        if not isinstance(error, PrimeError):
                            raise error
                        return CellOutcome("error", f"[The cell did not run. {error}]")
                if stop.is_set():
                    return CellOutcome("interrupted", "[The cell was interrupted before it ran.]")
                assert self._process
                self._process.tell_supervisor("cell", entry_id)
                return await self._run(code, timeout, stopped, on_output, may_detach)
        finally:
            stopped.cancel()
            residents.use(self)

    async def call(self, function: str, /, **arguments: Any) -> Any:
        """Run "module.function" of `prime_lsp.runtime` in the kernel, between cells."""
        from prime_lsp.kernel.backends.process import process_clock

        async with self._turn:
            await self._end_if_unfit()
            process = await asyncio.shield(self._started())
            content = {"function": function, "arguments": arguments}
            began = process_clock()
            pending = process.channels.request("shell", "call_request", content)
            try:
                reply = await asyncio.shield(pending)
            finally:
                if not pending.done():
                    with anyio.CancelScope(shield=True):
                        await _stop(process, pending, began)
        residents.use(self)
        if reply is None:
            raise PrimeError(
                f"The kernel died ({notes.how_it_ended(process.tree.status)}); try again."
            )
        if "error" in reply:
            raise PrimeError(reply["error"])
        return reply["result"]

    async def start_job(
        self, spec: KernelSpec, command: list[str], entry_id: str, cwd: str, env: Mapping[str, str]
    ) -> Process:
        """A command on this kernel's machine, which outlives the kernel."""
        from prime_lsp.kernel.backends.command import Command

        await self.flush()
        return await Command.start(spec, self._guard, command, entry_id=entry_id, cwd=cwd, env=env)

    async def flush(self) -> None:
        """Return once the supervisor, if any, has published every change so far."""
        if self._process:
            await self._process.tree.flush()

    def track(self, path: str) -> None:
        """Have the supervisor record changes to this file, even if it is a temporary one."""
        if self._process:
            self._process.tell_supervisor("track", path)

    async def reconfigure(self, spec: KernelSpec) -> None:
        """A sandbox cannot be changed, so new rights take a new process, from a snapshot."""
        self._wanted = spec
        if spec == self.spec:
            return
        if spec.cwd == self.spec.cwd and policy.access(spec) == policy.access(self.spec):
            self.spec = spec
            return
        async with self._turn:
            if self.spec != self._wanted:  # Others may have asked while a cell ran.
                self.spec = self._wanted
                await self._save_and_end()

    async def close(self) -> None:
        """Take a snapshot, then end all of the kernel's processes. It can be used again."""
        with anyio.CancelScope(shield=True):
            await self._save_and_end()

    async def unload_if_harmless(self) -> None:
        """End the process if it is idle, has nothing running, and its snapshot holds everything."""
        if self.is_busy or not (process := self._process):
            return
        async with self._turn:
            if watch.has_commands(process.tree):
                return
            reply = await self._save(process, is_last=False)
            if reply and reply.get("is_whole"):
                self._add_output(f"{notes.UNLOADED}\n".encode())
                await process.tree.end()

    async def _end_if_unfit(self) -> None:
        watch.follow(self.spec)
        if self._process and self.alive and not self._process.can_serve(self.spec):
            await self._save_and_end()

    async def _run(
        self,
        code: str,
        timeout: float,
        stopped: asyncio.Future[None],
        on_output: Callable[[str], None],
        may_detach: bool,
    ) -> CellOutcome:
        from prime_lsp.kernel.backends.process import process_clock

        process = self._process
        assert process
        before, after = self._take_notice(), []
        if self._output.is_empty:
            self._output = self._new_output()  # The limit may have changed.
        self._output.stream_to(on_output)
        began = process_clock()
        content = {
            "code": code,
            "environment": process.environment_update(self.spec),
            "snapshot_limits": process.limits_update(self.spec),
        }
        pending = process.channels.request("shell", "execute_request", content)
        refusals = self._guard.refusals
        self._guard.begin_cell()
        killed = process.begin_cell(began)
        await self._wait((pending, stopped, killed), timeout)
        status: CellStatus
        detached = None
        if killed.done():
            status = "error"
            await _stop(process, pending, began)
        elif not pending.done():
            status = "interrupted" if stopped.done() else "timeout"
            if may_detach and status == "timeout" and (detached := await process.detach_command()):
                detached = detached._replace(printed=self._output.tail)
            at_limit = notes.timed_out(timeout, goes_on=detached is not None)
            after.append(notes.INTERRUPTED if status == "interrupted" else at_limit)
            await _stop(process, pending, began)
        elif finished := pending.result():
            status = "ok" if finished["status"] == "ok" else "error"
        else:
            status = "error"
        reply = pending.result() or {}
        process.end_cell()
        process.tree.read_output()
        printed = self._take_output()
        if killed.done():
            after.append(notes.STOPPED_FOR_MEMORY)
        elif not reply:
            after.append(notes.died(process.tree.status) if status == "error" else notes.KILLED)
        elif reply["restart"]:
            await self._save_and_end()
        if not self.alive and not stopped.done():
            # The model needs to know what is left before it writes its next cell.
            await _first_of(self._started(), stopped)
            after.append(self._take_notice())
        advice = notes.on_permissions(self.spec, printed) * (self._guard.refusals == refusals)
        parts = [before, printed, advice, *after]
        return CellOutcome(
            status,
            "\n".join(part for part in parts if part),
            [Image(**image) for image in reply.get("images", [])],
            detached,
            failed if isinstance(failed := reply.get("exit_code"), int) else None,
            list(_commands_in(reply)),
        )

    async def _wait(self, ends: tuple[asyncio.Future[Any], ...], seconds: float) -> None:
        """The time limit stands still while the cell waits for the user, a subagent or a job."""
        deadline = time.monotonic() + seconds - self._guard.waited
        while not any(end.done() for end in ends) and seconds > 0:
            await _first_of(*ends, timeout=max(seconds, _SHORTEST_WAIT_SECONDS))
            seconds = deadline + self._guard.waited - time.monotonic()

    def _started(self) -> "asyncio.Task[KernelProcess]":
        """The start that is under way, or a new one. It goes on if those who wait for it leave."""
        if self._starting is None:
            self._starting = asyncio.create_task(self._start())
            self._starting.add_done_callback(self._forget_start)
        return self._starting

    def _forget_start(self, task: "asyncio.Task[KernelProcess]") -> None:
        self._starting = None
        residents.use(self)
        if not task.cancelled() and (error := task.exception()):
            _log.warning("A kernel did not start: %r", error)

    async def _start(self) -> "KernelProcess":
        from prime_lsp.kernel.backends.interpreter import prepare_interpreter

        if self._process:
            if not self._process.ended:
                return self._process
            await self._process.tree.end()
        if (python := find_python(self.spec)) is None:
            self.python_problem = None
            return await self._start_on(None, None)
        try:
            process = await self._start_on(python, await prepare_interpreter(self.spec, python))
            self.python_problem = None
        except PrimeError as error:
            process = await self._start_on(python, None)
            cause = str(error).partition("; see ")[0]
            problem = notes.unusable(python.path, self._guard.secrets.redact(cause))
            self._notice = f"[{problem}]\n{self._notice}".rstrip()
            self.python_problem = (python, problem)
        return process

    async def _start_on(
        self, python: ProjectPython | None, interpreter: "Interpreter | None"
    ) -> "KernelProcess":
        from prime_lsp.kernel.backends.process import KernelProcess

        extension = self.spec.confinement and self.spec.confinement.extension
        # The first failure may be chance, such as a dying fork server. A second is the snapshot's.
        for attempt, load in enumerate((True, True, False)):
            parts = (self._host, self._guard, self.hosts, self._tasks, self._add_output)
            process = KernelProcess(self.spec, python, *parts)
            try:
                with anyio.move_on_after(_START_SECONDS):
                    await process.launch(interpreter, may_share=not attempt)
                    reply = await process.channels.request(
                        "shell",
                        "resume_request",
                        {"load": load, "module": extension and extension.module},
                    )
                    if reply and await self._is_usable(process):
                        process.on_end = lambda: residents.remove(self)
                        process.channels.seal()
                        self._notice = reply["notice"]
                        self._process = process
                        return process
            except OSError as error:
                raise PrimeError(f"The kernel could not start: {error}.") from error
            finally:
                if self._process is not process:
                    await process.tree.end()
        cause = self._take_output().rpartition("\n")[2] or notes.how_it_ended(process.tree.status)
        raise PrimeError(f"The kernel could not start ({cause}); see {self.spec.paths.daemon_log}.")

    async def _is_usable(self, process: "KernelProcess") -> bool:
        """Not if what it has restored would have it killed for its memory at every start."""
        if not await process.channels.request("control", "connect_request", {}):
            return False
        pid, limit = process.tree.pid or 0, limit_of(self.spec, readings.machine())
        return readings.held_by(pid) <= limit or readings.share_of(pid) <= limit

    async def _save(self, process: "KernelProcess", *, is_last: bool) -> dict[str, Any] | None:
        saved = process.channels.request("control", "snapshot_request", {"is_last": is_last})
        await asyncio.wait([saved], timeout=_SNAPSHOT_SECONDS)
        return saved.result() if saved.done() else None

    async def _save_and_end(self) -> None:
        if starting := self._starting:
            starting.cancel()
            await asyncio.wait([starting])
        if process := self._process:
            try:
                await self._save(process, is_last=True)
            finally:
                await process.tree.end()

    def _new_output(self) -> Output:
        directory = policy.output_dir(self.spec)
        return Output(self.spec.config.kernel.max_output_chars, directory, self._guard.secrets)

    def _add_output(self, data: bytes) -> None:
        self._output.add(data)

    def _take_output(self) -> str:
        """What background work prints from now on goes with the next cell."""
        output, self._output = self._output, self._new_output()
        return output.finish().rstrip("\n")

    def _take_notice(self) -> str:
        notice, self._notice = self._notice, ""
        return notice


def _commands_in(reply: dict[str, Any]) -> Iterator[RanCommand]:
    for reported in reply.get("commands", []):
        match reported:
            case [str(text), str(cwd), int(status)] if "\0" not in text + cwd:
                yield RanCommand(text, cwd, status)


async def _first_of(*futures: asyncio.Future[Any], timeout: float | None = None) -> None:
    await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)


async def _stop(process: "KernelProcess", pending: asyncio.Future[Any], began: float) -> None:
    """Interrupt what is running, ever more firmly, until `pending` is done."""
    for number, seconds in _ESCALATION:
        process.interrupt()
        process.signal_started_since(began, number)
        await asyncio.wait([pending], timeout=seconds)
        if pending.done():
            process.signal_started_since(began, signal.SIGKILL)
            return
    await process.tree.end()
