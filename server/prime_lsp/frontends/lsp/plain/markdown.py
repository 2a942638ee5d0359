"""The transcript, the Agents View and the pending changes as Markdown."""

import re
from pathlib import Path

from prime_lsp.protocol.public.agents import AgentInfo, with_depths
from prime_lsp.protocol.public.changes import Hunk, Pending
from prime_lsp.protocol.public.events import Entry, Snapshot
from prime_lsp.text.markdown import fenced
from prime_lsp.text.uris import path_of

SESSION_IN_ROW = re.compile(r"^ *- \*\*.*\*\* · .* · `([\w-]+)`$")
"""Finds the session that a row of the Agents View stands for."""

_FENCE = re.compile(r"^( {0,3})(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)

_HEADINGS = {
    "user": "You",
    "assistant": "Prime",
    "toolResult": "Cell",
    "message": "Message",
    "compaction": "Compacted",
    "branchSummary": "Another branch",
    "notice": "Notice",
}


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def transcript(snapshot: Snapshot) -> str:
    agent = snapshot.agent
    parts = [f"# {_literal(agent.name)}", _facts(agent)]
    if snapshot.has_more:
        parts.append(f"For earlier entries, run `prime-lsp export {agent.session_id}`.")
    parts += [part for entry in snapshot.entries for part in _entry(entry) if part]
    if agent.approval:
        language = "python" if agent.approval.kind == "cell" else ""
        parts += ["## Waiting for your approval", fenced(agent.approval.code, language)]
    if snapshot.children:
        parts += ["## Subagents", "\n".join(_row(child, 0) for child in snapshot.children)]
    return "\n\n".join(parts) + "\n"


def agents_view(agents: list[AgentInfo]) -> str:
    rows = "\n".join(_row(*row) for row in with_depths(agents)) or "No sessions yet."
    return f"# Agents\n\nAsk for code actions on a row to open, continue or stop it.\n\n{rows}\n"


def changes_view(pending: Pending, top: Path) -> str:
    parts = ["# Changes", "Ask for code actions on a change, in its file, to keep or undo it."]
    for session in pending.sessions:
        parts.append(f"## {_literal(session.name)}")
        for file in (file for file in pending.files if file.session_id == session.session_id):
            path = path_of(file.uri) or Path(file.uri)
            name = path.relative_to(top) if path.is_relative_to(top) else path
            kind = f"{file.files:,} files" if file.files else file.kind
            parts.append(f"### {_literal(' · '.join(filter(None, (str(name), kind, file.note))))}")
            parts += [fenced("\n".join(map(_diff, file.hunks)), "diff")] * bool(file.hunks)
    parts += ["There are more files than fit on this page."] * bool(pending.next)
    return (
        "\n\n".join(parts if pending.sessions else [parts[0], "There is nothing to review."]) + "\n"
    )


def _diff(hunk: Hunk) -> str:
    sides = ((" ", hunk.above), ("-", hunk.removed), ("+", hunk.added), (" ", hunk.below))
    heading = f"@@ {hunk.place}{' · edited since' * hunk.overlapped}"
    return "\n".join([heading, *(sign + line for sign, lines in sides for line in lines)])


def _row(agent: AgentInfo, depth: int) -> str:
    return f"{'  ' * depth}- **{_literal(agent.name)}** · {_facts(agent)} · `{agent.session_id}`"


def _facts(agent: AgentInfo) -> str:
    facts = [agent.tree_label, agent.model, str(agent.tree_usage)]
    return " · ".join(_literal(fact) for fact in facts if fact)


def _entry(entry: Entry) -> list[str]:
    heading = _HEADINGS[entry.kind] + (f": {_literal(entry.title)}" if entry.title else "")
    if entry.status != "ok":
        heading += f" ({entry.status})"
    if entry.kind == "toolResult":
        output = entry.text and fenced(entry.text, "text")
        return [f"### {heading}", fenced(entry.code, "python"), output]
    attached = [f"- Attached: {_literal(label)}" for label in entry.attachments]
    return [f"## {heading}", _closed(entry.text.strip()), "\n".join(attached)] if entry.text else []


def _closed(markdown: str) -> str:
    """A code block that is left open would turn the blocks after it inside out."""
    opened = ""
    for indent, fence, rest in _FENCE.findall(markdown):
        if not opened:
            opened = indent + fence
        elif fence.startswith(opened.lstrip()) and not rest.strip():
            opened = ""
    return f"{markdown}\n{opened}" if opened else markdown


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>]", r"\\\g<0>", one_line(text))
