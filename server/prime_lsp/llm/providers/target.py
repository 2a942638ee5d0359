"""One model at one endpoint, with all that is known about what it accepts."""

import re
from dataclasses import dataclass

from prime_lsp.llm.pricing.prices import Tariff
from prime_lsp.llm.providers.catalog import Dialect
from prime_lsp.llm.providers.endpoint import Endpoint
from prime_lsp.protocol.base import Thinking
from prime_lsp.protocol.public.models import ModelInfo
from prime_lsp.protocol.stored.messages import AssistantMessage

_THINKS_ONLY_IN_RESPONSES = re.compile(r"gpt-(5\.[4-9]|[6-9])")


@dataclass(frozen=True)
class Target:
    endpoint: Endpoint
    id: str
    window: int
    dialect: Dialect
    tariff: Tariff | None = None
    notice: str | None = None
    doubt: str | None = None
    """A notice that is worth giving only once the model has answered."""
    fenced: bool = False
    sees_images: bool = True
    truncates: bool = False
    """The server drops the start of a request that is too long, and says nothing."""
    max_output_tokens: int | None = None
    top_effort: Thinking | None = "max"
    """None: it refuses to be told how to think."""
    stale_signatures: frozenset[str] = frozenset()
    """Of earlier reasoning that the provider has rejected."""

    @property
    def name(self) -> str:
        return f"{self.endpoint.name}/{self.id}"

    @property
    def info(self) -> ModelInfo:
        notice = self.notice
        if self.cannot_think_with_tools and not self.fenced:
            notice = f'{self.name} works without thinking in the Chat API; set `api = "responses"`.'
        return ModelInfo(
            name=self.name,
            context_window=self.window,
            window_is_assumed=self.doubt is not None,
            fenced=self.fenced,
            notice=notice,
        )

    @property
    def has_claudes_limits(self) -> bool:
        return self.endpoint.api == "messages" or "claude" in self.id

    @property
    def cannot_think_with_tools(self) -> bool:
        is_openai_chat = (self.endpoint.name, self.endpoint.api) == ("openai", "chat")
        return is_openai_chat and _THINKS_ONLY_IN_RESPONSES.match(self.id) is not None

    def wrote(self, message: AssistantMessage) -> bool:
        return (message.provider, message.model) == (self.endpoint.name, self.id)

    def effort(self, asked: Thinking | None) -> Thinking | None:
        """The level nearest to the one asked for that this model has."""
        if self.top_effort is None:
            return None
        if asked == "off" and not self.dialect.can_stop_thinking:
            return "low"
        return "high" if asked in ("xhigh", "max") and self.top_effort == "high" else asked
