"""Moving a session's leaf: going to an entry, forking, cloning, and labels."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio.to_thread

from prime_lsp.agent.agent import Agent
from prime_lsp.agent.family import Family
from prime_lsp.features.attachments.attachments import Attachments
from prime_lsp.features.base import Feature
from prime_lsp.features.changes import ChangesFeature
from prime_lsp.features.compaction.compactor import Compactor
from prime_lsp.features.compaction.summaries import summarise
from prime_lsp.protocol.base import Done, SessionParams
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.chat import ChatResult
from prime_lsp.protocol.public.tree import ForkParams, GotoParams, LabelParams
from prime_lsp.protocol.stored.log import (
    BranchSummary,
    CustomMessage,
    Label,
    LogEntry,
    MessageEntry,
    ModelChange,
    Record,
)
from prime_lsp.protocol.stored.messages import AssistantMessage, Text, UserMessage
from prime_lsp.sessions.context import in_context, spoken
from prime_lsp.sessions.lines import damage_report
from prime_lsp.sessions.transcript import headline
from prime_lsp.sessions.tree import find, labels_of, node_at


class DamageReported(Record):
    custom_type = "prime.damage_reported"
    lines: list[int]


class Branches(Feature):
    def __init__(
        self,
        agent: Agent,
        family: Family,
        changes: ChangesFeature,
        compactor: Compactor,
        attachments: Attachments,
    ) -> None:
        super().__init__(agent, family)
        self._changes = changes
        self._compactor = compactor
        self._attachments = attachments

    def loaded(self) -> None:
        log = self.agent.log
        reported = log.last(DamageReported)
        if new := sorted(set(log.damaged) - set(reported.lines if reported else [])):
            self.agent.notify(damage_report(new, log.path), is_error=True)
            log.record(DamageReported(lines=log.damaged))

    async def goto(self, params: GotoParams) -> Done:
        target = find(self.agent.log, params.entry_id)
        is_plain = not (params.restore_files or self.agent.turn.running)
        leaf = node_at(self.agent.log, self.agent.log.leaf_id)
        if is_plain and leaf and leaf.id == target.id:
            return Done(reply=f"Already at {target.id}.")
        remarks = await self._move(target.id, params.restore_files, params.summarize)
        return Done(reply=" ".join([f"Moved to {target.id}.", *remarks]))

    async def fork(self, params: ForkParams) -> ChatResult:
        log = self.agent.log
        if params.entry_id is None:
            prompt = next(log.ancestry(log.leaf_id, UserMessage), None)
        else:
            prompt = find(log, params.entry_id)
        if prompt is None:
            raise PrimeError("There is no prompt to fork from yet; send one first.")
        if not (isinstance(prompt, MessageEntry) and isinstance(prompt.message, UserMessage)):
            raise PrimeError(f"{prompt.id} is not a prompt; choose one, or use `/goto`.")
        remarks = await self._move(prompt.parent_id, params.restore_files, summarize=False)
        reply = " ".join(["Went back to just before that prompt.", *remarks])
        return self._attachments.handed_back([prompt.message.content], reply)

    async def clone(self, params: SessionParams) -> Done:
        """Later entries branch off by themselves, so all it takes is a name to come back by."""
        log = self.agent.log
        async with self._stopped():
            tip, labels = self._leaf(), labels_of(log)
            name = labels.get(tip.id)
            if name is None:
                names = (f"clone-{number}" for number in range(1, len(labels) + 2))
                name = next(name for name in names if name not in labels.values())
            if tip.id not in labels or find(log, name).id != tip.id:
                log.append(Label(target_id=tip.id, label=name))
        return Done(reply=f"You are on a new branch. `/goto {name}` returns to this point.")

    async def label(self, params: LabelParams) -> Done:
        log = self.agent.log
        target = self._leaf() if params.entry_id is None else find(log, params.entry_id)
        label = headline(params.label or "")
        log.append(Label(target_id=(node_at(log, target.id) or target).id, label=label or None))
        return Done(reply=f"Labelled {label}." if label else "Removed the label.")

    def _leaf(self) -> LogEntry:
        if node := node_at(self.agent.log, self.agent.log.leaf_id):
            return node
        raise PrimeError("Nothing has been said yet; send a prompt first.")

    @asynccontextmanager
    async def _stopped(self) -> AsyncIterator[None]:
        """A turn that starts meanwhile waits at its first boundary."""
        agent = self.agent
        await self.family.abort(agent.id)
        while agent.turn.running:
            await self.family.abort(agent.id)
        async with agent.boundary:
            yield

    async def _move(self, target_id: str | None, restore_files: bool, summarize: bool) -> list[str]:
        """What can fail comes before the leaf moves. Gives remarks for the user."""
        agent, log = self.agent, self.agent.log
        remarks, model = [], agent.model.name
        async with self._stopped():
            summary = await self._summary(target_id) if summarize else ""
            left = log.leaf_id
            if restore_files:
                remarks.append((await self._changes.rewind(target_id)).reply or "")
            log.append_under(target_id, _moved(left, restore_files))
            if summary:
                log.append(BranchSummary(from_id=left, summary=summary))
            agent.leaf_moved()
            self._keep_model()
            self._compactor.recount()
        await anyio.to_thread.run_sync(log.sync)
        if agent.model.name != model:
            remarks.append(f"The model on this branch is {agent.model.name}.")
        return remarks

    def _keep_model(self) -> None:
        """A branch on which no model has spoken goes on with this one, after a restart too."""
        log, name = self.agent.log, self.agent.model.name
        if name and not any(log.ancestry(log.leaf_id, ModelChange, AssistantMessage)):
            provider, _, model_id = name.partition("/")
            log.append(ModelChange(provider=provider, model_id=model_id))

    async def _summary(self, target_id: str | None) -> str:
        """Of what the model knows now and would not know there."""
        shared = set(self.agent.log.lineage(target_id))
        compaction, entries = in_context(self.agent.log)
        notes = compaction.summary if compaction and compaction.id not in shared else ""
        left = [entry for entry in entries if entry.id not in shared]
        if not spoken(left):
            return notes
        with self.agent.side.doing("Summarising the branch"):
            return await summarise(self.agent, "branch-summary", left, notes)
        raise PrimeError("The move was stopped, and nothing has changed.")


def _moved(left: str | None, files_restored: bool) -> CustomMessage:
    files = (
        "Files that were changed there have been put back where that was possible."
        if files_restored
        else "Files that were changed there are still changed."
    )
    text = (
        "[The user moved the conversation here from another branch]\n"
        f"The kernel may still hold names from the other branch, or other values for yours. {files}"
    )
    fields = {"custom_type": "prime.moved", "content": [Text(text=text)], "display": False}
    return CustomMessage.model_validate(fields | {"details": {"fromId": left}})
