"""A root and its descendants: who they are, which are loaded, and what they share."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import anyio
from anyio.abc import TaskGroup

from prime_lsp.agent.agent import Agent
from prime_lsp.agent.turns import ABORTED
from prime_lsp.models.gateway import Gateway
from prime_lsp.models.keys import redact, without_keys
from prime_lsp.protocol.agents import AgentInfo, Totals
from prime_lsp.protocol.command import Command, P, R
from prime_lsp.protocol.environment import Environment
from prime_lsp.protocol.errors import LimitReached, PrimeError
from prime_lsp.protocol.events import Event
from prime_lsp.protocol.log import Header, TurnEnded
from prime_lsp.sessions.log import SessionLog
from prime_lsp.settings.config import Config
from prime_lsp.settings.loading import load_config
from prime_lsp.settings.paths import Paths

T = TypeVar("T")


class DaemonLink(Protocol):
    async def call(self, command: Command[P, R], params: P) -> R: ...
    def notify(self, command: Command[P, Any], params: P) -> None: ...
    def publish(self, event: Event) -> None: ...


class Family:
    def __init__(
        self,
        paths: Paths,
        members: list[AgentInfo],
        config: Config | None,
        environment: Environment,
        daemon: DaemonLink,
        tasks: TaskGroup,
    ) -> None:
        self.paths = paths
        self.root_id = members[0].root_id
        self.members = {info.session_id: info for info in members}
        """Every agent of the tree, loaded or not, as it was last described."""
        self.loaded: dict[str, Agent] = {}
        self.lacks_settings = config is None
        """The config is broken. Stopping and reading are safe without it, and a request is not."""
        self.config = config = config or Config(permissions="plan")
        self.environment = environment
        self.kernel_env = without_keys(environment.env, config)
        """The environment without the providers' keys: for cells and all else that is not ours."""
        self.daemon = daemon
        self.tasks = tasks
        self.gateway = Gateway(paths, config, environment.env)
        self.closing = AsyncExitStack()
        """Unwound when the worker ends."""
        self.closing.push_async_callback(self.gateway.aclose)
        self._children: defaultdict[str | None, list[str]] = defaultdict(list)
        for info in members:
            self._children[info.parent_id].append(info.session_id)
        self._shared: dict[Callable[[Family], Any], Any] = {}
        self._unloading: set[str] = set()
        self._awaited: dict[anyio.Event, Callable[[], object]] = {}
        self._check_is_due = False

    def refresh_settings(self) -> None:
        """Read the config again, so that a mended one applies without a restart."""
        self.config = load_config(self.paths, Path(self.members[self.root_id].cwd))
        self.lacks_settings = False
        self.set_environment(self.environment)

    def set_environment(self, environment: Environment) -> None:
        self.environment = environment
        self.kernel_env = without_keys(environment.env, self.config)
        self.gateway.configure(self.config, environment.env)

    def shared(self, kind: Callable[["Family"], T]) -> T:
        """The tree's one instance of `kind`."""
        if kind not in self._shared:
            self._shared[kind] = kind(self)
        return cast(T, self._shared[kind])

    def redact(self, text: str) -> str:
        return redact(text, self.paths, self.config, self.environment.env)

    def children(self, parent_id: str) -> list[AgentInfo]:
        return [self.members[child] for child in self._children[parent_id]]

    def subtree(self, session_id: str) -> list[str]:
        """That agent, then its descendants, parents before their children."""
        found = [session_id]
        for member in found:
            found.extend(self._children[member])
        return found

    def ancestors(self, session_id: str | None) -> Iterator[AgentInfo]:
        """That agent, its parent, and so on to the root."""
        while session_id is not None:
            info = self.members[session_id]
            yield info
            session_id = info.parent_id

    def is_at_rest(self, session_id: str) -> bool:
        """Neither it nor any descendant is running."""
        agent = self.loaded.get(session_id)
        return not ((agent and agent.turn.running) or self.running_below(session_id))

    def running_below(self, session_id: str) -> list[Agent]:
        below = self.subtree(session_id)[1:]
        return [agent for agent in map(self.loaded.get, below) if agent and agent.turn.running]

    def usage(self, session_id: str) -> Totals:
        """Of that agent and its descendants."""
        return Totals.sum(self._own_usage(member) for member in self.subtree(session_id))

    def check_budget(self, agent: Agent) -> None:
        limits = self.config.subagents
        if limits.token_budget or limits.cost_budget:
            parts = [self._own_usage(member) for member in self.members]
            for name, budget, used in (
                ("token_budget", limits.token_budget, sum(part.tokens for part in parts)),
                ("cost_budget", limits.cost_budget, sum(part.cost or 0 for part in parts)),
            ):
                if budget and used >= budget:
                    raise LimitReached(
                        f"This session and its subagents have used up their budget of {budget:,}; "
                        f"raise `subagents.{name}` in the config or start a new session."
                    )
        for info in self.ancestors(agent.id):
            if above := self.loaded.get(info.session_id):
                for feature in above.features:
                    feature.before_request()

    async def load(self, session_id: str, give_up: str | None = None) -> Agent:
        """The agent, woken if need be. A turn that a crash cut short goes on, or is given up."""
        if session_id not in self.members:
            raise PrimeError(f"There is no session {session_id}; `prime-lsp list` shows them.")
        await self.until(lambda: session_id not in self._unloading)
        agent = self.loaded.get(session_id)
        if agent is None:
            agent = self._admit(SessionLog.open(self.paths.log(session_id)))
            if agent.vitals.turn_is_open:
                agent.turn.start()
                if give_up:
                    agent.turn.abort(TurnEnded(outcome="error", reason=give_up))
            else:
                (self.paths.open_turns / session_id).unlink(missing_ok=True)
                agent.feed.changed_now()
        agent.used_at = time.monotonic()
        return agent

    @asynccontextmanager
    async def using(self, session_id: str) -> AsyncIterator[Agent]:
        """Load the agent, and keep it loaded meanwhile."""
        agent = await self.load(session_id)
        agent.jobs += 1
        try:
            yield agent
        finally:
            agent.jobs -= 1
            agent.used_at = time.monotonic()
            self.changed()

    def create(self, header: Header) -> Agent:
        agent = self._admit(SessionLog.create(self.paths.log(header.id), header))
        self._children[header.parent_id].append(agent.id)
        return agent

    async def abort(self, session_id: str, ending: TurnEnded | None = ABORTED) -> None:
        """End the turns of that agent and its descendants. Not for one of those turns to call."""
        for member in self.subtree(session_id) if ending else []:
            if self.members[member].waiting:
                await self.load(member)
        stops = self.interrupt(session_id, ending)
        await self.until(lambda: not any(a.turn.running and a.turn.stop is s for a, s in stops))

    def interrupt(
        self, session_id: str, ending: TurnEnded | None = ABORTED
    ) -> list[tuple[Agent, anyio.Event]]:
        """Like `abort`, without waiting for the turns to end."""
        agents = [agent for agent in map(self.loaded.get, self.subtree(session_id)) if agent]
        for agent in agents:
            agent.turn.abort(ending, with_parent=agent.id != session_id)
        return [(agent, agent.turn.stop) for agent in agents]

    def end_at_limit(self, session_id: str, reason: str) -> LimitReached:
        """Interrupt that agent and its descendants. The result is for the caller to raise."""
        self.interrupt(session_id, TurnEnded(outcome="limit", reason=reason))
        return LimitReached(reason)

    async def stop(self, session_id: str, ending: TurnEnded | None = ABORTED) -> None:
        """Abort that agent and its descendants, and unload them."""
        while session_id in self.loaded or any(m in self.loaded for m in self.subtree(session_id)):
            await self.abort(session_id, ending)
            async with anyio.create_task_group() as unloading:
                for member in self.subtree(session_id):
                    unloading.start_soon(self._unload, member)

    def changed(self) -> None:
        """Something that `until` may be waiting for has happened."""
        if self._awaited and not self._check_is_due:
            self._check_is_due = True
            asyncio.get_running_loop().call_soon(self._check_conditions)

    async def until(self, condition: Callable[[], object]) -> None:
        """`condition` is tried when a turn or a job ends, an inbox changes, or an agent unloads."""
        while not condition():
            met = anyio.Event()
            self._awaited[met] = condition
            try:
                await met.wait()
            finally:
                del self._awaited[met]

    def _check_conditions(self) -> None:
        self._check_is_due = False
        for met, condition in self._awaited.items():
            if condition():
                met.set()

    def _own_usage(self, session_id: str) -> Totals:
        agent = self.loaded.get(session_id)
        return agent.vitals.usage if agent else self.members[session_id].usage

    def _admit(self, log: SessionLog) -> Agent:
        agent = self.loaded[log.header.id] = Agent(self, log)
        agent.describe()
        for feature in agent.features:
            feature.loaded()
        agent.spawn(lambda: self._unload_when_idle(agent), timer=True)
        return agent

    async def _unload_when_idle(self, agent: Agent) -> None:
        def mark_use(_: object) -> None:
            agent.used_at = time.monotonic()

        def is_needed() -> bool:
            # The limits of a standing job hold for its descendants only while it is loaded.
            oversees = agent.vitals.waiting and self.members[agent.id].status
            return bool(agent.turn.running or agent.jobs or oversees)

        agent.log.observers.append(mark_use)
        while not agent.closed:
            left = agent.used_at + self.config.idle_unload_seconds - time.monotonic()
            if left > 0:
                await anyio.sleep(left)
            elif is_needed():
                await self.until(lambda: not is_needed())
            else:
                await self._unload(agent.id)

    async def _unload(self, session_id: str) -> None:
        await self.until(lambda: session_id not in self._unloading)
        agent = self.loaded.get(session_id)
        if agent is None or agent.turn.running:
            return
        self._unloading.add(session_id)
        try:
            with anyio.CancelScope(shield=True):
                await agent.close()
        finally:
            self._unloading.remove(session_id)
            del self.loaded[session_id]
            agent.closed = True
            agent.feed.changed_now()
            self.changed()
