"""Starting, aborting and ending an agent's turns."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from prime_lsp.agent.cells import interrupt_unanswered
from prime_lsp.agent.loop import run_turn
from prime_lsp.protocol.errors import LimitReached, PrimeError
from prime_lsp.protocol.log import Notice, Queued, TurnEnded, TurnStarted
from prime_lsp.settings.errors import SettingsError

if TYPE_CHECKING:
    from prime_lsp.agent.agent import Agent

logger = logging.getLogger(__name__)

ABORTED = TurnEnded(outcome="aborted")


class Turns:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self.running = False
        self.stop = anyio.Event()
        """Set once the present turn has been aborted."""
        self.with_parent = False
        """The abort that set `stop` is its parent's too."""
        self.waiting = False
        """Descendants were running when it last came to stop."""
        self.unlogged: TurnEnded | None = None
        """How the last turn ended, when the log could not be told."""
        self._scope = anyio.CancelScope()
        self._ending: TurnEnded | None = None
        self._again = False
        self._halted = False

    def check_not_halted(self) -> None:
        """A cell's background tasks outlive an abort, and must not go on spending."""
        if self._halted:
            raise PrimeError("The agent was stopped, so this works again in its next turn.")

    def wake(self, message: Queued) -> None:
        """A message has joined the inbox while a turn runs."""
        if not message.quiet and (message.origin == "user" or not self.stop.is_set()):
            self._again = True

    def start(self, *messages: Queued, answered: bool = False) -> None:
        """Begin a turn, or go on with the one that a crash cut short.

        If it has `answered`, the model is called only when a feature will not let it stop.
        """
        agent = self._agent
        self.running, self.unlogged, self.with_parent = True, None, False
        self.stop, self._scope, self._halted = anyio.Event(), anyio.CancelScope(), False
        # The mark comes first, so that the daemon restarts this turn whenever the log has it.
        with suppress(OSError):
            (agent.paths.open_turns / agent.id).touch()
        agent.feed.changed_now()
        try:
            if agent.vitals.turn_is_open:
                interrupt_unanswered(agent.log)
            else:
                agent.log.record(TurnStarted())
            for message in messages:
                if agent.boundary.locked() or agent.inbox.waiting:
                    agent.inbox.add(message)
                else:
                    agent.inbox.deliver_at_once(message)
        except PrimeError:
            self._rest()
            raise
        agent.family.tasks.start_soon(self._drive, answered)

    def abort(self, ending: TurnEnded | None = ABORTED, with_parent: bool = False) -> None:
        """With no `ending`, the turn stays open in the log and goes on at the next load."""
        self._again = False
        for feature in self._agent.features:
            feature.aborted()
        self._agent.model.stop_waiting()
        if ending and self._agent.vitals.waiting and not self.running:
            with suppress(PrimeError):
                self.start(answered=True)
        self._halted = True
        if self.running and not self.stop.is_set():
            self._ending, self.with_parent = ending, with_parent
            self.stop.set()
            self._scope.cancel()

    async def _drive(self, answered: bool) -> None:
        agent, ended = self._agent, None
        with self._scope:
            ended = await self._run(answered)
            self._again = self._again and ended.outcome == "done"
        if self.stop.is_set():
            ended = self._ending
        try:
            if ended:
                await self._finish(ended)
            if self._again and agent.inbox.wants_a_reply:
                self._again = False
                self.start()
                return
            if agent.vitals.waiting and not agent.family.running_below(agent.id):
                self.start(answered=True)
                return
        except Exception as error:  # noqa: BLE001 - most likely a full disk; the worker goes on
            self.unlogged = _ending_for(error)
            agent.feed.announce(self.unlogged.reason or "")
        self._rest()

    async def _run(self, answered: bool) -> TurnEnded:
        try:
            await run_turn(self._agent, answered)
        except Exception as error:  # noqa: BLE001 - one agent's fault must not end its tree
            return _ending_for(error)
        return TurnEnded(outcome="done", waiting=self.waiting)

    async def _finish(self, ended: TurnEnded) -> None:
        agent = self._agent
        interrupt_unanswered(agent.log)
        if ended.reason:
            agent.log.record(Notice(text=ended.reason, is_error=True))
        for feature in agent.features:
            await feature.after_turn(ended)
        if ended.waiting and self.stop.is_set():
            ended = self._ending or ended
        if not self._again:
            # The user's own queue is held, to be edited or sent with the next prompt.
            agent.inbox.deliver(lambda message: message.origin != "user")
        else:
            agent.inbox.deliver(lambda message: message.quiet)
        agent.log.record(ended)

    def _rest(self) -> None:
        self.running = self._again = False
        if self.unlogged or not self._agent.vitals.turn_is_open:
            (self._agent.paths.open_turns / self._agent.id).unlink(missing_ok=True)
        self._agent.activity = None
        self._agent.feed.changed_now()
        self._agent.family.changed()


def _ending_for(error: Exception) -> TurnEnded:
    if isinstance(error, PrimeError | SettingsError):
        outcome = "limit" if isinstance(error, LimitReached) else "error"
        return TurnEnded.model_validate({"outcome": outcome, "reason": str(error)})
    logger.error("A turn failed", exc_info=error)
    reason = f"The turn failed ({type(error).__name__}: {error}); daemon.log has the details."
    return TurnEnded(outcome="error", reason=reason)
