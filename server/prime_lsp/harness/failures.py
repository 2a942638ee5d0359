"""Telling when two cells failed in the same way."""

import re

from prime_lsp.harness.entry import clipped

_TAIL = 4_000
_EXIT = re.compile(r"^\[exit status -?\d+(: .*)?\]$", re.MULTILINE)
_COMPLAINT = re.compile(
    r"error|exception|fail|fatal|panic|not found|denied|refused|no such|cannot", re.IGNORECASE
)
_TALLY = re.compile(r"\W*(found )?\d+ (failed|errors?|problems?)\b", re.IGNORECASE)
_REMARK = re.compile(r"\[.*\]|Stopped at:")
_VARYING = re.compile(r"/(tmp|var/folders)/[^/\s]+|0x[0-9a-f]+|\b[0-9a-f]{7,}\b|\d+(\.\d+)?")


def failure_in(output: str, status: str | None) -> str | None:
    """The line that says what went wrong, if the cell or a command in it failed."""
    if status not in ("ok", "error", "timeout"):
        return None
    tail = output[-_TAIL:]
    if status == "ok":
        exits = list(_EXIT.finditer(tail))
        tail = tail[: exits[-1].start()] if exits else ""
    lines = [line for line in tail.splitlines() if line.strip() and not _REMARK.fullmatch(line)]
    if status == "timeout":
        return clipped(f"Out of time: {lines[-1] if lines else ''}", 300)
    telling = [n for n, line in enumerate(lines) if _tells(line)]
    # Many commands, such as grep and diff, give a status that is no failure.
    if not telling and (status == "ok" or not lines):
        return None
    place = telling[-1] if telling else len(lines) - 1
    # A bare `AssertionError` is told from another by the statement above it.
    first = place - 1 if place and " " not in lines[place] else place
    return clipped(" ".join(lines[first : place + 1]), 300)


def signature(failure: str) -> str:
    """Without the numbers, addresses and temporary folders that differ from run to run."""
    return _VARYING.sub("#", failure)


def _tells(line: str) -> bool:
    return not line.startswith("  ") and bool(_COMPLAINT.search(line)) and not _TALLY.match(line)
