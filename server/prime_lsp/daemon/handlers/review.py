"""`prime.changes` and its commands, and the files' side of a move along the tree."""

import hashlib
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.handlers.review_scopes import ReviewScopes
from prime_lsp.daemon.router import Router
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Done, SessionParams, timestamp
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.internal.capture import (
    Objections,
    SinceParams,
    Surveyed,
    TakenBack,
    Touched,
)
from prime_lsp.protocol.internal.daemon import DELIVER, DeliverParams
from prime_lsp.protocol.public.changes import (
    Changes,
    ChangesParams,
    CommentParams,
    Original,
    OriginalParams,
    Pending,
    PendingParams,
    PendingSession,
    Reviewed,
    ReviewParams,
)
from prime_lsp.protocol.public.chat import CHAT, ChatParams
from prime_lsp.protocol.stored.changes import Delta, file_of
from prime_lsp.protocol.stored.log import UNDO_NOTICE, Queued
from prime_lsp.protocol.stored.messages import Text
from prime_lsp.text.decoding import valid_unicode
from prime_lsp.workspace.history.journal import Intent, Restoring
from prime_lsp.workspace.history.ledger import Chain, Chains, Ledger
from prime_lsp.workspace.pacing import aside, paced, slices
from prime_lsp.workspace.review import wording
from prime_lsp.workspace.review.lister import names_of
from prime_lsp.workspace.review.listing import is_folded
from prime_lsp.workspace.review.objections import objections
from prime_lsp.workspace.review.patches import patch_of
from prime_lsp.workspace.review.plans import Action, Flip, Plan, Planner, Scope, chain_of, no_such

_AT_LINE = re.compile(r"(.+):(\d{1,9})")

logger = logging.getLogger(__name__)

Choice = Callable[[Planner], list[Flip]]


@dataclass(eq=False)
class ReviewService:
    _index: SessionIndex
    _supervisor: Supervisor
    _router: Router
    _captures: CaptureService

    def __post_init__(self) -> None:
        self._reviewer, self._lister = self._captures.reviewer, self._captures.lister
        self._scopes = ReviewScopes(self._index, self._captures, self._recover)
        self._warned: dict[str | None, str] = {}
        """By session, what it was last told that an undo cannot restore."""

    async def changes_of(self, params: ChangesParams, caller: Caller) -> Changes:
        scope = await self._scopes.of(params.session_id, params.uri)
        changes = await self._lister.changes(scope, params.uri, params.by_cell)
        return Changes(changes=changes, cwd=self._index.get(params.session_id).cwd)

    async def pending(self, params: PendingParams, caller: Caller) -> Pending:
        scopes = await self._scopes.named(params, caller)
        top = file_of(params.uri).resolve() if params.uri else Path(self._base(params, caller))
        files, counts, count, following = await self._lister.pending(scopes, params, top.as_uri())
        sessions = [
            PendingSession(session_id=name, name=self._index.get(name).name, files=its)
            for name, its in counts.items()
            if its
        ]
        return Pending(files=files, sessions=sessions, count=count, next=following)

    async def original(self, params: OriginalParams, caller: Caller) -> Original:
        scopes = await self._scopes.named(params, caller)
        return Original(text=await self._lister.original(scopes, params.uri))

    async def keep(self, params: ReviewParams, caller: Caller) -> Reviewed:
        return await self._review(params, "keep", caller)

    async def undo(self, params: ReviewParams, caller: Caller) -> Reviewed:
        return await self._review(params, "undo", caller)

    async def redo(self, params: ReviewParams, caller: Caller) -> Reviewed:
        return await self._review(params, "redo", caller)

    async def comment(self, params: CommentParams, caller: Caller) -> Done:
        scope = await self._scopes.of(params.session_id, None)
        chain = chain_of(scope.ledger, scope.ledger.chains, params.hunk_id)
        changes = await self._lister.changes(scope, chain.uri, False) if chain else []
        for file in (file for change in changes for file in change.files):
            for hunk in (hunk for hunk in file.hunks if hunk.id == params.hunk_id):
                author = self._index.get(hunk.session_id)
                name = wording.short_name(file_of(file.uri), author.cwd)
                text = wording.comment(name, hunk, params.text)
                await self._router.call(
                    CHAT, ChatParams(session_id=hunk.session_id, text=text), caller
                )
                return Done(reply=f"Sent to {author.name}.")
        raise no_such(params.hunk_id)

    async def rewind(self, params: SinceParams, caller: Caller) -> Reviewed:
        scope, plan = await self._scopes.of(params.session_id, None), Plan()
        async with self._scopes.lock(scope):
            await self._scopes.outside.follow_renames(scope, list(scope.ledger.chains.all))
            for is_forward in (False, True):
                choice = partial(Planner.rewind, moment=params.moment, is_forward=is_forward)
                await self._carry_out(
                    {scope: choice}, plan, "restore", ReviewParams(session_id=None)
                )
        expired = max(self._captures.logs[name].expired_until for name in scope.sessions)
        plan.has_expired = expired > params.moment
        return await _outcome(plan, "restore", self._index.get(params.session_id).cwd)

    async def survey(self, params: SinceParams, caller: Caller) -> Surveyed:
        scope = await self._outside_worktrees(params.session_id)
        async with self._scopes.lock(scope):
            choice = partial(Planner.rewind, moment=params.moment, is_forward=False)
            planned = await self._reviewer.plan(scope, choice, in_parts=False)
        flips = [flip for flip in planned if not (flip.net and flip.net.is_empty)]
        return Surveyed(
            paths=await aside(len(flips), _paths_of, flips),
            diff=await run_sync(patch_of, flips, self._index.get(params.session_id).cwd),
            moment=timestamp(),
            commits=len(scope.ledger.commits),
            has_moved_head=any(step.cell.change.head for flip in planned for step in flip.steps),
        )

    async def take_back(self, params: SinceParams, caller: Caller) -> TakenBack:
        scope, plan = await self._outside_worktrees(params.session_id), Plan()
        async with self._scopes.lock(scope):
            await self._scopes.outside.follow_renames(scope, list(scope.ledger.chains.all))
            choice = partial(Planner.rewind, moment=params.moment, is_forward=False)
            await self._carry_out({scope: choice}, plan, "restore", ReviewParams(session_id=None))
        async for flip in paced(plan.flips):
            if (net := flip.net) and net.is_unbroken and flip.has_effect and not flip.refused:
                back = Delta(uri=flip.path.as_uri(), before=net.after, after=net.before)
                self._captures.note_own_step(params.session_id, back)
        left = (await _outcome(plan, "restore", self._index.get(params.session_id).cwd)).refused
        stayed = [flip for flip in plan.flips if flip.refused or flip.is_unsaved] + plan.ambiguous
        paths = await aside(len(plan.flips), _paths_of, plan.flips)
        return TakenBack(paths=paths, left=left, left_paths=_paths_of(stayed))

    async def _outside_worktrees(self, session_id: str) -> Scope:
        """An isolated child's work is part of an attempt only once it has been merged."""
        scope, cwd = await self._scopes.of(session_id, None), self._index.get(session_id).cwd
        sessions = {name for name in scope.sessions if self._index.get(name).cwd == cwd}
        return Scope(scope.ledger, session_id, sessions)

    async def touched(self, params: SinceParams, caller: Caller) -> Touched:
        index = self._index
        cwd = index.get(params.session_id).cwd
        # What an isolated child did counts once it has been merged.
        sessions = [a.session_id for a in index.subtree(params.session_id) if a.cwd == cwd]
        await self._captures.logs.load(*sessions)
        deltas = [delta for name in sessions for delta in self._captures.logs[name].deltas()]
        own = (d for d in deltas if d.timestamp >= params.moment and not (d.doubt or d.ignored))
        paths = {name: None async for delta in paced(own) for name in delta.names}
        return Touched(paths=sorted(paths))

    async def objections(self, params: SessionParams, caller: Caller) -> Objections:
        scope, captures = await self._scopes.of(params.session_id, None), self._captures
        found = await objections(scope, self._lister, captures.workspaces.store, captures.logs)
        return Objections(objections=found)

    async def _review(self, params: ReviewParams, action: Action, caller: Caller) -> Reviewed:
        base, named = self._base(params, caller), params.hunk_id or params.change_id or params.path
        line = _resolve_path(params, base)
        scopes, plan = await self._scopes.named(params, caller), Plan()
        if line is not None:
            params.hunk_id = await self._hunk_at(scopes, params, line, action)
        if params.hunk_id and action == "undo":
            await self._check_uncovered(scopes, params.hunk_id, caller)
        async with AsyncExitStack() as held:
            for scope in sorted(scopes, key=lambda scope: scope.ledger.root_id):
                await held.enter_async_context(self._scopes.lock(scope))
                if action == "redo":  # Only files with pending work are followed all the time.
                    await self._scopes.outside.follow_renames(scope, list(scope.ledger.chains.all))
            choices = {
                s: choice for s in scopes if (choice := await self._choice(s, params, action))
            }
            if not choices and (named := named or params.uri):
                raise no_such(named)
            if action == "keep":
                await self._keep(choices, params, plan)
            else:
                if action == "redo" and not (params.hunk_id or params.change_id):
                    choices = await run_sync(_last_undone, choices)
                warning = partial(self._warn, params.session_id, base) if params.warn else None
                await self._carry_out(choices, plan, action, params, warning)
        if params.hunk_id and not plan.flips:
            raise no_such(params.hunk_id)
        reviewed = await _outcome(plan, action, base)
        if reviewed.refused and not any(flip.has_effect for flip in plan.flips):
            raise PrimeError(reviewed.reply)
        return reviewed

    async def _choice(self, scope: Scope, params: ReviewParams, action: Action) -> Choice | None:
        """None if the scope has nothing by that name."""
        ledger, hunk_id, change_id = scope.ledger, params.hunk_id, params.change_id

        def chains(known: Chains) -> list[Chain]:
            named = chain_of(ledger, known, hunk_id) if hunk_id else None
            among = [named] if named else [] if hunk_id else known.all
            return [
                chain
                for chain in self._lister.chains(scope, known, params.uri, among)
                if any(
                    step.cell.session_id in scope.sessions
                    and change_id in (None, step.cell.change.id)
                    for step in chain.steps
                )
            ]

        def choose(planner: Planner) -> list[Flip]:
            named = chains(planner.chains)
            if hunk_id:
                return [flip for c in named if (flip := planner.hunk(c, hunk_id, action))]
            if action == "keep" and not change_id:
                return planner.marks(named, "kept", lambda step: True)
            return planner.review(named, action, change_id)

        return choose if await aside(len(ledger.steps), chains, ledger.chains) else None

    async def _keep(self, choices: dict[Scope, Choice], params: ReviewParams, plan: Plan) -> None:
        for scope, choice in choices.items():
            flips = await self._reviewer.plan(scope, choice)
            if params.change_id and not params.hunk_id:
                flips = await self._reviewer.keep_change(scope, flips, params.change_id)
            for flip in (flip for flip in flips if flip.hunk):
                await self._reviewer.keep_hunks(flip, {flip.hunk}.__contains__)
            async for some in paced(slices(flips)):
                self._reviewer.record(scope.ledger, some, plan.timestamp)
            await self._announce(scope, flips)
            plan.flips += flips

    async def _carry_out(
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
            await self._announce(scope, flips)

    def _warn(self, session_id: str | None, base: str, lost: list[Flip]) -> None:
        warned = self._warned.pop(session_id, None)
        if lost and (warning := wording.losses(lost, base)) != warned:
            self._warned[session_id] = warning
            raise PrimeError(warning)

    async def _hunk_at(
        self, scopes: Sequence[Scope], params: ReviewParams, line: int, action: Action
    ) -> str:
        state = "undone" if action == "redo" else "pending"
        changes = [c for s in scopes for c in await self._lister.changes(s, params.uri, False)]
        for hunk in (h for change in changes[::-1] for file in change.files for h in file.hunks):
            if hunk.state == state and hunk.line < line <= hunk.line + max(hunk.line_count, 1):
                return hunk.id
        raise no_such(f"at {params.path}")

    async def _check_uncovered(self, scopes: Sequence[Scope], hunk_id: str, caller: Caller) -> None:
        """Taking another session's hunk out along with this one would leave that one stranded."""
        for scope in scopes:
            if chain := chain_of(scope.ledger, scope.ledger.chains, hunk_id):
                asked = PendingParams(session_id=scope.session_id, workspace=True, uri=chain.uri)
                cwd = Path(self._index.get(scope.session_id).cwd)
                others = await self._scopes.named(asked, caller, [cwd])
                if later := (await self._lister.covered(others, chain.uri)).get(hunk_id):
                    raise PrimeError(
                        f"The session “{self._index.get(later).name}” has changed those lines of "
                        f"{wording.short_name(file_of(chain.uri), cwd)} since; undo or keep its "
                        "change first."
                    )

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

    async def _announce(self, scope: Scope, flips: list[Flip]) -> None:
        authors = {step.cell.session_id async for flip in paced(flips) for step in flip.chain.steps}
        for session_id in authors.intersection(scope.sessions):
            self._captures.announce(session_id)

    def _base(self, params: ReviewParams | PendingParams, caller: Caller) -> str:
        return self._index.get(params.session_id).cwd if params.session_id else str(caller.cwd)


def _resolve_path(params: ReviewParams, base: str) -> int | None:
    """Set `uri` from `path`, and give the line that follows the name, if one does."""
    if params.path is None:
        return None
    if params.uri is not None:
        raise PrimeError("Name the file by `uri` or by `path`, not by both.")
    at = None if os.path.lexists(Path(base, params.path)) else _AT_LINE.fullmatch(params.path)
    params.uri = Path(base, at[1] if at else params.path).as_uri()
    return int(at[2]) if at else None


async def _outcome(plan: Plan, action: Action | Restoring, base: str) -> Reviewed:
    return await aside(len(plan.flips) + len(plan.ambiguous), wording.outcome, plan, action, base)


def _last_undone(choices: dict[Scope, Choice]) -> dict[Scope, Choice]:
    """Those of the scopes that the newest undo acted on."""
    times = {scope: scope.last_undo() for scope in choices}
    latest = max(times.values(), default="")
    return {scope: choice for scope, choice in choices.items() if times[scope] == latest}


def _paths_of(flips: list[Flip]) -> list[str]:
    """Ignored files last."""
    deltas = sorted((step.delta for flip in flips for step in flip.steps), key=lambda d: d.ignored)
    return list(dict.fromkeys(valid_unicode(str(path)) for d in deltas for path in d.paths))


def _age(flips: list[Flip]) -> str:
    return max((flip.step.delta.timestamp for flip in flips), default="")


def _uncovers(flip: Flip) -> bool:
    pieces = flip.net.hunks.pieces if flip.net and flip.net.hunks and not flip.hunk else ()
    return not flip.is_forward and any(piece.under for piece in pieces)
