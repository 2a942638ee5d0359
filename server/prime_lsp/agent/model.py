"""An agent's model: which one it is, and the requests that the agent makes of it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast, get_args

import anyio

from prime_lsp.agent.empty_replies import Attempts
from prime_lsp.agent.outages import AgentSender, ModelSwitched
from prime_lsp.models.errors import UnknownModel
from prime_lsp.protocol.base import Thinking, timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.events import Entry
from prime_lsp.protocol.log import (
    MessageEntry,
    ModelChange,
    Notice,
    Queued,
    Spent,
    ThinkingChange,
    new_entry_id,
)
from prime_lsp.protocol.messages import AssistantMessage, Message, Text, UserMessage
from prime_lsp.protocol.models import ModelInfo, ModelRequest, Progress, Purpose

if TYPE_CHECKING:
    from prime_lsp.agent.agent import Agent

_DEFAULT_THINKING = "default"


class AgentModel:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self.name: str | None = None
        """None until one is chosen, or the default is first used."""
        self.info: ModelInfo | None = None
        """What `resolve` last gave."""
        self.chosen_thinking: Thinking | None = None
        self._senders: set[AgentSender] = set()
        self.follow_branch()

    @property
    def thinking(self) -> Thinking | None:
        return self.chosen_thinking or self._agent.config.thinking

    def follow_branch(self) -> None:
        """Take the model and thinking level that hold at the leaf."""
        self.chosen_thinking = None
        for entry in self._agent.log.branch(ModelChange, ThinkingChange):
            if isinstance(entry, ModelChange):
                self.name = f"{entry.provider}/{entry.model_id}"
            elif isinstance(entry, ThinkingChange) and entry.thinking_level in get_args(Thinking):
                self.chosen_thinking = cast(Thinking, entry.thinking_level)
            elif isinstance(entry, ThinkingChange) and entry.thinking_level == _DEFAULT_THINKING:
                self.chosen_thinking = None

    async def resolve(self) -> ModelInfo:
        if self._agent.family.lacks_settings:
            self._agent.family.refresh_settings()
        gateway = self._agent.family.gateway
        try:
            info = await gateway.resolve(self.name)
        except UnknownModel:
            if self.name is None:
                raise
            info = await gateway.resolve(None)
            text = f"{self.name} is not configured here, so this session goes on with {info.name}."
            self._agent.log.record(Notice(text=text))
        self.use(info)
        return info

    def use(self, info: ModelInfo) -> None:
        self.info = info
        if info.name != self.name:
            provider, _, model_id = info.name.partition("/")
            self._agent.log.append(ModelChange(provider=provider, model_id=model_id))
            self.name = info.name
            for sender in self._senders:
                sender.end(ModelSwitched())
            if info.notice and self._agent.parent_id is None:
                self._agent.log.record(Notice(text=info.notice))
            self._agent.feed.changed()

    def think(self, level: Thinking | None) -> None:
        """None goes back to the config's level."""
        if level != self.chosen_thinking:
            self._agent.log.append(ThinkingChange(thinking_level=level or _DEFAULT_THINKING))
            self.chosen_thinking = level
            self._agent.feed.changed()

    async def reply(self) -> AssistantMessage:
        """The next reply that has text or a call. Each is streamed to clients and then logged."""
        agent, attempts = self._agent, Attempts()
        while True:
            try:
                reply = await self._stream_reply()
            except ModelSwitched:
                continue
            if not (reminder := attempts.reminder_after(reply)):
                break
            # It stays in the history, because a later reply's signature may cover it.
            agent.inbox.deliver_at_once(
                Queued(origin="reminder", content=[reminder], display=False)
            )
        if reply.stop_reason == "length" and not reply.calls:
            text = "The reply was cut off at the model's output limit; ask it to go on."
            agent.log.record(Notice(text=text))
        return reply

    async def ask(
        self,
        purpose: Purpose,
        system: str,
        messages: Sequence[Message],
        *,
        model: str | None = None,
        max_output_tokens: int | None = None,
    ) -> AssistantMessage:
        """A request beside the conversation, whose reply has text. Only its usage is logged."""
        attempts, asked = Attempts(), messages
        while True:
            request = ModelRequest(
                model=await self.for_purpose(purpose, model),
                purpose=purpose,
                session_id=self._agent.id,
                system=system,
                messages=asked,
                max_output_tokens=max_output_tokens,
            )
            try:
                reply = await self._complete(request, None)
            except ModelSwitched:
                continue
            self._agent.log.record(Spent(purpose=purpose, usage=reply.usage))
            self._agent.feed.changed()
            if not (reminder := attempts.reminder_after(reply, offers_tool=False)):
                return reply
            asked = [*messages[:-1], UserMessage(content=[*messages[-1].content, reminder])]

    def stop_waiting(self) -> None:
        """Give up each request under way, now if it waits for a retry, or else when it would."""
        for sender in self._senders:
            sender.end(PrimeError("The agent was stopped while it waited for its model."))

    async def for_purpose(self, purpose: Purpose, model: str | None = None) -> ModelInfo:
        cheaper = self._agent.config.models
        name = model or {
            "llm": cheaper.llm,
            "compaction": cheaper.compaction,
            "branch-summary": cheaper.compaction,
            "kernel-gc": cheaper.kernel_gc,
            "refine": cheaper.refine,
        }.get(purpose)
        return await (self._agent.family.gateway.resolve(name) if name else self.resolve())

    async def _stream_reply(self) -> AssistantMessage:
        agent = self._agent
        agent.set_activity("Thinking")
        info = await self.resolve()
        system = agent.prompt.current(info)
        request = ModelRequest(
            model=info,
            purpose="turn",
            session_id=agent.id,
            system=system,
            messages=agent.conversation.messages,
            tool=True,
            thinking=self.thinking,
            cache_key=agent.family.root_id,
        )
        stream = _ReplyStream(agent)
        try:
            reply = await self._complete(request, stream.take)
        except BaseException as error:
            stream.cut_short(aborted=isinstance(error, anyio.get_cancelled_exc_class()))
            raise
        agent.log.append(MessageEntry(id=stream.entry_id, message=reply))
        return reply

    async def _complete(
        self, request: ModelRequest, on_progress: Callable[[Progress], None] | None
    ) -> AssistantMessage:
        family = self._agent.family
        family.check_budget(self._agent)
        sender = AgentSender(self._agent, request.purpose)
        self._senders.add(sender)
        try:
            return await family.gateway.complete(request, on_progress, sender)
        finally:
            self._senders.remove(sender)
            sender.close()


class _ReplyStream:
    """Shows a reply as it arrives."""

    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self.entry_id = new_entry_id()
        self._begun = False
        self._text: list[str] = []

    def take(self, progress: Progress) -> None:
        if progress.kind == "text" or progress.kind == "thinking":
            if not self._begun:
                self._begin()
            if progress.kind == "text":
                self._text.append(progress.text)
            self._agent.feed.stream(progress.kind, progress.text)
            self._agent.set_activity("Writing" if progress.kind == "text" else "Thinking")
        elif progress.kind == "notice":
            self._agent.notify(progress.text)
        elif progress.kind == "code":
            self._agent.set_activity("Writing a cell")
        else:
            self._agent.set_activity("Thinking")
            if self._begun:
                self._begin()

    def cut_short(self, aborted: bool) -> None:
        """Keep what the user has already read. It is never sent back to the model."""
        if self._begun:
            reply = AssistantMessage(
                content=[Text(text="".join(self._text))],
                stop_reason="aborted" if aborted else "error",
            )
            self._agent.log.append(MessageEntry(id=self.entry_id, message=reply))

    def _begin(self) -> None:
        self._begun = True
        self._text.clear()
        self._agent.feed.begin(
            Entry(id=self.entry_id, kind="assistant", timestamp=timestamp(), status="running")
        )
