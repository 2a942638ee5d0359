"""How a feature joins an agent: the moments at which it is consulted, and the calls it answers."""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import validate_call

from prime_lsp.protocol.agents import AgentInfo
from prime_lsp.protocol.chat import ChatParams
from prime_lsp.protocol.command import Method
from prime_lsp.protocol.log import TurnEnded
from prime_lsp.protocol.messages import Block
from prime_lsp.protocol.models import ModelInfo
from prime_lsp.protocol.unattended import AutonomousOptions, RunResult

if TYPE_CHECKING:
    from prime_lsp.agent.agent import Agent
    from prime_lsp.agent.cells import Cell
    from prime_lsp.models.errors import ModelError


@dataclass
class PromptDraft:
    """A user's prompt, and what it will change if it is accepted."""

    params: ChatParams
    content: list[Block]
    model: ModelInfo | None = None
    """The one that `params` chooses."""
    autonomous: AutonomousOptions | None = None
    """The options of the autonomous run that it starts."""
    large_texts: dict[str, str] = field(default_factory=dict)
    """Attachments that become kernel variables, by name."""


class Feature:
    """One concern of one agent. Every agent has every feature, so making one must cost nothing.

    A `PrimeError` from a hook ends the turn with that error, unless the hook says otherwise.
    """

    order: ClassVar[int] = 50
    """Lower is consulted first."""

    def __init__(self, agent: "Agent") -> None:
        self.agent = agent

    def loaded(self) -> None:
        """The agent has been read from its log, and an unfinished turn is about to go on."""

    async def check_prompt(self, prompt: PromptDraft) -> None:
        """The user has sent a prompt. Add to it or refuse it with an error. Change nothing else."""

    async def accept_prompt(self, prompt: PromptDraft) -> None:
        """Every feature has passed the prompt, which is about to enter the inbox."""

    async def at_boundary(self) -> None:
        """The inbox has been delivered, and the model is about to be called."""

    def before_request(self) -> None:
        """This agent or a descendant is about to call a model. An error refuses that request."""

    def is_unattended(self) -> bool:
        """The agent and its descendants are doing work that no user is waiting for."""
        return False

    async def recover(self, error: "ModelError") -> bool:
        """The model call failed. True if the cause is mended and the call should be made again."""
        return False

    async def before_cell(self, cell: "Cell") -> None:
        """An error refuses the cell, and is what the model is told."""

    async def after_cell(self, cell: "Cell") -> None:
        """Follows every `before_cell` that returned, in reverse order, and cannot be cancelled."""

    async def before_stop(self) -> None:
        """The agent would stop. Posting a message makes it go on, and spares later features."""

    def aborted(self) -> None:
        """The agent is being interrupted, whether or not a turn is running."""

    async def after_turn(self, ended: TurnEnded) -> None:
        """The turn is over, and the agent is still shown as running."""

    def prompt_section(self) -> str:
        """Part of the system prompt, alike for siblings. It is read when the prefix breaks."""
        return ""

    def reminder(self) -> str:
        """What a compaction must keep word for word."""
        return ""

    def describe(self, info: AgentInfo) -> None:
        """Add to what clients are shown. Call `agent.feed.changed()` when that would differ."""

    async def report(self, result: RunResult, since: str) -> None:
        """Add to the result of a run that began at the timestamp `since`."""

    async def close(self) -> None:
        """The agent is being unloaded."""


def kernel_call(name: str) -> Callable[[Method], Method]:
    """Mark the method that answers `bridge.call(name, ...)` from this agent's own kernel.

    Its arguments are checked against its annotations, and it returns plain JSON values.
    """

    def mark(method: Method) -> Method:
        method.__dict__["kernel_call"] = name
        return method

    return mark


@functools.cache
def feature_types() -> list[type[Feature]]:
    package = importlib.import_module("prime_lsp.agent.features")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return sorted(Feature.__subclasses__(), key=lambda kind: (kind.order, kind.__name__))


@functools.cache
def find_kernel_call(name: str) -> tuple[type[Feature], Callable[..., Any]] | None:
    for kind in feature_types():
        for member in vars(kind).values():
            if getattr(member, "kernel_call", None) == name:
                return kind, validate_call(member)
    return None
