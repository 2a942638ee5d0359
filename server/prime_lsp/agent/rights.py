"""The permission mode that holds for an agent, and the kernel that follows from it."""

from typing import TYPE_CHECKING, get_args

from prime_lsp.kernel.policy import sandbox_problem
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.protocol.base import Permissions
from prime_lsp.protocol.log import Record

if TYPE_CHECKING:
    from prime_lsp.agent.agent import Agent

_NARROWEST_FIRST: tuple[Permissions, ...] = get_args(Permissions)


class ModeChosen(Record):
    custom_type = "prime.permissions"
    permissions: Permissions | None
    """Null: the config's."""


def narrowest(*modes: Permissions | None) -> Permissions:
    return min(filter(None, modes), key=_NARROWEST_FIRST.index)


class Rights:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        chosen = agent.log.last(ModeChosen)
        self.chosen = chosen.permissions if chosen else None

    @property
    def mode(self) -> Permissions:
        """Never wider than any ancestor's. Where nothing can confine a cell, the user is asked."""
        above = [info.permissions for info in self._agent.family.ancestors(self._agent.parent_id)]
        own = self.chosen or (None if any(above) else self._agent.config.permissions)
        mode = narrowest(own, *above)
        return "ask" if mode != "full" and sandbox_problem() else mode

    def choose(self, mode: Permissions | None) -> None:
        if mode != self.chosen:
            self._agent.log.record(ModeChosen(permissions=mode))
            self.chosen = mode
            self._agent.feed.changed_now()

    def kernel_spec(self) -> KernelSpec:
        agent = self._agent
        return KernelSpec(
            session_id=agent.id,
            cwd=agent.cwd,
            env=agent.family.kernel_env,
            permissions=self.mode,
            config=agent.config,
            paths=agent.paths,
            process=agent.family.environment.process,
        )
