"""What the planner is shown of the harness and of earlier refinements."""

from collections.abc import Iterable
from dataclasses import dataclass

from prime_lsp.harness.catalog import Harness
from prime_lsp.harness.edits import place_of
from prime_lsp.harness.entry import HarnessEntry, clipped
from prime_lsp.harness.history import as_text, history
from prime_lsp.harness.ranking import ranked
from prime_lsp.harness.records import Files
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.harness import Refinement, Scope
from prime_lsp.text.markdown import fenced

_MOST_REFINEMENTS = 15


@dataclass(frozen=True)
class Briefing:
    text: str
    whole: dict[str, Files]
    """By key, the entries that were shown in full, exactly as they were."""


def brief(harness: Harness, scope: Scope, topic: str, budget: int) -> Briefing:
    """The entries that have most to do with `topic` come in full, and further ones by title."""
    earlier = _within(budget // 4, map(_past, history(harness).refinements[::-1]))
    earlier = earlier[:_MOST_REFINEMENTS][::-1]
    survey = harness.survey()
    whole: dict[str, Files] = {}
    blocks, others, room = [], [], budget // 2
    for _, entry in ranked(survey.entries, topic):
        is_ours = entry.source == "own" and entry.scope == scope
        files = _files(harness, entry) if is_ours and len(entry.content) < room - 100 else {}
        block = f"### {entry.kind} `{entry.id}`\n{fenced(as_text(files) or '')}"
        if files and len(block) <= room:
            whole[entry.key] = files
            blocks.append(block)
            room -= len(block)
        else:
            others.append(f"- {entry.kind} `{entry.id}`: {clipped(entry.summary, 200)}")
    listed = _within(budget // 4, others)
    if left_out := len(others) - len(listed):
        listed.append(f"({left_out:,} more are not listed.)")
    sections = {
        "Entries that you may update or delete": "\n\n".join(blocks),
        "Other entries, which you may not": "\n".join(listed),
        "Earlier refinements, and what came of them": "\n".join(earlier),
    }
    text = "\n\n".join(f"## {title}\n\n{body or 'None.'}" for title, body in sections.items())
    return Briefing(text, whole)


def _files(harness: Harness, entry: HarnessEntry) -> Files:
    """Empty for one that cannot be shown whole."""
    store = harness.stores[entry.scope]
    try:
        with store.locked():
            files = store.files(place_of(store.path, entry))
    except PrimeError:
        return {}
    return {} if any(b"\0" in file.data for file in files.values()) else files


def _past(refinement: Refinement) -> str:
    if refinement.reverts or refinement.outcome in ("unchanged", "failed"):
        return ""
    edits = ", ".join(f"{edit.action} {edit.kind} `{edit.id}`" for edit in refinement.edits)
    line = f"- {clipped(refinement.summary, 200)} ({edits})."
    if refinement.outcome == "rejected":
        return f"{line} Rejected: {' '.join((refinement.reason or '').split())[-400:]}"
    if refinement.outcome == "rolled_back":
        return f"{line} The user rolled it back."
    error = f" Error: {refinement.error}." if refinement.error else ""
    expected = clipped(refinement.expected_outcome, 200)
    return f"{line}{error} Expected: {expected} {refinement.observed()}"


def _within(budget: int, lines: Iterable[str]) -> list[str]:
    kept = []
    for line in filter(None, lines):
        budget -= len(line) + 1
        if budget < 0:
            break
        kept.append(line)
    return kept
