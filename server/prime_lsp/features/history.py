"""Tells a kernel where its history is. It searches there itself, where a regex can be stopped."""

from prime_lsp.features.base import Feature
from prime_lsp.protocol.stored.messages import AssistantMessage


class History(Feature):
    async def locate(self) -> dict[str, str | None]:
        log = self.agent.log
        reply = next(log.ancestry(log.leaf_id, AssistantMessage), None)
        return {"path": str(log.path), "asking": reply.id if reply and self.agent.cell else None}
