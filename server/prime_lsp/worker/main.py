"""A worker: the process that runs one root session and all its descendants."""

import fcntl
import logging
import os
import signal
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, cast

import anyio
from anyio.abc import TaskGroup

from prime_lsp.agent import prompt
from prime_lsp.agent.family import Family
from prime_lsp.agent.turn_state import ABORTED
from prime_lsp.client.daemon import DaemonClient, NoDaemon
from prime_lsp.llm import gateway
from prime_lsp.protocol.base import Model, Nothing, SessionParams
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.internal.daemon import (
    FORGET,
    PING,
    RETIRE,
    SET_ENVIRONMENT,
    Build,
    Leaving,
    Welcome,
)
from prime_lsp.protocol.internal.environment import Environment
from prime_lsp.protocol.public.events import AgentEvent
from prime_lsp.settings.config import Config
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.loading import load_config
from prime_lsp.settings.paths import Paths
from prime_lsp.supervision import seccomp
from prime_lsp.worker.app import build_family

logger = logging.getLogger(__name__)


def preload() -> None:
    """Import, before the fork, what every worker would."""
    import prime_lsp.kernel.backends.process  # noqa: F401

    seccomp.problem()
    gateway.preload()
    prompt.prompt_file(prompt.__file__, "base")


def run(paths: Paths, root_id: str, code: dict[str, Any]) -> None:
    # The lock makes this the only writer of the tree's logs, even while daemons change.
    with paths.log(root_id).open("rb") as root_log:
        try:
            fcntl.flock(root_log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        anyio.run(_serve, paths, root_id, Build(**code))


async def _serve(paths: Paths, root_id: str, build: Build) -> None:
    daemon = DaemonClient(paths, Path("/"), start=False, worker_for=root_id)
    daemon.environment, daemon.build = Environment(), build
    async with daemon, anyio.create_task_group() as tasks:
        await Worker(daemon, tasks).run()
        tasks.cancel_scope.cancel()


class Worker:
    """It outlives a daemon that crashes, and starts another to report to."""

    def __init__(self, daemon: DaemonClient, tasks: TaskGroup) -> None:
        self._daemon = daemon
        self._tasks = tasks
        self._family: Family
        self._ready = anyio.Event()
        self._leaving: Leaving | None = None
        daemon.serve(PING, self._ping)
        daemon.serve(SET_ENVIRONMENT, self._set_environment)
        daemon.serve(FORGET, self._forget)
        daemon.serve_others = self._answer
        daemon.on_leaving.append(self._leave)

    async def run(self) -> None:
        daemon = self._daemon
        try:
            await daemon.connect()
        except NoDaemon:  # It was shut down just after it asked for this worker.
            return
        assert daemon.welcome
        async with AsyncExitStack() as closing:
            self._adopt(daemon.welcome.environment)
            config = self._load_config(daemon.welcome)
            family = build_family(daemon, daemon.welcome, config, self._tasks, closing)
            self._family = family
            if family.shared.confinement:  # Whoever would score it may have gone too.
                daemon.welcome.give_up = "The attempt's worker ended before the attempt did."
            daemon.may_start = True
            daemon.on_connect.append(self._introduce)
            await self._resume(daemon.welcome)
            self._ready.set()
            self._tasks.start_soon(self._retire_when_empty)
            self._tasks.start_soon(self._leave_on_signal)
            await family.shared.until(lambda: self._leaving)
            assert self._leaving
            await family.stop(family.root_id, None if self._leaving.resume else ABORTED)
            await daemon.flush()

    def _load_config(self, welcome: Welcome) -> Config | None:
        try:
            return load_config(self._daemon.paths, Path(welcome.members[0].cwd))
        except SettingsError as error:
            welcome.give_up = str(error)
            return None

    async def _resume(self, welcome: Welcome) -> None:
        for member in welcome.members:
            if member.state == "running" or member.waiting:
                try:
                    await self._family.load(member.session_id, welcome.give_up)
                except PrimeError as error:
                    logger.warning("Session %s cannot go on: %s", member.session_id, error)
                    (self._daemon.paths.open_turns / member.session_id).unlink(missing_ok=True)
                    member.state = "inactive"
                    self._daemon.publish(AgentEvent(session_id=member.session_id, agent=member))

    async def _answer(self, method: str, params: Any) -> Model:
        await self._ready.wait()
        if self._leaving:
            raise Disconnected("The session's worker is ending; try again.")
        async with self._family.using(params["sessionId"]) as agent:
            command, handler = agent.commands[method]
            return cast(Model, await handler(command.params.model_validate(params)))

    async def _ping(self, params: Nothing) -> Nothing:
        return Nothing()

    async def _forget(self, params: SessionParams) -> Nothing:
        await self._ready.wait()
        await self._family.forget(params.session_id)
        return Nothing()

    async def _set_environment(self, params: Environment) -> Nothing:
        await self._ready.wait()
        self._adopt(params)
        self._family.shared.set_environment(params)
        return Nothing()

    def _adopt(self, environment: Environment) -> None:
        self._daemon.environment = environment
        # Heartbeats are scheduled and shown in the session's time zone.
        os.environ.pop("TZ", None)
        if zone := environment.env.get("TZ"):
            os.environ["TZ"] = zone
        time.tzset()

    def _introduce(self) -> None:
        for agent in self._family.loaded.values():
            agent.feed.repeat()
        for session_id in self._family.with_jobs - self._family.loaded.keys():
            self._tasks.start_soon(self._family.load, session_id)  # Its row lists its jobs.

    def _leave(self, leaving: Leaving) -> None:
        self._daemon.may_start = False
        self._leaving = self._leaving or leaving
        if self._ready.is_set():
            self._family.shared.changed()

    async def _leave_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM) as signals:
            async for _ in signals:
                self._leave(Leaving(resume=True))

    async def _retire_when_empty(self) -> None:
        """The daemon decides, because it may have a command on its way here."""
        family = self._family
        while True:
            await family.shared.until(lambda: not (family.loaded or family.with_jobs))
            self._daemon.notify(RETIRE, Nothing())
            await anyio.sleep(0.2)
