"""Agents, times and amounts in a few words."""

import time
from datetime import datetime
from pathlib import Path

from prime_lsp.frontends.tui.drawing import ACCENT, BAD, GOOD, MUTED, WARNING
from prime_lsp.protocol.public.agents import AgentInfo, Phase, Totals

_ICONS: dict[Phase, tuple[str, str]] = {
    "needs_approval": ("? ", f"bold {WARNING}"),
    "running": ("● ", ACCENT),
    "waiting": ("● ", ACCENT),
    "failed": ("✗ ", BAD),
    "limit": ("✗ ", BAD),
    "idle": ("○ ", GOOD),
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def dotted(*facts: str | None) -> str:
    return " · ".join(filter(None, facts))


def icon(agent: AgentInfo) -> tuple[str, str]:
    return _ICONS.get(agent.phase, ("○ ", MUTED))


def age(timestamp: str) -> str:
    seconds = time.time() - datetime.fromisoformat(timestamp).timestamp()
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit} ago"
    return "now"


def spending(totals: Totals) -> str:
    if totals.cost:
        return f"${totals.cost:.2f}" if totals.cost >= 0.01 else "<$0.01"
    for unit, size in (("M", 1_000_000), ("k", 1000)):
        if totals.tokens >= size:
            return f"{totals.tokens / size:.1f}{unit} tokens"
    return count(totals.tokens, "token") if totals.tokens else ""


def short_path(path: Path, cwd: Path | None = None) -> str:
    if cwd and path != cwd and path.is_relative_to(cwd):
        return str(path.relative_to(cwd))
    home = Path.home()
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)
