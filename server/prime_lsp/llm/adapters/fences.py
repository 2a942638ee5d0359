"""Fenced mode, for a model without tool calling: the first Python block of a reply is the cell."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

from prime_lsp.protocol.stored.messages import (
    AssistantMessage,
    Block,
    Image,
    Message,
    Text,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    text_of,
)

INSTRUCTION = (
    "To run a cell, end your reply with one ```python block; its output comes back in the next "
    "message. A reply without such a block is your final answer."
)
Piece = tuple[Literal["text", "code"], str]

_FENCE = re.compile(r"( *)(`{3,}) *([^`\s]*)[^`]*")
_MAY_BECOME_FENCE = re.compile(r" *(`{0,2}$|```)")
_PYTHON = ("python", "python3", "py", "ipython")


class FenceSplitter:
    """Tells a streamed reply's text from its cell, holding back only what may be a fence."""

    def __init__(self) -> None:
        self.opened = False
        self.closed = False
        self.surplus = 0
        """Characters after the cell, where a model can only be imagining its output."""
        self._ticks = ""
        """Of the open block, in any language."""
        self._indent = ""
        self._line = ""
        self._mid_line = False

    def feed(self, text: str) -> Iterator[Piece]:
        for part in re.findall(r"[^\n]*\n|[^\n]+", text):
            if self.closed:
                self.surplus += len(part)
                continue
            self._line += part
            ended = part.endswith("\n")
            if ended or self._mid_line or not _MAY_BECOME_FENCE.match(self._line):
                yield from self.flush()
                self._mid_line = not ended

    def flush(self) -> Iterator[Piece]:
        line, self._line = self._line, ""
        fence = None if self._mid_line else _FENCE.fullmatch(line)
        if fence and not self._ticks:
            self._indent, self._ticks = fence[1], fence[2]
            self.opened = fence[3].lower() in _PYTHON
            if self.opened:
                return
        elif fence and self._closes(*fence.groups()):
            self._ticks = ""
            self.closed = self.opened
        if not self.opened:
            yield "text", line
        elif not self.closed:
            yield "code", line if self._mid_line else line.removeprefix(self._indent)

    def _closes(self, indent: str, ticks: str, language: str) -> bool:
        return ticks >= self._ticks and not language and len(indent) < len(self._indent) + 4


def is_stuck(history: Sequence[Message], reply: AssistantMessage) -> bool:
    """Small models restate a cell in place of an answer, and would run it for ever."""
    match history[-4:]:
        case [AssistantMessage() as a, ToolResultMessage() as x, AssistantMessage() as b, y]:
            cells = [[call.arguments for call in message.calls] for message in (a, b, reply)]
            return cells[0] == cells[1] == cells[2] and x.content == y.content
    return False


def as_fences(messages: Sequence[Message]) -> list[Message]:
    """History without calls, and in alternating roles, as such models' templates demand."""
    shown: list[Message] = []
    for _, run in groupby(messages, lambda message: isinstance(message, AssistantMessage)):
        group = list(run)
        blocks = [block for message in group for block in as_text(message)]
        text = "\n\n".join(block.text for block in blocks if isinstance(block, Text))
        if isinstance(group[0], AssistantMessage):
            shown.append(group[0].model_copy(update={"content": [Text(text=text)]}))
        else:
            images = (block for block in blocks if isinstance(block, Image))
            shown.append(UserMessage(content=[Text(text=text), *images]))
    return shown


def as_text(message: Message) -> list[Block]:
    if isinstance(message, ToolResultMessage):
        output = Text(text=f"Output of the cell:\n{text_of(message.content) or '(none)'}")
        return [output, *(block for block in message.content if isinstance(block, Image))]
    return [_fence(block) if isinstance(block, ToolCall) else block for block in message.content]


def _fence(call: ToolCall) -> Text:
    code = str(call.arguments.get("code", ""))
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", code))])
    return Text(text=f"{ticks}python\n{code}\n{ticks}")
