"""Finding one of an agent's relatives by name, and describing it to a cell."""

from prime_lsp.agent.member import Member
from prime_lsp.protocol.errors import PrimeError

_MOST_NAMES = 20


def choose(candidates: list[Member], reference: str | None, what: str) -> Member:
    """The one with that name or session id. With no `reference`, the only one."""
    if not candidates:
        raise PrimeError(
            f"This agent has no {what}; agent_message.list_agents() shows who there is."
        )
    matches = [info for info in candidates if reference in (None, info.name, info.session_id)]
    if len(matches) == 1:
        return matches[0]
    if matches and reference:
        ids = ", ".join(info.session_id for info in matches[:_MOST_NAMES])
        raise PrimeError(f"More than one {what} is called {reference!r}; give an id: {ids}.")
    names = ", ".join(repr(info.name) for info in candidates[:_MOST_NAMES])
    problem = f"No {what} is called {reference[:80]!r}" if reference else f"Name the {what}"
    raise PrimeError(f"{problem}; choose from {names}.")


def summary(info: Member) -> dict[str, str]:
    """What a cell is told of an agent."""
    return {"session_name": info.name, "session_id": info.session_id, "status": info.state}
