"""A command's link to the daemon."""

from collections.abc import Callable
from pathlib import Path

from prime_lsp.client.daemon import DaemonClient
from prime_lsp.protocol.base import SessionParams
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import AGENT, AGENTS, AgentInfo, AgentsParams
from prime_lsp.protocol.public.events import Event
from prime_lsp.settings.paths import Paths


def daemon(on_event: Callable[[Event], None] | None = None, *, start: bool = True) -> DaemonClient:
    try:
        cwd = Path.cwd()
    except FileNotFoundError:
        raise PrimeError("This directory no longer exists; change to one that does.") from None
    return DaemonClient(Paths.find(), cwd, on_event, start=start)


async def find_session(client: DaemonClient, reference: str) -> AgentInfo:
    """By its id, the start of its id, or its name."""
    return await client.call(AGENT, SessionParams(session_id=reference))


async def every_agent(
    client: DaemonClient, archived: bool, parent_id: str | None = None, depth: int = 0
) -> list[tuple[int, AgentInfo]]:
    """Each with its depth, subagents after their parents."""
    rows = []
    level = await client.call(AGENTS, AgentsParams(parent_id=parent_id, archived=archived))
    for agent in level.agents:
        rows.append((depth, agent))
        if agent.child_count or (archived and agent.tree_usage != agent.usage):
            rows += await every_agent(client, archived, agent.session_id, depth + 1)
    return rows
