"""Listing, keeping, undoing and rewinding the changes of a set of sessions."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from anyio.lowlevel import checkpoint
from anyio.to_thread import run_sync

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.changes import Change, Hunk, ReviewParams
from prime_lsp.protocol.stored.changes import Mark, Marked, file_of
from prime_lsp.settings.paths import Paths
from prime_lsp.text.decoding import decode
from prime_lsp.workspace.capture.capture import Capture
from prime_lsp.workspace.editing.files import Files
from prime_lsp.workspace.history.change_log import ChangeLogs, Tracked
from prime_lsp.workspace.history.journal import Intent, Journal
from prime_lsp.workspace.history.parts import Parts, parts_of
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.review import listing, plans
from prime_lsp.workspace.review.listed_files import ListedFiles
from prime_lsp.workspace.review.plans import Action, Flip, Plan
from prime_lsp.workspace.review.undo import Refusal, Restorer, runs_of

_READS_IN_A_ROW = 50
"""Before the daemon's other work gets a turn."""


class Reviewer:
    def __init__(
        self,
        paths: Paths,
        files: Files,
        store: Store,
        capture: Capture,
        logs: ChangeLogs,
        journal: Journal,
        listed: ListedFiles,
    ) -> None:
        self.restorer = Restorer(files, store, capture)
        self._listed = listed
        self._paths = paths
        self._files = files
        self._store = store
        self._capture = capture
        self._journal = journal
        self._logs = logs

    async def tracked(
        self, sessions: Sequence[str], uri: str | None = None, *, seal: bool = False
    ) -> list[Tracked]:
        """The sessions' deltas, by change, of one file or folder if `uri` is given.

        With `seal`, running cells will not alter these.
        """
        wanted = _names_of(uri) if uri is not None else None
        members = set(sessions)
        tracked = []
        renames: dict[str, list[Tracked]] = {}
        await self._logs.load(*sessions)
        for session_id in sessions:
            if seal:
                self._capture.seal(session_id)
            log = self._logs[session_id]
            for change in log.changes.values():
                root = Path(change.root)
                if self._paths.worktree_owner(root) and not (root / ".git").exists():
                    continue  # a subagent's worktree that has been removed
                for delta in change.deltas:
                    doubted = bool(delta.doubt) or not members.issuperset(delta.rivals)
                    history = list(log.marks.get(delta.id, ()))
                    tracked.append(Tracked(session_id, change, delta, doubted, history, renames))
                    if delta.old_uri:
                        renames.setdefault(delta.old_uri, []).append(tracked[-1])
        if wanted is None:
            return tracked
        if plans.is_folded(uri):
            return [item for item in tracked if item.delta.ignored]
        below = tuple(f"{name}/" for name in wanted)
        names = ((item, item.uri, item.delta.old_uri) for item in tracked)
        return [item for item, now, old in names if {now, old} & wanted or now.startswith(below)]

    async def describe(self, tracked: Sequence[Tracked]) -> list[Change]:
        parts = await run_sync(self._parts, tracked)
        present = {}
        for item, its_parts in zip(tracked, parts, strict=True):
            if its_parts.patch:
                path = item.path
                self._listed.add(path, item.session_id)
                if item.uri not in present:
                    present[item.uri] = await self._present(path)
                    if len(present) % _READS_IN_A_ROW == 0:
                        await checkpoint()
        return await run_sync(listing.list_changes, tracked, parts, present)

    async def original(self, sessions: Sequence[str], uri: str) -> str:
        tracked = await self.tracked(sessions, uri)
        text = decode(await self._files.current(file_of(uri)) or b"")
        if text is None:
            raise PrimeError(f"{file_of(uri)} is a binary file, so it has no text to compare.")
        return await run_sync(listing.original, plans.by_age(tracked)[::-1], text, self._store)

    async def find_hunk(self, sessions: Sequence[str], hunk_id: str) -> tuple[Tracked, Hunk]:
        for item in await self.tracked(sessions):
            if hunk_id.startswith(item.delta.id + "."):
                for hunk in (await self.describe([item]))[0].files[0].hunks:
                    if hunk.id == hunk_id:
                        return item, hunk
        raise plans.no_such(hunk_id)

    async def plan(self, sessions: Sequence[str], params: ReviewParams, action: Action) -> Plan:
        tracked = await self.tracked(sessions, params.uri, seal=True)
        return await run_sync(plans.for_review, tracked, params, action, self._store)

    async def plan_rewind(self, sessions: Sequence[str], moment: str) -> Plan:
        tracked = await self.tracked(sessions, seal=True)
        return await run_sync(plans.for_rewind, tracked, moment, self._store)

    def record(self, flips: Sequence[Flip], timestamp: str) -> None:
        """Give the parts that are done their new marks."""
        parts: defaultdict[tuple[str, Mark], list[str]] = defaultdict(list)
        for flip in flips:
            for part in sorted(flip.done):
                parts[flip.item.session_id, flip.chosen[part]].append(part)
        for (session_id, mark), ids in parts.items():
            self._logs.mark(session_id, Marked(timestamp=timestamp, mark=mark, parts=ids))

    async def carry_out(self, root_id: str, review: Intent, flips: Sequence[Flip]) -> None:
        """File by file: journal the write, make it, and record it. Call `finish` afterwards."""
        await self.restorer.separate_links(flips)
        for run in runs_of(flips):
            await self.restorer.run(run, partial(self._intend, root_id, review, run))
            self.record(run, review.timestamp)

    async def recover(
        self, root_id: str, sessions: Sequence[str]
    ) -> tuple[Intent, list[Flip]] | None:
        """Record the last write of a review that a crash interrupted, if it was made.

        `sessions` is the root's whole tree. Gives the review and all that it did.
        """
        if (intent := self._journal.last_intent(root_id)) is None:
            return None
        if run := plans.flips_for(await self.tracked(sessions), intent.marks, self._store):
            await self.restorer.check(run)
            self.record(run, intent.timestamp)
        tracked = await self.tracked(sessions)
        history = (entry for item in tracked for entry in item.history)
        marks = {part: m.mark for part, m in history if m.timestamp == intent.timestamp}
        return intent, await run_sync(plans.flips_for, tracked, marks, self._store)

    def finish(self, root_id: str) -> None:
        if self._logs.flush():
            self._journal.review_ended(root_id)

    def _intend(self, root_id: str, review: Intent, run: Sequence[Flip]) -> None:
        marks = {p: mark for f in run for p, mark in f.chosen.items() if p not in f.refused}
        # Only the last intent is recovered, so the records of earlier ones must be on disk.
        with suppress(OSError):
            if self._logs.flush():
                return self._journal.intend(root_id, review.model_copy(update={"marks": marks}))
        raise Refusal(f"{self._paths.state_dir} has no room to record it; free some space")

    async def _present(self, path: Path) -> bytes | None:
        try:
            return await self._files.current(path)
        except (PrimeError, OSError):  # a folder by now, or too large: its hunks show as overlapped
            return None

    def _parts(self, tracked: Sequence[Tracked]) -> list[Parts]:
        return [parts_of(item.delta, self._store) for item in tracked]


def _names_of(uri: str) -> set[str]:
    """Editors escape URIs differently, and may have reached the file through a link."""
    path = file_of(uri)
    names = (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path)))
    return {name.as_uri() for name in names}
