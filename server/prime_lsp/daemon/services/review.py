"""`prime.changes` and its commands, and the files' side of a move along the tree."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.roster import Roster
from prime_lsp.daemon.router import Router
from prime_lsp.daemon.services.capture import CaptureService
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Done
from prime_lsp.protocol.capture import RECORD, RecordParams, SinceParams, Touched
from prime_lsp.protocol.changes import (
    Changes,
    ChangesParams,
    CommentParams,
    Original,
    OriginalParams,
    Reviewed,
    ReviewParams,
)
from prime_lsp.protocol.chat import CHAT, ChatParams
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.log import Queued
from prime_lsp.protocol.messages import Text
from prime_lsp.text.decoding import printable
from prime_lsp.workspace import wording
from prime_lsp.workspace.plans import Action, Plan
from prime_lsp.workspace.watched import Workspace


@dataclass(eq=False)
class ReviewService:
    _roster: Roster
    _supervisor: Supervisor
    _router: Router
    _captures: CaptureService

    def __post_init__(self) -> None:
        self._reviewer = self._captures.reviewer
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)

    async def changes_of(self, params: ChangesParams, caller: Caller) -> Changes:
        tracked = await self._reviewer.tracked(self._tree(params.session_id), params.uri)
        cwd = self._roster.get(params.session_id).cwd
        return Changes(changes=await self._reviewer.describe(tracked), cwd=cwd)

    async def original(self, params: OriginalParams, caller: Caller) -> Original:
        sessions = self._tree(params.session_id)
        return Original(text=await self._reviewer.original(sessions, params.uri))

    async def keep(self, params: ReviewParams, caller: Caller) -> Reviewed:
        return await self._review(params, "keep")

    async def undo(self, params: ReviewParams, caller: Caller) -> Reviewed:
        return await self._review(params, "undo")

    async def redo(self, params: ReviewParams, caller: Caller) -> Reviewed:
        return await self._review(params, "redo")

    async def comment(self, params: CommentParams, caller: Caller) -> Done:
        item, hunk = await self._reviewer.find_hunk(self._tree(params.session_id), params.hunk_id)
        author = self._roster.get(item.session_id)
        text = wording.comment(wording.short_name(item.path, author.cwd), hunk, params.text)
        await self._router.call(CHAT, ChatParams(session_id=author.session_id, text=text), caller)
        return Done(reply=f"Sent to {author.name}.")

    async def rewind(self, params: SinceParams, caller: Caller) -> Reviewed:
        info = self._roster.get(params.session_id)
        async with self._locks[info.root_id]:
            plan = await self._reviewer.plan_rewind(self._tree(info.session_id), params.moment)
            await self._reviewer.restorer.run(plan.flips)
            await self._record(plan)
        return wording.outcome(plan, "restore", info.cwd)

    async def touched(self, params: SinceParams, caller: Caller) -> Touched:
        roster = self._roster
        cwd = roster.get(params.session_id).cwd
        # What an isolated child did counts once it has been merged.
        sessions = [a.session_id for a in roster.subtree(params.session_id) if a.cwd == cwd]
        tracked = await self._reviewer.tracked(sessions)
        deltas = (item.delta for item in tracked if item.delta.timestamp >= params.moment)
        paths = {path for delta in deltas if not delta.doubt for path in delta.paths}
        return Touched(paths=sorted(printable(str(path)) for path in paths))

    async def _review(self, params: ReviewParams, action: Action) -> Reviewed:
        info = self._roster.get(params.session_id)
        if params.path is not None:
            if params.uri is not None:
                raise PrimeError("Name the file by `uri` or by `path`, not by both.")
            params.uri = Path(info.cwd, params.path).as_uri()
        async with self._locks[info.root_id]:
            plan = await self._reviewer.plan(self._tree(info.session_id), params, action)
            if action != "keep":
                await self._reviewer.restorer.run(plan.flips)
            await self._record(plan)
        if action != "keep":
            await self._tell(info.session_id, plan, action)
        reviewed = wording.outcome(plan, action, info.cwd)
        if reviewed.refused and not any(flip.done for flip in plan.flips):
            raise PrimeError(reviewed.reply)
        return reviewed

    async def _record(self, plan: Plan) -> None:
        for session_id, marked in plan.records():
            await self._send(RecordParams(session_id=session_id, marked=marked))
            self._captures.announce(session_id)

    async def _tell(self, reviewed_id: str, plan: Plan, action: Action) -> None:
        """Each agent hears of its own work, and the one under review of all."""
        done = [flip for flip in plan.flips if flip.done]
        told = {flip.item.session_id for flip in done} | ({reviewed_id} if done else set())
        for session_id in told:
            flips = [flip for flip in done if session_id in (reviewed_id, flip.item.session_id)]
            text = wording.for_agent(flips, action, self._roster.get(session_id).cwd)
            message = Queued(origin="prime.review", content=[Text(text=text)], quiet=True)
            await self._send(RecordParams(session_id=session_id, message=message))

    async def _send(self, params: RecordParams) -> None:
        """The files have changed by now, so a worker's crash must not lose the record."""
        with suppress(Disconnected):
            await self._supervisor.call(params.session_id, RECORD, params)
            return
        await self._supervisor.call(params.session_id, RECORD, params)

    def _tree(self, session_id: str) -> list[str]:
        return [info.session_id for info in self._roster.subtree(session_id)]

    def file_changed(self, path: Path | str) -> None:
        for session_id in self._reviewer.shown.pop(str(path), ()):
            self._captures.announce(session_id)

    async def files_written(self, workspace: Workspace, paths: set[str]) -> None:
        for path in paths & self._reviewer.shown.keys():
            self.file_changed(path)
