"""`prime.changes` and its commands."""

import os
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.handlers.restoring import Choice, Restorations, outcome
from prime_lsp.daemon.router import Router
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.protocol.base import Done, SessionParams
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.capture import Objections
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
from prime_lsp.protocol.stored.changes import file_of
from prime_lsp.workspace.history.ledger import Chain, Chains
from prime_lsp.workspace.pacing import aside, paced, slices
from prime_lsp.workspace.review import wording
from prime_lsp.workspace.review.objections import objections
from prime_lsp.workspace.review.plans import Action, Flip, Plan, Planner, Scope, chain_of, no_such

_AT_LINE = re.compile(r"(.+):(\d{1,9})")


@dataclass(eq=False)
class ReviewService:
    _index: SessionIndex
    _router: Router
    _captures: CaptureService
    _restorations: Restorations

    def __post_init__(self) -> None:
        self._reviewer, self._lister = self._captures.reviewer, self._captures.lister
        self._scopes = self._restorations.scopes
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
                await self._restorations.carry_out(choices, plan, action, params, warning)
        if params.hunk_id and not plan.flips:
            raise no_such(params.hunk_id)
        reviewed = await outcome(plan, action, base)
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
            await self._restorations.announce(scope, flips)
            plan.flips += flips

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


def _last_undone(choices: dict[Scope, Choice]) -> dict[Scope, Choice]:
    """Those of the scopes that the newest undo acted on."""
    times = {scope: scope.last_undo() for scope in choices}
    latest = max(times.values(), default="")
    return {scope: choice for scope, choice in choices.items() if times[scope] == latest}
