"""The body of a request, built so that only the newest messages are encoded."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from prime_lsp.llm.adapters import ADAPTERS, fences
from prime_lsp.llm.adapters.base import Json
from prime_lsp.llm.pictures import fit_for_claude
from prime_lsp.llm.providers.target import Target
from prime_lsp.protocol.public.models import ModelRequest
from prime_lsp.protocol.stored.messages import AssistantMessage, Image, Message, Text, text_of

_UNSEEN = Text(text="[An image is here, which this model cannot see.]")


class Transcript:
    """One conversation with one target. History comes last, so a body extends the one before."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.adapter = ADAPTERS[target.endpoint.api](target)
        self.call_ids: set[str] = set()
        self.characters = 0
        """Of text and code in the last body."""
        self.pictures = 0
        """In the last body."""
        self._settled_characters = self._settled_pictures = 0
        self._settled: list[Message] = []
        self._encoded = bytearray()

    def body(self, request: ModelRequest) -> bytes:
        messages = list(request.messages)
        # Lists compare by identity first, so this costs next to nothing while history only grows.
        if messages[: len(self._settled)] != self._settled:
            self._settled, self._encoded = [], bytearray()
            self._settled_characters = self._settled_pictures = 0
        settling = messages[len(self._settled) : _last_exchange(messages)]
        for item in self._items(settling):
            self._encoded += _encode(item) + b","
        self._settled += settling
        self._settled_characters += sum(map(_length, settling))
        self._settled_pictures += _pictures(settling)
        unsettled = messages[len(self._settled) :]
        self.pictures = (self._settled_pictures + _pictures(unsettled)) * self.target.sees_images
        self.characters = (
            len(request.system) + self._settled_characters + sum(map(_length, unsettled))
        )
        recent = self._items(unsettled)
        if request.purpose == "turn":
            self.adapter.mark_for_cache(recent)

        if self.target.fenced and request.tool:
            system = f"{request.system}\n\n{fences.INSTRUCTION}".lstrip()
            request = replace(request, system=system, tool=False)
        fields = self.adapter.fields(request) | self.target.endpoint.table.extra_body
        head = _encode(fields)[:-1] + b',"%b":[' % self.adapter.history_field.encode()
        opening = b"".join(_encode(item) + b"," for item in self.adapter.opening(request))
        return b"".join([head, opening, self._encoded, _encode(recent)[1:], b"}"])

    def _items(self, messages: Sequence[Message]) -> list[Json]:
        for message in messages:
            if isinstance(message, AssistantMessage):
                self.call_ids.update(call.id for call in message.calls)
        if not self.target.sees_images:
            messages = [_with_images(message, lambda _: _UNSEEN) for message in messages]
        elif self.target.has_claudes_limits:
            messages = [_with_images(message, fit_for_claude) for message in messages]
        return self.adapter.items(fences.as_fences(messages) if self.target.fenced else messages)


def _length(message: Message) -> int:
    calls = message.calls if isinstance(message, AssistantMessage) else []
    return len(text_of(message.content)) + sum(len(str(call.arguments)) for call in calls)


def _last_exchange(messages: Sequence[Message]) -> int:
    """Where the input that led to the last reply begins. Cache marks fall at or after it."""
    replies = 0
    for index in reversed(range(len(messages) - 1)):
        ends_reply = not isinstance(messages[index + 1], AssistantMessage)
        replies += ends_reply and isinstance(messages[index], AssistantMessage)
        if replies == 2:
            return index + 1
    return 0


def _pictures(messages: Sequence[Message]) -> int:
    return sum(isinstance(block, Image) for message in messages for block in message.content)


def _with_images(message: Message, convert: Callable[[Image], Image | Text]) -> Message:
    if not _pictures([message]):
        return message
    content = [convert(block) if isinstance(block, Image) else block for block in message.content]
    return message.model_copy(update={"content": content})


def _encode(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return text.encode(errors="replace")
