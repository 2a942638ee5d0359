"""The base of an agent's features."""

from prime_lsp.agent.agent import Agent
from prime_lsp.agent.family import Family


class Feature:
    """One concern of one agent. Every agent has every feature, so making one must cost nothing."""

    def __init__(self, agent: Agent, family: Family) -> None:
        self.agent = agent
        self.family = family
