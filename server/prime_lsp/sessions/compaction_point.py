"""How large a conversation is, and where a compaction cuts it."""

from collections.abc import Iterable
from dataclasses import dataclass

from prime_lsp.protocol.stored.log import Compaction, CustomMessage, LogEntry, MessageEntry
from prime_lsp.protocol.stored.messages import (
    AssistantMessage,
    Block,
    Image,
    Message,
    Reasoning,
    Text,
    ToolResultMessage,
    UserMessage,
)
from prime_lsp.sessions.context import SITUATION, in_context, repair, spoken
from prime_lsp.sessions.log import SessionLog

BYTES_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1_500
_TOKENS_PER_MESSAGE = 4


@dataclass(frozen=True)
class Cut:
    previous: Compaction | None
    covered: list[LogEntry]
    """What the new summary stands for, beside the previous summary."""
    first_kept_id: str | None
    """None when nothing is kept."""


def estimate(messages: Iterable[Message]) -> int:
    """In tokens."""
    return sum(_TOKENS_PER_MESSAGE + sum(map(_tokens, m.content)) for m in messages)


def counted(log: SessionLog) -> int | None:
    """The provider's count at the last reply, plus an estimate of what has come since.

    None if there has been no count since the last compaction.
    """
    since: list[LogEntry] = []
    for entry in log.ancestry(log.leaf_id):
        if isinstance(entry, Compaction):
            break
        if isinstance(entry, MessageEntry) and isinstance(entry.message, AssistantMessage):
            if entry.message.stop_reason in ("error", "aborted"):
                continue
            used = entry.message.usage
            sent = used.input + used.cache_read + used.cache_write
            return sent + used.output + estimate(spoken(since)) if sent else None
        since.append(entry)
    return None


def cut(log: SessionLog, keep: int, most: int) -> Cut | None:
    """Keep up to `keep` tokens, in whole turns if possible, or the last exchange up to `most`.

    Messages that the model has yet to read are always kept. None if there is nothing older.
    """
    previous, entries = _said(log)
    messages = spoken(entries)
    unread = _first_unread(messages)
    if not repair(messages[:unread]):
        return None

    tails = _tails(messages)
    turns = [at for at in tails if at < unread and _is_prompt(entries[at])]
    exchanges = [at for at in tails if at < unread]
    share = min(keep, estimate(messages) // 2)
    choices = (
        [at for at in turns if tails[at] <= share],
        [at for at in turns[:1] if tails[at] <= keep],
        [at for at in exchanges if tails[at] <= share],
        [at for at in exchanges[:1] if tails[at] <= most],
    )
    return _cut_at(next((min(choice) for choice in choices if choice), unread), previous, entries)


def deepest_cut(log: SessionLog, window: int) -> Cut | None:
    """Keep only the user's newest prompt, if it is unread. None if even that would not fit."""
    previous, entries = _said(log)
    unread = range(_first_unread(spoken(entries)), len(entries))
    place = max((at for at in unread if _is_prompt(entries[at])), default=len(entries))
    if not repair(spoken(entries[:place])) or estimate(spoken(entries[place:])) > window:
        return None
    return _cut_at(place, previous, entries)


def _said(log: SessionLog) -> tuple[Compaction | None, list[LogEntry]]:
    """Without where the model is, which needs no summary: each compaction restates it."""
    previous, entries = in_context(log)
    others = (e for e in entries if not isinstance(e, CustomMessage) or e.custom_type != SITUATION)
    return previous, [entry for entry in others if spoken([entry])]


def _first_unread(messages: list[Message]) -> int:
    place = len(messages)
    while place and isinstance(messages[place - 1], UserMessage):
        place -= 1
    return place


def _cut_at(place: int, previous: Compaction | None, entries: list[LogEntry]) -> Cut:
    return Cut(previous, entries[:place], entries[place].id if place < len(entries) else None)


def _tails(messages: list[Message]) -> dict[int, int]:
    """For each place that parts no call from its result, the tokens from there on. Last first."""
    tails: dict[int, int] = {}
    tokens, needs_call = 0, False
    for place in range(len(messages) - 1, 0, -1):
        message = messages[place]
        tokens += estimate([message])
        if not isinstance(message, UserMessage):
            needs_call = isinstance(message, ToolResultMessage)
        if not needs_call:
            tails[place] = tokens
    return tails


def _is_prompt(entry: LogEntry) -> bool:
    return isinstance(entry, MessageEntry) and isinstance(entry.message, UserMessage)


def _tokens(block: Block) -> int:
    if isinstance(block, Image):
        return _TOKENS_PER_IMAGE
    if isinstance(block, Text | Reasoning):
        text = block.text if isinstance(block, Text) else block.thinking
    else:
        text = str(block.arguments)
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN
