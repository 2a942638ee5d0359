"""Taking what supervisors have left in the spool into the store and the change records."""

import hashlib
import json
import os
import shutil
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from weakref import WeakSet

import anyio
from anyio.to_thread import run_sync

from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.stored.changes import Delta, Version
from prime_lsp.settings.config import ChangesSettings
from prime_lsp.settings.gil import in_turns
from prime_lsp.settings.paths import Paths
from prime_lsp.supervision.file_status import is_file, is_real_folder, lstat
from prime_lsp.supervision.spool import Saved, Step, has_ended
from prime_lsp.workspace.capture.capture import Capture
from prime_lsp.workspace.capture.workspaces import MEGABYTE
from prime_lsp.workspace.disk import read_exactly
from prime_lsp.workspace.editing.files import Author, Files
from prime_lsp.workspace.git import commits, moved_from
from prime_lsp.workspace.history.change_log import ChangeLog, ChangeLogs
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.ignore import Rules
from prime_lsp.workspace.locks import Locks

_RULES_SECONDS = 60
_SHARED = "another program wrote it at the same time"
_UNFINISHED = "the kernel's supervisor was killed while it was being written"


@dataclass
class _Batch:
    files: list[str]
    """Its files in the spool, its record first."""
    deltas: list[tuple[str, Delta]] = field(default_factory=list)
    """Each with its cell."""
    head: str | None = None
    commits: list[str] = field(default_factory=list)
    folders: dict[str, int] = field(default_factory=dict)


class Supervised:
    def __init__(
        self,
        paths: Paths,
        store: Store,
        files: Files,
        logs: ChangeLogs,
        capture: Capture,
        root_of: Callable[[str], Path],
        settings: Callable[[], ChangesSettings],
    ) -> None:
        self.on_step: list[Callable[[str, Delta], None]] = []
        """Each is given the session too."""
        self.steps = 0
        self.problems: defaultdict[str, list[str]] = defaultdict(list)
        """By session, what editors could not take in, until the agent has been told."""
        self._paths = paths
        self._store = store
        self._files = files
        self._logs = logs
        self._capture = capture
        self._root_of = root_of
        self._settings = settings
        self._locks = Locks()
        self._taken: dict[Path, _Batch] = {}
        """Those that are recorded, and stay in the spool until the records are on disk."""
        self._checked: WeakSet[ChangeLog] = WeakSet()
        self._rules: dict[Path, tuple[float, Rules]] = {}

    async def take(self, session_id: str) -> None:
        """Record all that the session's supervisors have published."""
        lock = self._locks[session_id]
        if not (lock.locked() or any(self._waiting(session_id))):
            return
        with anyio.CancelScope(shield=True):
            async with lock:
                await self._logs.load(session_id)
                root, limit = self._root_of(session_id), self._settings().max_file_mb * MEGABYTE
                opened: set[Path] = set()
                for record in await run_sync(list, self._waiting(session_id)):
                    if record not in self._taken:
                        self._taken[record] = batch = await run_sync(
                            self._read, record, root, limit
                        )
                        self._record(session_id, batch)
                        if paths := set(self._files.buffers.paths()):
                            opened |= paths & {p for _, d in batch.deltas for p in d.paths}
                    if self._capture.flush():
                        done, self._taken = list(self._taken.values()), {}
                        await run_sync(_remove, done)
                self._checked.add(self._logs[session_id])
                await self._update_editors(session_id, opened)

    def _waiting(self, session_id: str) -> Iterator[Path]:
        """Each batch in order, and last of all what a supervisor that has gone left unfinished."""
        spool = self._paths.spool(session_id)
        with suppress(FileNotFoundError):
            for life in sorted(os.listdir(spool)):
                is_over = has_ended(f"{spool}/{life}")
                yield from (spool / life / f"{number}.json" for number in _batches(spool / life))
                if is_over:
                    yield spool / life / "begun"

    def _record(self, session_id: str, batch: _Batch) -> None:
        log = self._logs[session_id]
        # The last daemon may have died before it removed the batch, or had recorded all its cells.
        unchecked = () if log in self._checked else batch.deltas
        recorded = {entry_id for entry_id, delta in unchecked if log.has(delta.id)}
        deltas = [each for each in batch.deltas if each[0] not in recorded]
        if recorded and not deltas:
            return
        self._capture.note_commits(session_id, batch.commits)
        draft = None
        for entry_id, delta in deltas:
            if draft is None or draft.entry_id != entry_id:
                if draft:
                    self._capture.keep(session_id, draft)
                draft = self._capture.draft_for(Author(session_id, entry_id))
            for listener in self.on_step:
                listener(session_id, delta)
            draft.add(delta, is_proven=True)
            self.steps += 1
        if draft := draft or self._capture.unfinished(session_id):
            draft.note_folders(batch.folders)
            if batch.head:
                draft.note_head(batch.head)
            self._capture.keep(session_id, draft)

    async def _update_editors(self, session_id: str, changed: set[Path]) -> None:
        for path in changed:
            problem = await self._files.disk_changed(path)
            if problem and problem not in self.problems[session_id]:
                self.problems[session_id].append(problem)

    def _read(self, record: Path, root: Path, limit: float) -> _Batch:
        life, is_unfinished = record.parent, record.name == "begun"
        batch, rows, reflogs = _Batch([str(record)]), [], {}
        with suppress(FileNotFoundError, ValueError):  # A power cut can leave it empty.
            if is_unfinished:
                batch.files = [str(life)]
                rows = [json.loads(line) for line in record.read_bytes().split(b"\n")[:-1]]
            else:
                content = json.loads(record.read_bytes())
                rows, reflogs = content["steps"], content["reflogs"]
                batch.folders = {Path(p).as_uri(): mode for p, mode in content["folders"].items()}
        steps = list(map(Step.parse, rows))
        if is_unfinished:
            # A blob is removed once its file turns out to be unchanged.
            steps = [s for s in steps if s.before and lstat(life / str(s.before.blob))]
            steps = list(map(_until_now, {step.path: step for step in reversed(steps)}.values()))
        is_ignored = self._ignoring(root)
        for step in in_turns(steps):
            before, after = (self._version(life, each, limit) for each in (step.before, step.after))
            saved = (each.blob for each in (step.before, step.after) if each and each.blob)
            batch.files += (f"{life}/{blob}" for blob in saved if not is_unfinished)
            if before == after and not step.old_path:
                continue
            path = Path(step.path)
            is_folder = after is not None and stat.S_ISDIR(after.mode)
            left = Path(step.old_path) if step.old_path else None if after else path
            delta = Delta(
                id=step.id,
                timestamp=_timestamp(step.time_ns // 10**6),
                uri=path.as_uri(),
                old_uri=Path(step.old_path).as_uri() if step.old_path else None,
                before=before,
                after=after,
                new_folders=step.new_folders,
                new_link=step.is_new_link,
                gone_folders=sum(not is_real_folder(up) for up in left.parents) if left else 0,
                doubt=_UNFINISHED if is_unfinished else _SHARED if step.is_shared else None,
                ignored=not step.old_path and is_ignored(path / "file" if is_folder else path),
            )
            batch.deltas.append((step.entry_id, delta))
        batch.head = next(filter(None, (moved_from(*pair) for pair in reflogs.items())), None)
        batch.commits = [commit for pair in reflogs.items() for commit, _ in commits(*pair)]
        return batch

    def _version(self, life: Path, saved: Saved | None, limit: float) -> Version | None:
        if saved is None:
            return None
        blob = os.path.join(life, saved.blob) if saved.blob else None
        found = lstat(blob) if blob else None
        data = read_exactly(blob, found) if blob and found and found.st_size <= limit else None
        if data is not None:
            return Version(mode=saved.mode, size=len(data), digest=self._store.put(data))
        name = hashlib.sha256(saved.identity.encode()).hexdigest()
        if blob and blob.startswith(str(life)):
            self._store.keep_file(blob, name)
        return Version(mode=saved.mode, size=saved.size, digest=name, mtime_ns=saved.mtime_ns)

    def _ignoring(self, root: Path) -> Callable[[Path], bool]:
        read_at, outermost = self._rules.get(root, (0.0, None))
        if outermost is None or time.monotonic() > read_at + _RULES_SECONDS:
            outermost = Rules.of_workspace(root)
            self._rules[root] = (time.monotonic(), outermost)
        by_folder: dict[Path, Rules | None] = {root: outermost.inside(str(root))}

        def rules_in(folder: Path) -> Rules | None:
            """None in an ignored folder."""
            if folder not in by_folder:
                outer = rules_in(folder.parent)
                is_shut = outer is None or outer.ignore(str(folder), True)
                by_folder[folder] = outer.inside(str(folder)) if outer and not is_shut else None
            return by_folder[folder]

        def is_ignored(path: Path) -> bool:
            if not path.parent.is_relative_to(root):
                return False
            rules = rules_in(path.parent)
            return rules is None or rules.ignore(str(path), False)

        return is_ignored


@lru_cache(1)
def _timestamp(milliseconds: int) -> str:
    """The files that a build writes within a millisecond share one string."""
    return timestamp(datetime.fromtimestamp(milliseconds / 1000, UTC))


def _batches(life: Path) -> list[int]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return sorted(int(name[:-5]) for name in os.listdir(life) if name.endswith(".json"))
    return []


def _until_now(step: Step) -> Step:
    """The file itself serves as the blob of its present version."""
    found = lstat(step.path)
    return step._replace(after=Saved.of(found, step.path) if found and is_file(found) else None)


def _remove(batches: list[_Batch]) -> None:
    for file in in_turns(file for batch in batches for file in batch.files):
        try:
            os.unlink(file)
        except FileNotFoundError:
            pass
        except IsADirectoryError:
            shutil.rmtree(file, ignore_errors=True)
