"""What can be done with a harness without waking an agent."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.features.learning.location import open_harness
from prime_lsp.harness.catalog import Harness, global_folder
from prime_lsp.harness.history import history, roll_back
from prime_lsp.harness.sharing import share
from prime_lsp.harness.templates import PromptTemplate, templates
from prime_lsp.protocol.base import Done
from prime_lsp.protocol.public.events import ChangedEvent
from prime_lsp.protocol.public.harness import (
    ROLLBACK,
    HarnessListing,
    HarnessParams,
    HistoryParams,
    Refinements,
    RollbackParams,
    ShareParams,
)
from prime_lsp.settings.paths import Paths


@dataclass(eq=False)
class HarnessService:
    _paths: Paths
    _index: SessionIndex
    _subscriptions: Subscriptions
    _supervisor: Supervisor

    def start(self) -> None:
        # A confined kernel can read only those entries of the state directory that it starts with.
        with suppress(OSError):
            global_folder(self._paths).mkdir(parents=True, exist_ok=True)

    async def listing(self, params: HarnessParams, caller: Caller) -> HarnessListing:
        return await run_sync(self._harness(params, caller).listing)

    async def refinements(self, params: HistoryParams, caller: Caller) -> Refinements:
        harness = self._harness(params, caller)
        return await run_sync(lambda: history(harness, direct=params.direct))

    async def rollback(self, params: RollbackParams, caller: Caller) -> Done:
        if params.session_id:
            return await self._supervisor.call(params.session_id, ROLLBACK, params)
        record = await run_sync(roll_back, self._harness(params, caller), params.refinement_id, "")
        self._subscriptions.publish(ChangedEvent(session_id="", topic="harness"))
        return Done(reply=f"{record.summary}.")

    async def copy_to_repository(self, params: ShareParams, caller: Caller) -> Done:
        harness = self._harness(params, caller)
        entries = await run_sync(lambda: share(harness, params.ids, overwrite=params.overwrite))
        names = ", ".join(entry.label for entry in entries)
        folder = harness.shared.path.relative_to(harness.root)
        return Done(reply=f"Copied {names} into `{folder}`. Commit that folder for the team.")

    def _harness(self, params: HarnessParams, caller: Caller) -> Harness:
        root_id = self._index.get(params.session_id).root_id if params.session_id else None
        cwd = Path(self._index.get(root_id).cwd) if root_id else caller.directory(params.cwd)
        return open_harness(self._paths, cwd, root_id)

    def templates(self, cwd: Path) -> dict[str, PromptTemplate]:
        """The slash commands that stand for a prompt in that directory, by name."""
        return templates(open_harness(self._paths, cwd, None))
