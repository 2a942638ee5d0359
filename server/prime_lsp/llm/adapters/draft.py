"""A reply while it streams, in a form that all three APIs share."""

import secrets
from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import from_json

from prime_lsp.llm.adapters.fences import FenceSplitter, Piece
from prime_lsp.llm.adapters.tool import CUT_OFF, parse_call, portable_id, with_valid_surrogates
from prime_lsp.protocol.public.models import Progress
from prime_lsp.protocol.stored.messages import TOOL_NAME, Block, Reasoning, Text, ToolCall, Usage

Kind = Literal["text", "thinking", "call"]
Stop = Literal["stop", "toolUse", "length", "refusal"]
# Enough for a closing remark, after which the usage arrives and the connection can be kept.
_SURPLUS_TOLERATED = 200


@dataclass
class Part:
    kind: Kind
    text: str = ""
    """Of a call, its arguments as JSON."""
    id: str = ""
    name: str = ""
    signature: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    """Further fields that the adapter needs in order to send the block back."""
    parsed: int = 0
    shown: int = 0


class Draft:
    def __init__(self, on_progress: Callable[[Progress], None] | None, fenced: bool) -> None:
        self.usage: Usage | None = None
        self.stop: Stop | None = None
        """None until the server has said that the reply is whole."""
        self.characters = 0
        """Of all that has arrived."""
        self._on_progress = on_progress
        self._parts: dict[Hashable, Part] = {}
        self._fences = FenceSplitter() if fenced else None
        self._cell = ""

    @property
    def rambling(self) -> bool:
        """The fenced cell is complete, and the model goes on without its output."""
        return self._fences is not None and self._fences.surplus > _SURPLUS_TOLERATED

    def part(self, kind: Kind, key: Hashable = None) -> Part:
        """The part of that kind under `key`. Parts keep the order of their first mention."""
        if (kind, key) not in self._parts:
            self._parts[kind, key] = Part(kind)
        return self._parts[kind, key]

    def add(self, part: Part, text: str) -> None:
        self.characters += len(text)
        if part.kind == "call":
            part.text += text
            # Each preview parses all of the arguments, so long ones are previewed less often.
            if self._on_progress and len(part.text) > part.parsed * 1.02:
                self._show_code(part)
        elif part.kind == "text" and self._fences:
            self._sort(part, self._fences.feed(text))
        else:
            part.text += text
            self._show(part.kind, text)

    def blocks(self, used_ids: Container[str]) -> list[Block]:
        if self._fences:
            texts = [part for part in self._parts.values() if part.kind == "text"]
            self._sort(texts[-1] if texts else self.part("text"), self._fences.flush())
        blocks = [block for part in self._parts.values() if (block := self._block(part))]
        if self._fences and self._fences.opened:
            code = with_valid_surrogates(self._cell).removesuffix("\n").removesuffix("\r")
            defect = None if self._fences.closed else CUT_OFF
            blocks.append(ToolCall(id="", name=TOOL_NAME, arguments={"code": code}, defect=defect))
        taken = {""}
        for call in (block for block in blocks if isinstance(block, ToolCall)):
            if call.id in taken or call.id in used_ids or call.id != portable_id(call.id):
                call.id = f"call_{secrets.token_hex(10)}"
            taken.add(call.id)
        return blocks

    def _block(self, part: Part) -> Block | None:
        text = with_valid_surrogates(part.text)
        signature = with_valid_surrogates(part.signature) if part.signature else None
        if part.kind == "call":
            self._show_code(part)
            call = parse_call(part.id, with_valid_surrogates(part.name), text)
            call.thought_signature = signature
            return call
        if part.kind == "thinking" and (text or signature):
            return Reasoning(thinking=text, thinking_signature=signature, **part.notes)
        if part.kind == "text" and text.strip():
            return Text(text=text.rstrip() if self._fences else text, **part.notes)
        return None

    def _sort(self, part: Part, pieces: Iterable[Piece]) -> None:
        for kind, text in pieces:
            if kind == "text":
                part.text += text
            else:
                self._cell += text
            self._show(kind, text)

    def _show_code(self, part: Part) -> None:
        part.parsed = len(part.text)
        try:
            so_far = from_json(with_valid_surrogates(part.text), allow_partial="trailing-strings")
        except ValueError:
            return
        if isinstance(so_far, dict) and isinstance(code := so_far.get("code"), str):
            self._show("code", code[part.shown :])
            part.shown = max(part.shown, len(code))

    def _show(self, kind: Literal["text", "thinking", "code"], text: str) -> None:
        if text and self._on_progress:
            self._on_progress(Progress(kind, with_valid_surrogates(text)))
