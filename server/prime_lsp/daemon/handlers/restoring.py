"""Carrying out an undo, a redo or a rewind, and telling the agents and the clients of it."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from anyio.to_thread import run_sync

from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.handlers.review_scopes import ReviewScopes
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.internal.daemon import DELIVER, DeliverParams
from prime_lsp.protocol.public.changes import Reviewed, ReviewParams
from prime_lsp.protocol.stored.log import UNDO_NOTICE, Queued
from prime_lsp.protocol.stored.messages import Text
from prime_lsp.workspace.history.journal import Intent, Restoring
from prime_lsp.workspace.history.ledger import Ledger
from prime_lsp.workspace.pacing import aside, paced
from prime_lsp.workspace.review import wording
from prime_lsp.workspace.review.lister import names_of
from prime_lsp.workspace.review.listing import is_folded
from prime_lsp.workspace.review.plans import Action, Flip, Plan, Planner, Scope

logger = logging.getLogger(__name__)

Choice = Callable[[Planner], list[Flip]]


@dataclass(eq=False)
class Restorations:
    _index: SessionIndex
    _supervisor: Supervisor
    _captures: CaptureService

    def __post_init__(self) -> None:
        self._reviewer = self._captures.reviewer
        self.scopes = ReviewScopes(self._index, self._captures, self._recover)

    async def carry_out(
        self,
        choices: dict[Scope, Choice],
        plan: Plan,
        action: Restoring,
        params: ReviewParams,
        warn: Callable[[list[Flip]], None] | None = None,
    ) -> None:
        reviewer, in_parts = self._reviewer, action != "restore"
        names = names_of(params.uri) if params.uri else set()
        if warn:
            planned = [await reviewer.plan(s, c, in_parts=False) for s, c in choices.items()]
            warn(await run_sync(reviewer.losses, (flip for flips in planned for flip in flips)))
        done: defaultdict[Scope, list[Flip]] = defaultdict(list)
        reviews = {
            scope: Intent(session_id=scope.session_id, action=action, timestamp=plan.timestamp)
            for scope in choices
        }
        while True:
            attempt = Plan()
            work = {s: await reviewer.plan(s, c, in_parts=in_parts) for s, c in choices.items()}
            ages = {scope: await aside(len(its), _age, its) for scope, its in work.items()}
            is_bulk = not params.hunk_id and (not params.uri or is_folded(params.uri))
            for scope in sorted(work, key=ages.__getitem__, reverse=action != "redo"):
                flips = work[scope]
                async for flip in paced(flips):
                    flip.is_bulk = is_bulk
                    flip.is_named = bool(params.hunk_id) or flip.chain.uri in names
                await reviewer.carry_out(scope, reviews[scope], flips, attempt)
                done[scope] += flips
            plan.flips += attempt.flips
            # Taking out one agent's lines can bring back another's, which were under them.
            is_shared = len(work) > 1 and action == "undo" and any(f.refused for f in attempt.flips)
            again = (is_shared or _uncovers(flip) for flip in attempt.flips if flip.has_effect)
            if params.change_id or not await aside(len(attempt.flips), any, again):
                break
            for flip in attempt.flips:
                flip.refused = []
        plan.ambiguous += attempt.ambiguous
        for scope, flips in done.items():
            await self._conclude(scope.ledger, reviews[scope], flips)
            await self.announce(scope, flips)

    async def _recover(self, ledger: Ledger) -> None:
        if interrupted := self._reviewer.recover(ledger):
            await self._conclude(ledger, *interrupted)
            self._captures.announce(ledger.root_id)

    async def _conclude(self, ledger: Ledger, review: Intent, flips: list[Flip]) -> None:
        """Each agent hears of its own work, and the one under review of all."""
        files = defaultdict(list)
        # A move along the tree has its own message.
        async for flip in paced(f for f in flips if f.has_effect and review.action != "restore"):
            for session_id in {review.session_id, *(step.cell.session_id for step in flip.steps)}:
                files[session_id].append(flip)
        for session_id, its in files.items():
            assert review.action != "restore"
            try:
                cwd = self._index.get(session_id).cwd
                text = await aside(len(its), wording.for_agent, its, review.action, cwd)
                await self._tell(session_id, text, review)
            except PrimeError as error:
                logger.warning("%s was not told of a review: %s", session_id, error)
        self._reviewer.finish(ledger.root_id)

    async def _tell(self, session_id: str, text: str, review: Intent) -> None:
        """The message's id comes from the review, so that it is delivered once if sent again."""
        name = hashlib.sha256(review.timestamp.encode()).hexdigest()[:12]
        message = Queued(id=name, origin=UNDO_NOTICE, content=[Text(text=text)], quiet=True)
        params = DeliverParams(session_id=session_id, message=message)
        with suppress(Disconnected):
            await self._supervisor.call(session_id, DELIVER, params)
            return
        await self._supervisor.call(session_id, DELIVER, params)

    async def announce(self, scope: Scope, flips: list[Flip]) -> None:
        authors = {step.cell.session_id async for flip in paced(flips) for step in flip.chain.steps}
        for session_id in authors.intersection(scope.sessions):
            self._captures.announce(session_id)


async def outcome(plan: Plan, action: Action | Restoring, base: str) -> Reviewed:
    return await aside(len(plan.flips) + len(plan.ambiguous), wording.outcome, plan, action, base)


def _age(flips: list[Flip]) -> str:
    return max((flip.step.delta.timestamp for flip in flips), default="")


def _uncovers(flip: Flip) -> bool:
    pieces = flip.net.hunks.pieces if flip.net and flip.net.hunks and not flip.hunk else ()
    return not flip.is_forward and any(piece.under for piece in pieces)
