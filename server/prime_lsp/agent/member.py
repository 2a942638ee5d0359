"""What an agent's relatives know of it, whether or not it is loaded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from prime_lsp.agent.agent import Agent
from prime_lsp.protocol.public.agents import AgentInfo, AgentState, Totals


@dataclass(frozen=True, slots=True)
class Member:
    """It holds no rights: those are always read from the logs."""

    session_id: str
    parent_id: str | None
    cwd: Path
    name: str
    state: AgentState
    waiting: bool
    archived: bool
    usage: Totals

    @classmethod
    def of(cls, agent: Agent) -> Self:
        vitals = agent.vitals
        place = (agent.id, agent.parent_id, agent.cwd, agent.name)
        return cls(*place, agent.state, agent.turn.waiting, vitals.archived, vitals.usage)

    @classmethod
    def from_index(cls, row: AgentInfo) -> Self:
        """For an agent that this worker has not loaded."""
        place = (row.session_id, row.parent_id, Path(row.cwd), row.name)
        return cls(*place, row.state, row.waiting, row.archived, row.usage)
