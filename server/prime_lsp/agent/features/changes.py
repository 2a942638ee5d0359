"""Capture around each cell, and the record of changes and reviews in the log."""

from pathlib import Path

from prime_lsp.agent.cell_results import Cell
from prime_lsp.agent.feature import Feature
from prime_lsp.agent.hooks import PromptDraft
from prime_lsp.agent.turn_state import TurnPhase
from prime_lsp.kernel.policy import audit_journal
from prime_lsp.protocol.base import Nothing, SessionParams
from prime_lsp.protocol.capture import (
    BEGIN,
    COLLECT,
    END,
    PREPARE,
    REWIND,
    TOKEN,
    TOUCHED,
    Captured,
    CellParams,
    Changed,
    Delta,
    Limits,
    RecordParams,
    SinceParams,
    WorkspaceParams,
)
from prime_lsp.protocol.changes import Reviewed
from prime_lsp.protocol.log import Queued
from prime_lsp.protocol.messages import Text
from prime_lsp.protocol.unattended import RunResult
from prime_lsp.text.decoding import printable
from prime_lsp.workspace.wording import cell_summary, listing, short_name

_MOST_REMEMBERED = 40


class ChangesFeature(Feature):
    _cell: CellParams | None = None
    _was_cut_short = False
    _gaps_told: frozenset[str] = frozenset()

    def loaded(self) -> None:
        self._was_cut_short = self.agent.turn.phase is TurnPhase.SUSPENDED

    async def accept_prompt(self, prompt: PromptDraft) -> None:
        if self.agent.parent_id is None and self.agent.rights.mode != "plan":
            self.agent.shared.workspace.notify(PREPARE, self._workspace())

    async def at_boundary(self) -> None:
        if not self._was_cut_short:
            return
        agent = self.agent
        captured = await agent.shared.workspace.call(COLLECT, SessionParams(session_id=agent.id))
        self._was_cut_short = False
        if deltas := self._log(captured):
            text = f"[Before the interruption]\n{cell_summary(deltas, agent.cwd)}"
            agent.inbox.deliver_at_once(Queued(origin="prime.changes", content=[Text(text=text)]))

    async def before_cell(self, cell: Cell) -> None:
        agent = self.agent
        self._cell = None
        if agent.kernel.spec.permissions == "plan":  # it cannot write, so any write is another's
            return
        self._cell = CellParams(
            session_id=agent.id,
            cwd=str(agent.cwd),
            limits=self._limits(),
            root_id=agent.shared.root_id,
            entry_id=cell.entry_id,
            code=cell.code,
            journal=str(audit_journal(agent.kernel.spec)),
        )
        await agent.shared.workspace.call(BEGIN, self._cell)

    async def after_cell(self, cell: Cell) -> None:
        if self._cell is None:
            return
        captured = await self.agent.shared.workspace.call(END, self._cell)
        if deltas := self._log(captured):
            cell.files += dict.fromkeys(printable(str(delta.path)) for delta in deltas)
            cell.notes.append(f"[{cell_summary(deltas, self.agent.cwd)}]")
        gaps = [gap for gap in captured.gaps if gap not in self._gaps_told]
        self._gaps_told = self._gaps_told.union(gaps)
        for remark in captured.problems + gaps:
            cell.notes.append(f"[{remark}]")
            self.agent.notify(remark)

    def reminder(self) -> str:
        changes = reversed(self.agent.log.records(Changed))
        paths = (delta.path for change in changes for delta in change.deltas if not delta.doubt)
        names = listing((short_name(path, self.agent.cwd) for path in paths), _MOST_REMEMBERED)
        return names and f"Files that you have changed, the latest first: {names}"

    async def report(self, result: RunResult, since: str) -> None:
        params = SinceParams(session_id=self.agent.id, moment=since)
        touched = await self.agent.shared.workspace.call(TOUCHED, params)
        result.files_changed = [short_name(Path(path), self.agent.cwd) for path in touched.paths]

    async def token(self) -> str:
        """Differs from an earlier one if any file of the workspace may have changed since."""
        return (await self.agent.shared.workspace.call(TOKEN, self._workspace())).token

    async def rewind(self, to_entry: str | None) -> Reviewed:
        """Put the work of this agent and its descendants as it was when that entry was written.

        None is the start of the session. This appends records, so move the leaf afterwards.
        """
        moment = self.agent.log.by_id[to_entry].timestamp if to_entry else ""
        params = SinceParams(session_id=self.agent.id, moment=moment)
        return await self.agent.shared.workspace.call(REWIND, params)

    async def record(self, params: RecordParams) -> Nothing:
        if params.marked:
            self.agent.log.record(params.marked)
        if params.message:
            self.agent.turn.post(params.message)
        return Nothing()

    def _log(self, captured: Captured) -> list[Delta]:
        for change in captured.changes:
            self.agent.log.record(change)
        return [delta for change in captured.changes for delta in change.deltas]

    def _limits(self) -> Limits:
        settings = self.agent.config.changes
        return Limits(
            max_files=settings.max_files, max_file_bytes=int(settings.max_file_mb * 2**20)
        )

    def _workspace(self) -> WorkspaceParams:
        agent = self.agent
        return WorkspaceParams(session_id=agent.id, cwd=str(agent.cwd), limits=self._limits())
