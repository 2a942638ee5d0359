"""Starting workers, routing commands to them, and restarting those that die or hang."""

import fcntl
import logging
import os
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.protocol.base import Nothing, SessionParams
from prime_lsp.protocol.command import Command, P, R
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.internal.daemon import (
    FORGET,
    LEAVING,
    LOAD,
    PING,
    SET_ENVIRONMENT,
    Leaving,
    Welcome,
    WorkerProcess,
)
from prime_lsp.protocol.internal.environment import Environment
from prime_lsp.protocol.public.events import AgentEvent, ResetEvent
from prime_lsp.settings.config import Config
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.loading import load_config
from prime_lsp.settings.paths import Paths
from prime_lsp.worker.fork_server import WorkerForkServer
from prime_lsp.workspace.locks import Locks

MAX_RESTARTS = 5
"""Of one tree's worker, within `RESTART_WINDOW_SECONDS` and with no prompt in between."""
RESTART_WINDOW_SECONDS = 600

_START_SECONDS = 60
_RESPAWN_SECONDS = 5
_LEAVE_SECONDS = 20

logger = logging.getLogger(__name__)


@dataclass
class _Worker:
    caller: Caller
    gone: anyio.Event = field(default_factory=anyio.Event)
    dismissed: bool = False


class Supervisor:
    def __init__(
        self,
        paths: Paths,
        index: SessionIndex,
        subscriptions: Subscriptions,
        fork_server: WorkerForkServer,
        tasks: TaskGroup,
    ) -> None:
        self._paths = paths
        self._index = index
        self._subscriptions = subscriptions
        self._fork_server = fork_server
        self._tasks = tasks
        self._workers: dict[str, _Worker] = {}
        self._arrivals: dict[str, anyio.Event] = {}
        self._starting = Locks()
        self._calls: Counter[str] = Counter()
        self._crashes: dict[str, list[float]] = {}
        self._closing = False
        self.barred: set[str] = set()
        """The sessions that are being deleted, which no worker may load."""

    def processes(self) -> list[WorkerProcess]:
        return [WorkerProcess(pid=w.caller.pid, session_id=r) for r, w in self._workers.items()]

    def forget_crashes(self, root_id: str) -> None:
        self._crashes.pop(root_id, None)

    def send_environment(self, root_id: str, environment: Environment) -> None:
        if worker := self._workers.get(root_id):
            worker.caller.connection.notify(SET_ENVIRONMENT, environment)

    async def call(self, session_id: str, command: Command[P, R], params: P) -> R:
        """Have the session's worker answer, which wakes the agent."""
        root_id = self._index.get(session_id).root_id
        if session_id in self.barred:
            raise PrimeError("That session is being deleted; start another.")
        self._calls[root_id] += 1
        try:
            worker = await self._worker(root_id)
            try:
                return await worker.caller.connection.call(command, params)
            except Disconnected:
                await worker.gone.wait()
                raise
        finally:
            self._calls -= Counter([root_id])  # Unlike a count of 0, this leaves no entry.

    async def evict(self, root_id: str, session_id: str) -> None:
        """Return once no worker has that agent or its descendants, which must be `barred`."""
        if not self._paths.log(root_id).exists():
            return
        # One that has just been forked reports first.
        async with self._starting[root_id]:
            has_worker = root_id in self._workers or not self._is_unclaimed(root_id)
        if has_worker and session_id != root_id:
            with suppress(Disconnected):
                await self.call(root_id, FORGET, SessionParams(session_id=session_id))
        elif has_worker:
            await self._end_worker(root_id)

    async def _end_worker(self, root_id: str) -> None:
        for stop in (lambda worker: self._dismiss(worker, Leaving()), _kill):
            with anyio.move_on_after(_LEAVE_SECONDS):
                if worker := self._workers.get(root_id):
                    stop(worker)
                    await worker.gone.wait()
                while root_id in self._workers or not self._is_unclaimed(root_id):
                    await anyio.sleep(0.02)  # Its lock goes when the process has ended.
                return
        raise PrimeError(f"The session's worker does not end; see {self._paths.daemon_log}.")

    def resume_interrupted(self) -> None:
        """Go on with the turns that were running when the last daemon ended."""
        self._subscriptions.catch_up()
        for root_id in {info.root_id for info in self._index.active() if info.state == "running"}:
            self._tasks.start_soon(self._restart, root_id)

    def register(self, caller: Caller, root_id: str, welcome: Welcome, is_outdated: bool) -> None:
        self._workers[root_id] = worker = _Worker(caller)
        if caller.environment.env and welcome.environment != caller.environment:
            self.send_environment(root_id, welcome.environment)
        self._subscriptions.catch_up()
        root, *below = self._index.subtree(root_id)
        welcome.members = [root, *(info for info in below if info.session_id not in self.barred)]
        if len(self._crashes.get(root_id, ())) > MAX_RESTARTS:
            welcome.give_up = (
                f"This session's worker died {MAX_RESTARTS + 1} times, so its turn was ended; "
                f"see {self._paths.daemon_log}, and send a prompt to go on."
            )
        if arrival := self._arrivals.pop(root_id, None):
            arrival.set()
        if self._closing or is_outdated or root_id in self.barred:
            self._dismiss(worker, Leaving(resume=root_id not in self.barred))
        self._tasks.start_soon(self._watch, worker)

    def retire(self, root_id: str) -> None:
        if not self._calls[root_id] and (worker := self._workers.get(root_id)):
            self._dismiss(worker, Leaving(resume=True))

    def disconnected(self, caller: Caller, root_id: str) -> None:
        worker = self._workers.get(root_id)
        if worker is None or worker.caller is not caller:
            return
        del self._workers[root_id]
        worker.gone.set()
        if self._closing:
            return
        if not worker.dismissed:
            logger.warning("The worker of %s died (pid %d)", root_id, caller.pid)
            for info in self._index.active():
                if info.root_id == root_id and info.tasks:
                    self._tasks.start_soon(self._close_side_work, info.session_id)
        if self._settle(root_id, keep_running=True):
            recent = time.monotonic() - RESTART_WINDOW_SECONDS
            crashes = [at for at in self._crashes.get(root_id, ()) if at > recent]
            self._crashes[root_id] = crashes = [*crashes, time.monotonic()]
            if len(crashes) > MAX_RESTARTS + 1:
                self._settle(root_id, keep_running=False)
            else:
                self._tasks.start_soon(self._restart, root_id)

    async def close(self, leaving: Leaving) -> None:
        self._closing = True
        for worker in self._workers.values():
            self._dismiss(worker, leaving)
        with anyio.move_on_after(_LEAVE_SECONDS):
            while self._workers:
                await next(iter(self._workers.values())).gone.wait()
        for root_id, worker in self._workers.items():
            logger.warning("Killing the worker of %s, which did not leave", root_id)
            _kill(worker)
        if leaving.resume:
            return
        for root_id in {info.root_id for info in self._index.active() if info.state == "running"}:
            self._settle(root_id, keep_running=False)

    async def _worker(self, root_id: str) -> _Worker:
        async with self._starting[root_id]:
            with anyio.move_on_after(_START_SECONDS):
                spawned_at = -float("inf")
                while not self._closing:
                    if root_id in self.barred:
                        raise Disconnected("That session is being deleted; start another.")
                    if worker := self._workers.get(root_id):
                        if not worker.dismissed:
                            return worker
                        await worker.gone.wait()
                        continue
                    arrival = self._arrivals.setdefault(root_id, anyio.Event())
                    overdue = time.monotonic() - spawned_at > _RESPAWN_SECONDS
                    if overdue and self._is_unclaimed(root_id):
                        self._fork_server.start_worker(root_id)
                        spawned_at = time.monotonic()
                    with anyio.move_on_after(_RESPAWN_SECONDS if spawned_at > 0 else 0.02):
                        await arrival.wait()
                raise Disconnected("The daemon is ending; try again.")
        raise PrimeError(f"The session's worker does not start; see {self._paths.daemon_log}.")

    def _is_unclaimed(self, root_id: str) -> bool:
        """False while an earlier worker is still ending, or is about to report to this daemon."""
        try:
            with self._paths.log(root_id).open("rb") as log:
                fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            raise PrimeError(f"{error.filename} cannot be read; restore it.") from None
        return True

    async def _restart(self, root_id: str) -> None:
        try:
            await self._worker(root_id)
        except Disconnected:
            pass
        except PrimeError as error:
            logger.warning("Session %s cannot go on: %s", root_id, error)
            self._settle(root_id, keep_running=False)

    async def _close_side_work(self, session_id: str) -> None:
        """Only a loaded agent logs that a command or a side question was cut short."""
        with suppress(PrimeError):
            await self.call(session_id, LOAD, SessionParams(session_id=session_id))

    def _settle(self, root_id: str, keep_running: bool) -> bool:
        """Show the tree as having no worker. True if any of it was running."""
        self._subscriptions.catch_up()
        members = [info for info in self._index.active() if info.root_id == root_id]
        was_running = any(info.state == "running" for info in members)
        for info in members:
            if info.state == "running" or info.tasks:
                self._subscriptions.publish(ResetEvent(session_id=info.session_id))
            goes_on = info.state == "running" and keep_running
            if (info.state != "inactive" or info.has_jobs) and not goes_on:
                (self._paths.open_turns / info.session_id).unlink(missing_ok=True)
                agent = info.unloaded()
                self._subscriptions.publish(AgentEvent(session_id=info.session_id, agent=agent))
        return was_running

    def _dismiss(self, worker: _Worker, leaving: Leaving) -> None:
        worker.dismissed = True
        worker.caller.connection.notify(LEAVING, leaving)

    async def _watch(self, worker: _Worker) -> None:
        try:
            seconds = load_config(self._paths).hung_worker_seconds
        except SettingsError:
            seconds = Config().hung_worker_seconds
        with suppress(Disconnected):
            while True:
                with anyio.move_on_after(seconds / 3):
                    return await worker.gone.wait()
                with anyio.move_on_after(seconds) as waited:
                    await worker.caller.connection.call(PING, Nothing())
                if waited.cancelled_caught:
                    logger.warning("Killing the hung worker of %s", worker.caller.worker_for)
                    _kill(worker)


def _kill(worker: _Worker) -> None:
    with suppress(ProcessLookupError):
        os.kill(worker.caller.pid, signal.SIGKILL)
