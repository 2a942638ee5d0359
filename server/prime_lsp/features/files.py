"""`read()`, `edit()` and `write()`, the errors that an edit brings in, and others' edits."""

import os
from collections.abc import Iterable
from pathlib import Path

from prime_lsp.agent.cell_results import Cell
from prime_lsp.features.base import Feature
from prime_lsp.kernel.sandbox.policy import check_read, check_write
from prime_lsp.protocol.base import SessionParams
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.buffers import (
    APPLY_PLAN,
    CHANGED_SINCE_READ,
    EDIT_FILE,
    NEW_ERRORS,
    READ_FILE,
    WRITE_FILE,
    ApplyPlanParams,
    EditParams,
    Finding,
    ReadParams,
    RenamePlan,
    WriteParams,
)
from prime_lsp.protocol.stored.log import Queued
from prime_lsp.protocol.stored.messages import Text
from prime_lsp.workspace.capture.read_log import read_log_file
from prime_lsp.workspace.review.wording import listing, short_name

_SHOWN_ERRORS = 10
_SHOWN_WIDTH = 300


class FileAccess(Feature):
    _edited = False
    _not_utf8: tuple[str, ...] = ()
    """The files of that kind that were read since the last cell ended."""

    async def read(self, path: str) -> str:
        params = ReadParams(session_id=self.agent.id, path=self.readable(path), renews=True)
        file = await self.agent.shared.workspace.call(READ_FILE, params)
        if not file.is_utf8:
            self._not_utf8 += (params.path,)
        return file.text

    async def attach(self, path: str) -> str:
        """A prompt's copy of a file renews no read, since variables still hold the older text."""
        params = ReadParams(session_id=self.agent.id, path=self.readable(path), renews=False)
        return (await self.agent.shared.workspace.call(READ_FILE, params)).text

    async def write(self, path: str, text: str) -> None:
        params = WriteParams(path=self._writable(path), text=text, **self._author())
        await self.agent.shared.workspace.call(WRITE_FILE, params)

    async def edit(self, path: str, old: str, new: str) -> None:
        params = EditParams(path=self._writable(path), old=old, new=new, **self._author())
        await self.agent.shared.workspace.call(EDIT_FILE, params)

    async def carry_out(self, plan: RenamePlan) -> None:
        for file in plan.files:
            self._writable(file.path)
        params = ApplyPlanParams(files=plan.files, **self._author())
        await self.agent.shared.workspace.call(APPLY_PLAN, params)

    def readable(self, path: str) -> str:
        """The real path, if a cell may read it."""
        real = self._real(path)
        check_read(self.agent.kernel.spec, real)
        return real

    async def at_boundary(self) -> None:
        agent = self.agent
        if not read_log_file(agent.paths, agent.id).exists():
            return
        session = SessionParams(session_id=agent.id)
        if paths := (await agent.shared.workspace.call(CHANGED_SINCE_READ, session)).paths:
            text = (
                f"[Changed since you read them: {self._names(paths)}. Read again before write().]"
            )
            notice = Queued(origin="prime.files", content=[Text(text=text)], display=False)
            agent.inbox.deliver_at_once(notice)

    async def after_cell(self, cell: Cell) -> None:
        if self._not_utf8:
            cell.notes.append(
                f"[Not UTF-8: {self._names(self._not_utf8)}. read() garbles what is not ASCII; "
                "to see or copy that, use open() with the file's encoding.]"
            )
            self._not_utf8 = ()
        if not self._edited or self.agent.turn.stop.is_set():
            return
        self._edited = False
        session = SessionParams(session_id=self.agent.id)
        errors = (await self.agent.shared.workspace.call(NEW_ERRORS, session)).findings
        if errors:
            cell.notes.append("[New errors in the editor]")
            cell.notes += map(self._describe, errors[:_SHOWN_ERRORS])
        if len(errors) > _SHOWN_ERRORS:
            cell.notes.append(f"… and {len(errors) - _SHOWN_ERRORS} more: editor.diagnostics(path)")

    def _writable(self, path: str) -> str:
        # An edit that fails shows text of the file, so it is a read as well.
        real = self.readable(path)
        check_write(self.agent.kernel.spec, real)
        self._edited = True
        return real

    def _real(self, path: str) -> str:
        if "\0" in path:
            raise PrimeError("A path cannot hold a NUL character.")
        return os.path.realpath(self.agent.cwd / path)

    def _author(self) -> dict[str, str]:
        """A task that outlives its cell is attributed to the latest entry."""
        agent = self.agent
        entry_id = agent.cell.entry_id if agent.cell else agent.log.leaf_id or ""
        return {"session_id": agent.id, "entry_id": entry_id}

    def _names(self, paths: Iterable[str]) -> str:
        return listing(short_name(Path(path), self.agent.cwd.resolve()) for path in paths)

    def _describe(self, error: Finding) -> str:
        path, cwd = Path(error.path), self.agent.cwd.resolve()
        name = path.relative_to(cwd) if path.is_relative_to(cwd) else path
        message = " ".join((error.message or "").split())[:_SHOWN_WIDTH]
        return f"{name}:{error.line}:{error.column}: {message}"
