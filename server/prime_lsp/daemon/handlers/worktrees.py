"""The worktrees of isolated subagents: making, merging and cleaning up."""

import logging
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Nothing, SessionParams, timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.capture import (
    Merged,
    MergeParams,
    Unmerged,
    Worktree,
    WorktreeDiff,
    WorktreeParams,
)
from prime_lsp.protocol.public.agents import AgentInfo
from prime_lsp.settings.paths import Paths, project_root
from prime_lsp.text.decoding import is_utf8
from prime_lsp.workspace.capture.workspaces import MEGABYTE
from prime_lsp.workspace.editing.disk import read_disk
from prime_lsp.workspace.editing.files import Author, Files
from prime_lsp.workspace.history.steps import Step
from prime_lsp.workspace.review.plans import Flip, Planner, Scope
from prime_lsp.workspace.worktrees.isolation import Difference, Isolation
from prime_lsp.workspace.worktrees.merging import merge_all, rewound_merges

_ADMISSION_SECONDS = 3600
"""How long a worktree may wait for its session to appear."""

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class WorktreeService:
    _paths: Paths
    _index: SessionIndex
    _supervisor: Supervisor
    _tasks: TaskGroup
    _captures: CaptureService
    _files: Files

    def __post_init__(self) -> None:
        self._folder = self._paths.worktrees
        self._lock = anyio.Lock()

    def start(self) -> None:
        self._folder.mkdir(exist_ok=True)  # a confined kernel reads only what was there before it
        self._tasks.start_soon(self._clean_up, None)

    def disconnected(self, caller: Caller) -> None:
        if caller.worker_for:
            self._tasks.start_soon(self._clean_up, caller.worker_for)

    async def close(self) -> None:
        await self._clean_up(None)

    async def create(self, params: WorktreeParams, caller: Caller) -> Worktree:
        async with self._lock:
            await self._restore(params.source)
            return Worktree(cwd=str(await self._create(params.session_id, Path(params.source))))

    async def restore(self, params: SessionParams, caller: Caller) -> Nothing:
        async with self._lock:
            await self._restore(self._index.get(params.session_id).cwd)
        return Nothing()

    async def remove(self, params: SessionParams, caller: Caller) -> Nothing:
        async with self._lock:
            await self._remove(params.session_id)
        return Nothing()

    async def discard(self, session_ids: list[str]) -> None:
        """Remove the worktrees of sessions that are being deleted, merged or not."""
        async with self._lock:
            for owner in (name for name in session_ids if (self._folder / name).exists()):
                try:
                    await self._remove(owner)
                except (PrimeError, ValueError) as error:
                    logger.warning("git still lists the worktree of %s: %s", owner, error)

    async def unmerged(self, params: SessionParams, caller: Caller) -> Unmerged:
        async with self._lock:
            differences = await self._differences(params.session_id)
        return Unmerged(uris=[difference.source.as_uri() for difference in differences])

    async def diff(self, params: SessionParams, caller: Caller) -> WorktreeDiff:
        async with self._lock:
            differences = await self._differences(params.session_id)
        unified = map(self._isolation(params.session_id).unified, differences)
        return WorktreeDiff(text=await run_sync("".join, unified))

    async def merge(self, params: MergeParams, caller: Caller) -> Merged:
        child, reviewer = params.session_id, self._captures.reviewer
        author, isolation = Author(params.author, params.entry_id, child), self._isolation(child)
        scope = await self._scope(child)
        for session_id in (params.author, *scope.sessions):
            await self._captures.supervised.take(session_id)
        async with self._lock:
            allowed, differences = set(params.uris), await self._differences(child)
            result, merged = await merge_all(differences, allowed, reviewer.restorer, author)
            if new := [difference for difference in merged if not difference.is_rewound]:
                await run_sync(isolation.advance, new)
        # From now on that work is reviewed in the project, and only there.
        copies = {(isolation.top / difference.name).as_uri() for difference in merged}
        chains = [chain for chain in scope.ledger.chains.all if chain.uri in copies]
        marks = partial(Planner.marks, chains=chains, mark="merged", is_chosen=lambda step: True)
        flips = await reviewer.plan(scope, marks)
        unseen = {flip.chain for flip in flips}
        kept = {
            c.uri
            for c in chains
            if c not in unseen and c.steps[-1].mark(c.steps[-1].delta.id) == "kept"
        }
        if seen := {d.source.as_uri() for d in merged if (isolation.top / d.name).as_uri() in kept}:
            flips += await self._keep_merged(author, seen)
        reviewer.record(scope.ledger, flips, timestamp())
        self._captures.announce(child)
        return result

    async def _keep_merged(self, author: Author, uris: set[str]) -> list[Flip]:
        """What the user has kept in the worktree needs no second review."""

        def is_chosen(step: Step) -> bool:
            is_now = step.cell.change.entry_id == author.entry_id
            return is_now and step.delta.merged_from == author.merged_from

        scope = await self._scope(author.session_id)
        chains = [chain for chain in scope.ledger.chains.all if chain.uri in uris]
        marks = partial(Planner.marks, chains=chains, mark="kept", is_chosen=is_chosen)
        return await self._captures.reviewer.plan(scope, marks)

    async def _scope(self, session_id: str) -> Scope:
        root_id = self._index.get(session_id).root_id
        tree, below = (
            {a.session_id for a in self._index.subtree(s)} for s in (root_id, session_id)
        )
        return Scope(await self._captures.ledgers.of(root_id, tree), session_id, below)

    def _isolation(self, session_id: str) -> Isolation:
        limit = int(self._captures.settings().max_file_mb * MEGABYTE)
        return Isolation(self._folder / session_id, self._captures.workspaces.store, limit)

    async def _differences(self, session_id: str) -> list[Difference]:
        rewound = rewound_merges((await self._scope(session_id)).ledger, session_id)
        return rewound + await self._in_worktree(session_id)

    async def _in_worktree(self, session_id: str) -> list[Difference]:
        isolation = self._isolation(session_id)
        return await run_sync(isolation.differences) if isolation.exists() else []

    async def _create(self, session_id: str, cwd: Path) -> Path:
        cwd = cwd.resolve()
        top, unsaved = project_root(cwd), {}
        for path in self._files.buffers.paths():
            data = await self._files.current(path) if path.is_relative_to(top) else None
            # Unsaved text comes as UTF-8, which would convert the copy of any other file.
            if data is not None and is_utf8(read_disk(path) or b""):
                unsaved[path] = data
        return await run_sync(self._isolation(session_id).create, cwd, unsaved)

    async def _restore(self, cwd: str) -> None:
        owner = self._paths.worktree_owner(Path(cwd))
        if owner and not self._isolation(owner).exists():
            index = self._index
            source = index.ancestors(index.get(owner))[0].cwd
            await self._restore(source)
            await self._create(owner, Path(source))

    async def _remove(self, session_id: str) -> None:
        isolation = self._isolation(session_id)
        self._captures.workspaces.close(isolation.top)
        await run_sync(isolation.remove)
        self._captures.announce(session_id)

    async def _clean_up(self, root_id: str | None) -> None:
        """Of one tree or of all, remove the worktrees that are no longer needed."""
        async with self._lock:
            if not (owners := self._owners()):
                return
            index = self._index
            known = {info.session_id: info for info in filter(None, map(index.known, owners))}
            # Children first: an unmerged worktree needs the one that it merges into.
            owners.sort(key=lambda o: -len(index.ancestors(known[o])) if o in known else 0)
            for owner in owners:
                try:
                    if await self._is_spent(owner, known.get(owner), root_id):
                        await self._remove(owner)
                except (PrimeError, OSError, ValueError) as error:
                    logger.warning("The worktree of %s was left as it is: %s", owner, error)

    async def _is_spent(self, owner: str, info: AgentInfo | None, root_id: str | None) -> bool:
        if info is None:
            is_old = time.time() > (self._folder / owner).stat().st_mtime + _ADMISSION_SECONDS
            return is_old and not self._paths.log(owner).exists()
        if root_id not in (None, info.root_id) or self._is_in_use(info):
            return False
        expiry = self._captures.settings().expiry()
        if info.last_activity < timestamp(expiry):
            return True
        return not await self._in_worktree(owner) and not self._is_in_use(info)

    def _is_in_use(self, info: AgentInfo) -> bool:
        below = self._index.subtree(info.session_id)
        return (
            any(worker.session_id == info.root_id for worker in self._supervisor.processes())
            or any(member.state == "running" for member in below)
            or any((self._folder / member.session_id).exists() for member in below[1:])
        )

    def _owners(self) -> list[str]:
        return [folder.name for folder in self._folder.glob("*/")]

    def bases(self) -> set[str | None]:
        return {digest for owner in self._owners() for digest in self._isolation(owner).digests()}
