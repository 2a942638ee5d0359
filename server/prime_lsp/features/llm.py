"""Plain model calls from a cell."""

from typing import Annotated

from pydantic import Field

from prime_lsp.features.base import Feature
from prime_lsp.llm.errors import ContextOverflow
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.messages import AssistantMessage, Message, Text, UserMessage, text_of


class PlainCalls(Feature):
    async def ask(
        self, turns: Annotated[list[str], Field(min_length=1)], system: str, model: str | None
    ) -> str:
        """`turns` alternate between the caller and the model."""
        self.agent.turn.check_not_halted()
        messages: list[Message] = [
            (AssistantMessage if position % 2 else UserMessage)(content=[Text(text=text)])
            for position, text in enumerate(turns)
        ]
        try:
            reply = await self.agent.model.ask("llm", system, messages, model=model)
        except ContextOverflow:
            raise PrimeError(
                f"The prompt, of {len(turns[0]):,} characters, does not fit the model's window; "
                "cut it into slices and use llm.map()."
            ) from None
        if reply.stop_reason == "length":
            raise PrimeError("The reply was cut off at the model's output limit; ask for less.")
        return text_of(reply.content).strip()
