"""What a client is shown of a log entry."""

from collections.abc import Iterable
from typing import Any, cast, get_args

from prime_lsp.protocol.public.agents import Totals
from prime_lsp.protocol.public.events import Entry, EntryKind
from prime_lsp.protocol.stored.log import (
    ANSWER,
    REVIEW,
    BranchSummary,
    Compaction,
    CustomMessage,
    LogEntry,
    MessageEntry,
    ModelChange,
    Notice,
    SideResult,
)
from prime_lsp.protocol.stored.messages import (
    AssistantMessage,
    CellDetails,
    CellStatus,
    Content,
    Image,
    Reasoning,
    Text,
    ToolCall,
    ToolResultMessage,
    text_of,
)
from prime_lsp.sessions.lines import record_in
from prime_lsp.sessions.log import SessionLog

_MOST_FILES = 1000
_LONGEST_TITLE = 80


def shown(entry: LogEntry, earlier: Iterable[LogEntry]) -> Entry | None:
    """None for bookkeeping. `earlier` goes back from the entry, and is read for a cell's code."""

    def item(kind: EntryKind, **fields: Any) -> Entry:
        return Entry(id=entry.id, kind=kind, timestamp=entry.timestamp, **fields)

    match entry:
        case MessageEntry(message=ToolResultMessage() as result):
            return item("toolResult", **_cell(result, _call_of(result, earlier)))
        case MessageEntry(message=AssistantMessage() as reply):
            fields = _reply(reply)
            return item("assistant", **fields) if fields["text"] or fields["thinking"] else None
        case MessageEntry(message=prompt):
            return item("user", **_prompt(prompt.content))
        case CustomMessage(custom_type=kind) if kind == ANSWER:
            title, text = _titled(text_of(entry.content[:1]), kind)
            return item(
                "message", **_prompt(entry.content) | {"text": text}, title=title, from_user=True
            )
        case CustomMessage(display=True):
            title, text = _titled(text_of(entry.content), entry.custom_type)
            is_review = entry.custom_type == REVIEW
            return item("message", title=title, text=text, sender=entry.sender, is_review=is_review)
        case Compaction():
            title = f"Compacted {entry.tokens_before:,} tokens"
            return item("compaction", title=title, text=entry.summary)
        case BranchSummary():
            return item("branchSummary", title="Summary of another branch", text=entry.summary)
        case ModelChange(parent_id=str()) if any(_is_reply(other) for other in earlier):
            return item("notice", text=f"Switched to {entry.provider}/{entry.model_id}.")
    if notice := record_in(entry, Notice):
        status = "error" if notice.is_error else "ok"
        return item("notice", text=notice.text, status=status, login=notice.login)
    if side := record_in(entry, SideResult):
        return side_entry(entry.id, entry.timestamp, side)
    return None


def side_entry(entry_id: str, at: str, side: SideResult) -> Entry:
    is_command = side.kind == "command"
    return Entry(
        id=entry_id,
        kind=side.kind,
        timestamp=at,
        title=headline(side.asked) if is_command else " ".join(side.asked.split()),
        code=side.asked if is_command else "",
        text=side.text,
        status=side.status,
        exit_code=side.exit_code,
        duration_ms=side.duration_ms,
    )


def last_answer(log: SessionLog, since: str = "") -> str:
    """The text of the latest reply on the leaf's branch that has any, if it is that recent."""
    for entry in log.ancestry(log.leaf_id):
        if entry.timestamp < since:
            break
        if isinstance(entry, MessageEntry) and _is_reply(entry):
            text = text_of(entry.message.content).strip()
            if text:
                return text
    return ""


def typed(content: Content) -> str:
    """The text of a prompt, without what was attached to it."""
    return text_of([block for block in content if not (block.model_extra or {}).get("label")])


def headline(text: str) -> str:
    """The first line that says something, cut short."""
    line = " ".join(text.lstrip()[: 4 * _LONGEST_TITLE].partition("\n")[0].split())
    return line if len(line) <= _LONGEST_TITLE else line[: _LONGEST_TITLE - 1] + "…"


def cell_title(code: str) -> str:
    """The comment that opens a cell, or else its first statement."""
    return headline(code.strip().removeprefix("%%bash").lstrip().lstrip("# "))


def code_of(call: ToolCall) -> str:
    code = call.arguments.get("code")
    return code if isinstance(code, str) else f"# {call.name} {call.arguments}"


def _is_reply(entry: LogEntry) -> bool:
    return isinstance(entry, MessageEntry) and isinstance(entry.message, AssistantMessage)


def _call_of(result: ToolResultMessage, earlier: Iterable[LogEntry]) -> ToolCall | None:
    for entry in earlier:
        if isinstance(entry, MessageEntry) and isinstance(entry.message, AssistantMessage):
            return next((c for c in entry.message.calls if c.id == result.tool_call_id), None)
    return None


def _cell(result: ToolResultMessage, call: ToolCall | None) -> dict[str, Any]:
    details = result.details or CellDetails()
    code = code_of(call) if call else ""
    status = details.status if details.status in get_args(CellStatus) else None
    return {
        "title": cell_title(code),
        "code": code,
        "text": text_of(result.content),
        "images": [block for block in result.content if isinstance(block, Image)],
        "status": cast(CellStatus, status or ("error" if result.is_error else "ok")),
        "files": details.files[:_MOST_FILES],
        "more_files": max(len(details.files) - _MOST_FILES, 0),
        "image_paths": details.pictures or [],
        "duration_ms": details.duration_ms,
        "exit_code": details.exit_code,
    }


def _reply(reply: AssistantMessage) -> dict[str, Any]:
    thoughts = (block.thinking for block in reply.content if isinstance(block, Reasoning))
    return {
        "text": text_of(reply.content).strip("\n"),
        "thinking": "\n\n".join(filter(None, thoughts)),
        "status": {"error": "error", "aborted": "interrupted"}.get(reply.stop_reason, "ok"),
        "usage": Totals.of(reply.usage),
    }


def _prompt(content: Content) -> dict[str, Any]:
    labelled = [(block, (block.model_extra or {}).get("label")) for block in content]
    return {
        "text": typed(content),
        "attachments": [
            str(label) for block, label in labelled if label and isinstance(block, Text)
        ],
        "images": [block for block in content if isinstance(block, Image)],
    }


def _titled(text: str, custom_type: str) -> tuple[str, str]:
    """A message that is not the user's says in a first line, in brackets, where it is from."""
    first, _, rest = text.partition("\n")
    if first.startswith("[") and first.endswith("]"):
        return headline(first[1:-1]), rest
    return custom_type.replace("_", " ").capitalize(), text
