"""The work done since a moment: naming it, and taking it back for a move or a failed attempt."""

from dataclasses import dataclass
from functools import partial

from anyio.to_thread import run_sync

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.handlers.restoring import Restorations, outcome
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.internal.capture import SinceParams, Surveyed, TakenBack, Touched
from prime_lsp.protocol.public.changes import Reviewed, ReviewParams
from prime_lsp.protocol.stored.changes import Delta
from prime_lsp.text.decoding import valid_unicode
from prime_lsp.workspace.pacing import aside, paced
from prime_lsp.workspace.review.patches import patch_of
from prime_lsp.workspace.review.plans import Flip, Plan, Planner, Scope


@dataclass(eq=False)
class RewindService:
    _index: SessionIndex
    _captures: CaptureService
    _restorations: Restorations

    def __post_init__(self) -> None:
        self._reviewer, self._scopes = self._captures.reviewer, self._restorations.scopes

    async def rewind(self, params: SinceParams, caller: Caller) -> Reviewed:
        scope = await self._scopes.of(params.session_id, None)
        plan = await self._restore(scope, params.moment, may_go_forward=True)
        return await outcome(plan, "restore", self._index.get(params.session_id).cwd)

    async def survey(self, params: SinceParams, caller: Caller) -> Surveyed:
        scope = await self._outside_worktrees(params.session_id)
        async with self._scopes.lock(scope):
            choice = partial(self._choose, scope, params.moment, False)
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
        scope = await self._outside_worktrees(params.session_id)
        plan = await self._restore(scope, params.moment, may_go_forward=False)
        async for flip in paced(plan.flips):
            if (net := flip.net) and net.is_unbroken and flip.has_effect and not flip.refused:
                back = Delta(uri=flip.path.as_uri(), before=net.after, after=net.before)
                self._captures.note_own_step(params.session_id, back)
        left = (await outcome(plan, "restore", self._index.get(params.session_id).cwd)).refused
        stayed = [flip for flip in plan.flips if flip.refused or flip.is_unsaved] + plan.ambiguous
        paths = await aside(len(plan.flips), _paths_of, plan.flips)
        return TakenBack(paths=paths, left=left, left_paths=_paths_of(stayed))

    async def _restore(self, scope: Scope, moment: str, *, may_go_forward: bool) -> Plan:
        plan, everything = Plan(), ReviewParams(session_id=None)
        async with self._scopes.lock(scope):
            if moment < scope.ledger.expired_until:
                return Plan(has_expired=True)
            await self._scopes.outside.follow_renames(scope, list(scope.ledger.chains.all))
            for is_forward in (False, True) if may_go_forward else (False,):
                choice = partial(self._choose, scope, moment, is_forward)
                await self._restorations.carry_out({scope: choice}, plan, "restore", everything)
        return plan

    def _choose(self, scope: Scope, moment: str, is_forward: bool, planner: Planner) -> list[Flip]:
        chains = self._captures.lister.chains(scope, planner.chains, None, planner.chains.all)
        return planner.rewind(chains, moment, is_forward=is_forward)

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


def _paths_of(flips: list[Flip]) -> list[str]:
    """Ignored files last."""
    deltas = sorted((step.delta for flip in flips for step in flip.steps), key=lambda d: d.ignored)
    return list(dict.fromkeys(valid_unicode(str(path)) for d in deltas for path in d.paths))
