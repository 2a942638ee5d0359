"""`prime.changes` and its commands, and the files' side of a move along the tree."""

import hashlib
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.router import Router
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Done
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.internal.capture import SinceParams, Touched
from prime_lsp.protocol.internal.daemon import DELIVER, DeliverParams
from prime_lsp.protocol.public.agents import AgentInfo
from prime_lsp.protocol.public.changes import (
    Changes,
    ChangesParams,
    CommentParams,
    Original,
    OriginalParams,
    Reviewed,
    ReviewParams,
)
from prime_lsp.protocol.public.chat import CHAT, ChatParams
from prime_lsp.protocol.stored.log import Queued
from prime_lsp.protocol.stored.messages import Text
from prime_lsp.text.decoding import valid_unicode
from prime_lsp.workspace.history.journal import Intent, Restoring
from prime_lsp.workspace.review import wording
from prime_lsp.workspace.review.plans import Action, Flip, Plan

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class ReviewService:
    _index: SessionIndex
    _supervisor: Supervisor
    _router: Router
    _captures: CaptureService

    def __post_init__(self) -> None:
        self._reviewer = self._captures.reviewer
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._recovered: set[str] = set()
        """The roots that have been checked for a review that a crash interrupted."""

    async def changes_of(self, params: ChangesParams, caller: Caller) -> Changes:
        tracked = await self._reviewer.tracked(await self._tree(params.session_id), params.uri)
        cwd = self._index.get(params.session_id).cwd
        return Changes(changes=await self._reviewer.describe(tracked), cwd=cwd)

    async def original(self, params: OriginalParams, caller: Caller) -> Original:
        sessions = await self._tree(params.session_id)
        return Original(text=await self._reviewer.original(sessions, params.uri))

    async def keep(self, params: ReviewParams, caller: Caller) -> Reviewed:
        return await self._review(params, "keep")

    async def undo(self, params: ReviewParams, caller: Caller) -> Reviewed:
        return await self._review(params, "undo")

    async def redo(self, params: ReviewParams, caller: Caller) -> Reviewed:
        return await self._review(params, "redo")

    async def comment(self, params: CommentParams, caller: Caller) -> Done:
        sessions = await self._tree(params.session_id)
        item, hunk = await self._reviewer.find_hunk(sessions, params.hunk_id)
        author = self._index.get(item.session_id)
        text = wording.comment(wording.short_name(item.path, author.cwd), hunk, params.text)
        await self._router.call(CHAT, ChatParams(session_id=author.session_id, text=text), caller)
        return Done(reply=f"Sent to {author.name}.")

    async def rewind(self, params: SinceParams, caller: Caller) -> Reviewed:
        info = self._index.get(params.session_id)
        sessions = await self._tree(info.session_id)
        async with self._locks[info.root_id]:
            plan = await self._reviewer.plan_rewind(sessions, params.moment)
            await self._carry_out(info, plan, "restore")
        return wording.outcome(plan, "restore", info.cwd)

    async def touched(self, params: SinceParams, caller: Caller) -> Touched:
        index = self._index
        cwd = index.get(params.session_id).cwd
        # What an isolated child did counts once it has been merged.
        sessions = [a.session_id for a in index.subtree(params.session_id) if a.cwd == cwd]
        tracked = await self._reviewer.tracked(sessions)
        deltas = (item.delta for item in tracked if item.delta.timestamp >= params.moment)
        paths = {
            path for delta in deltas if not (delta.doubt or delta.ignored) for path in delta.paths
        }
        return Touched(paths=sorted(valid_unicode(str(path)) for path in paths))

    async def _review(self, params: ReviewParams, action: Action) -> Reviewed:
        info = self._index.get(params.session_id)
        if params.path is not None:
            if params.uri is not None:
                raise PrimeError("Name the file by `uri` or by `path`, not by both.")
            params.uri = Path(info.cwd, params.path).as_uri()
        sessions = await self._tree(info.session_id)
        async with self._locks[info.root_id]:
            plan = await self._reviewer.plan(sessions, params, action)
            if action == "keep":
                self._reviewer.record(plan.flips, plan.timestamp)
                self._announce(plan.flips)
            else:
                await self._carry_out(info, plan, action)
        reviewed = wording.outcome(plan, action, info.cwd)
        if reviewed.refused and not any(flip.done for flip in plan.flips):
            raise PrimeError(reviewed.reply)
        return reviewed

    async def _carry_out(self, info: AgentInfo, plan: Plan, action: Restoring) -> None:
        review = Intent(session_id=info.session_id, action=action, timestamp=plan.timestamp)
        await self._reviewer.carry_out(info.root_id, review, plan.flips)
        await self._conclude(info.root_id, review, plan.flips)

    async def _conclude(self, root_id: str, review: Intent, flips: list[Flip]) -> None:
        """Each agent hears of its own work, and the one under review of all."""
        done = [flip for flip in flips if flip.done]
        self._announce(done)
        if done and review.action != "restore":  # A move along the tree has its own message.
            for session_id in {flip.item.session_id for flip in done} | {review.session_id}:
                its = [f for f in done if session_id in (review.session_id, f.item.session_id)]
                try:
                    text = wording.for_agent(its, review.action, self._index.get(session_id).cwd)
                    await self._tell(session_id, text, review)
                except PrimeError as error:
                    logger.warning("%s was not told of a review: %s", session_id, error)
        self._reviewer.finish(root_id)

    async def _tell(self, session_id: str, text: str, review: Intent) -> None:
        """The message's id comes from the review, so that it is delivered once if sent again."""
        name = hashlib.sha256(review.timestamp.encode()).hexdigest()[:12]
        message = Queued(id=name, origin="prime.review", content=[Text(text=text)], quiet=True)
        params = DeliverParams(session_id=session_id, message=message)
        with suppress(Disconnected):
            await self._supervisor.call(session_id, DELIVER, params)
            return
        await self._supervisor.call(session_id, DELIVER, params)

    def _announce(self, flips: list[Flip]) -> None:
        for session_id in {flip.item.session_id for flip in flips}:
            self._captures.announce(session_id)

    async def _tree(self, session_id: str) -> list[str]:
        """The session and its descendants, once their records agree with the files."""
        root_id = self._index.get(session_id).root_id
        if root_id not in self._recovered:
            async with self._locks[root_id]:
                members = [info.session_id for info in self._index if info.root_id == root_id]
                if interrupted := await self._reviewer.recover(root_id, members):
                    await self._conclude(root_id, *interrupted)
                self._recovered.add(root_id)
        sessions = [info.session_id for info in self._index.subtree(session_id)]
        for member in sessions:
            await self._captures.supervised.take(member)
        return sessions
