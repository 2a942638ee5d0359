"""The phase and the label of an agent's row, which every front end shows as they are."""

from prime_lsp.protocol.public.agents import NEEDS_APPROVAL, AgentInfo, Phase

_ENDINGS: dict[str | None, tuple[Phase, str]] = {
    "error": ("failed", "failed"),
    "limit": ("limit", "reached a limit"),
    "aborted": ("stopped", "stopped"),
}


def phase_and_label(agent: AgentInfo) -> tuple[Phase, str]:
    if agent.approval:
        return "needs_approval", NEEDS_APPROVAL
    if agent.state == "running":
        return "running", " ".join((agent.activity or "").split()) or "running"
    if agent.waiting:
        return "waiting", "waiting for subagents"
    if agent.archived:
        return "archived", "archived"
    return _ENDINGS.get(agent.outcome, (agent.state, agent.state))
