"""Taking parts of changes out of files, and putting them back. Later edits always stay."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from anyio.to_thread import run_sync

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.changes import Version, file_of
from prime_lsp.settings.atomic import write_atomically
from prime_lsp.settings.umask import make_user_folder
from prime_lsp.supervision.file_status import has_writer, lstat
from prime_lsp.text.decoding import BOM, decode, encode, mixes_encodings, valid_unicode
from prime_lsp.workspace.capture.capture import Capture
from prime_lsp.workspace.disk import read_exactly, remove_empty_folders
from prime_lsp.workspace.editing.files import Author, Files
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.review.plans import Flip

_NOT_KEPT = "that version was too large to keep, or is no longer in the store"
_EDITED = "it has been changed since"


class Refusal(PrimeError):
    """A clause that says why a file is left alone."""


class _AllOverlapped(Exception):
    pass


class Restorer:
    def __init__(self, files: Files, store: Store, capture: Capture) -> None:
        self.files = files
        self._store = store
        self._capture = capture

    async def run(self, run: list[Flip], before_write: Callable[[], None]) -> None:
        """Make one of `runs_of`. `before_write` is called when it is known which parts are done."""
        change, paths = run[0].item.change, run[0].item.delta.paths
        missing = [
            up for path in paths for up in path.parents if change.folders and not up.exists()
        ]
        try:
            await self._run(run, before_write)
            for folder in filter(Path.exists, missing):
                if mode := change.folders.get(folder.as_uri()):
                    folder.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
        except _AllOverlapped:
            return
        except (PrimeError, OSError) as error:
            for flip in run:
                flip.refused = dict.fromkeys(flip.chosen, reason_for(error))
                flip.lines = {}

    async def separate_links(self, flips: Sequence[Flip]) -> None:
        """Give each file that the agent made a hard link its own copy, before any is written."""
        for flip in (flip for flip in flips if flip.item.delta.new_link and not flip.apply):
            path, version = flip.item.path, flip.item.delta.after
            found = lstat(path)
            is_linked = found and stat.S_ISREG(found.st_mode) and found.st_nlink > 1
            if found and is_linked and version and not version.mtime_ns:
                with suppress(PrimeError, OSError):
                    check_route(path, link_expected=False)
                    async with self._capture.own_write(path):
                        write_atomically(path, path.read_bytes(), stat.S_IMODE(found.st_mode))

    async def check(self, run: list[Flip]) -> None:
        """After a crash: refuse the parts that the files do not show as made. Writes nothing."""
        first, made = run[0], set()
        source, target = first.versions
        with suppress(_AllOverlapped, PrimeError, OSError):
            if await self._is_written(run):
                made = {part for flip in run for part in flip.chosen} - {first.parts.mode}
            if first.parts.mode and source and target:
                bits = source.mode ^ target.mode
                if first.item.path.stat().st_mode & bits == target.mode & bits:
                    made.add(first.parts.mode)
        for flip in run:
            flip.refused = dict.fromkeys(flip.chosen.keys() - made, "it was interrupted")

    async def replace(
        self, path: Path, source: Version | None, target: Version | None, author: Author | None
    ) -> None:
        """Turn a whole file or link into `target`, if it is still `source`."""
        old, new = self.content(source), self.content(target)
        found = lstat(path)
        is_link = found is not None and stat.S_ISLNK(found.st_mode)
        makes_link = target is not None and target.is_link
        if found and is_link:
            present = read_exactly(path, found)
            if makes_link and present == new:
                return
            if not (source and source.is_link and present == old):
                raise Refusal(_EDITED)
            async with self._capture.own_write(path, author):
                path.unlink()
        if is_link or (source and source.is_link):
            old = None
        content = None if makes_link else new

        def swap(present: bytes | None) -> bytes | None:
            if present not in (old, content):
                raise Refusal(_EDITED)
            return content

        written = await self.files.rewrite(path, swap, author, despite_mode=_is_read_only(source))
        if makes_link and new is not None:
            async with self._capture.own_write(path, author):
                make_user_folder(path.parent)
                os.symlink(os.fsdecode(new), path)
        elif target and written.before is None:
            await self.set_mode(path, target.mode, author)

    async def set_mode(self, path: Path, mode: int, author: Author | None = None) -> None:
        if path.stat().st_mode != mode:
            async with self._capture.own_write(path, author):
                path.chmod(stat.S_IMODE(mode))

    async def change_mode(
        self, path: Path, source: Version, target: Version, author: Author | None = None
    ) -> None:
        """Only the bits in which the two differ, so that a later `chmod` stays."""
        bits = source.mode ^ target.mode
        await self.set_mode(path, path.stat().st_mode & ~bits | target.mode & bits, author)

    def content(self, version: Version | None) -> bytes | None:
        data = self._store.get(version.digest) if version else None
        if version and data is None:
            raise Refusal("its content is no longer in the store")
        return data

    async def _is_written(self, run: list[Flip]) -> bool:
        flip = run[0]
        path, old_uri = flip.item.path, flip.item.delta.old_uri
        if old_uri:
            return not os.path.lexists(file_of(old_uri) if flip.apply else path)
        if flip.parts.whole in flip.chosen:
            return self._holds(path, run[-1].versions[1])
        if flip.chosen.keys() & flip.parts.hunks:
            present = await self.files.current(path)
            return self._edit(run, present) == present
        return False

    async def _run(self, run: list[Flip], before_write: Callable[[], None]) -> None:
        def edit(data: bytes | None) -> bytes | None:
            edited = self._edit(run, data)
            before_write()
            return edited

        flip = run[0]
        delta, (source, target) = flip.item.delta, flip.versions
        path = flip.item.path
        if flip.parts.obstacle:
            raise Refusal(flip.parts.obstacle)
        check_route(path, link_expected=any(v and v.is_link for v in flip.versions))
        if flip.is_bulk and has_writer(str(path)):
            raise Refusal("a running program has it open for writing; stop that, or name the file")
        has_hunks = flip.chosen.keys() & flip.parts.hunks
        if not has_hunks:
            before_write()
        if delta.old_uri:
            old = file_of(delta.old_uri)
            check_route(old, link_expected=False)
            move = self._rename if source and source.mtime_ns else self._move
            await move(*((old, path) if flip.apply else (path, old)))
            flip.item.is_undone = not flip.apply
        elif flip.parts.whole in flip.chosen:
            last = self._furthest(run)
            delta, target = last.item.delta, last.versions[1]
            await self._replace_whole(path, source, target)
        elif has_hunks:
            written = await self.files.rewrite(path, edit, None, despite_mode=_is_read_only(source))
            if target and written.before is None:
                await self.set_mode(path, target.mode)
        if flip.parts.mode in flip.chosen and source and target:
            await self.change_mode(path, source, target)
        if flip.apply:
            remove_empty_folders(delta.paths[-1], delta.gone_folders)
        else:
            remove_empty_folders(path, delta.new_folders)

    def _furthest(self, run: list[Flip]) -> Flip:
        """Of consecutive steps, the last whose result can be had. It refuses the rest."""
        targets = [flip.versions[1] for flip in run]
        known = [i for i, v in enumerate(targets) if v is None or self._store.has(v.digest)]
        index = known[-1] if known else len(run) - 1
        for flip in run[index + 1 :]:
            flip.refused = dict.fromkeys(flip.chosen, _NOT_KEPT)
        return run[index]

    def _holds(self, path: Path, version: Version | None) -> bool:
        found = lstat(path)
        if found is None or version is None:
            return found is None and version is None
        if version.mtime_ns:
            return (found.st_size, found.st_mtime_ns) == (version.size, version.mtime_ns)
        return found.st_size == version.size and read_exactly(path, found) == self.content(version)

    async def _replace_whole(
        self, path: Path, source: Version | None, target: Version | None
    ) -> None:
        """A version that is too large to read moves between the store and its place."""
        if not any(version and version.mtime_ns for version in (source, target)):
            return await self.replace(path, source, target, None)
        if self._holds(path, target):
            return None
        if not self._holds(path, source):
            raise Refusal(_EDITED)
        if target and not self._store.has(target.digest):
            raise Refusal(_NOT_KEPT)
        async with self._capture.own_write(path):
            if source and source.mtime_ns and source.digest:
                self._store.keep_file(str(path), source.digest, expendable=True)
            if target and target.mtime_ns:
                await run_sync(self._bring_back, path, target)
            else:
                path.unlink()
        if target and not target.mtime_ns:
            await self.replace(path, None, target, None)
        await self.files.disk_changed(path)
        return None

    def _bring_back(self, path: Path, version: Version) -> None:
        assert version.digest and version.mtime_ns
        make_user_folder(path.parent)
        temporary = path.with_name(f".prime-{version.digest[:8]}.tmp")
        self._store.take_file(version.digest, temporary)
        if not version.is_link:
            temporary.chmod(stat.S_IMODE(version.mode))
        os.utime(temporary, ns=(version.mtime_ns,) * 2, follow_symlinks=False)
        temporary.replace(path)

    async def _rename(self, source: Path, target: Path) -> None:
        """A large file or a whole folder, with whatever it holds by now."""
        if not os.path.lexists(source):
            if os.path.lexists(target):
                return
            raise Refusal("it has been deleted since")
        if os.path.lexists(target):
            raise Refusal(f"there is another file at {target}")
        async with self._capture.own_write(source), self._capture.own_write(target):
            make_user_folder(target.parent)
            source.rename(target)

    async def _move(self, source: Path, target: Path) -> None:
        """Move it with whatever has been typed in it since."""
        data = await self.files.current(source)
        if data is None:
            if target.exists():
                return
            raise Refusal("it has been deleted since")
        found = lstat(source)

        def create(present: bytes | None) -> bytes:
            if present not in (None, data):
                raise Refusal(f"there is another file at {target}")
            return data

        def remove(present: bytes | None) -> None:
            if present != data:
                raise Refusal("it was edited while it was being moved")

        copied = await self.files.rewrite(target, create, None)
        try:
            if found:
                await self.set_mode(target, found.st_mode)
            await self.files.rewrite(source, remove, None)
        except (PrimeError, OSError):
            # The copy would stand in the way of another try.
            if copied.before is None and source.exists():
                await self.files.rewrite(target, remove, None)
            raise

    def _edit(self, run: list[Flip], data: bytes | None) -> bytes | None:
        present = data
        for flip in run:
            data = self._flip_hunks(flip, data)
        targets = (self.content(flip.versions[1]) for flip in run)
        if data and mixes_encodings(data, filter(None, chain([present], targets))):
            raise Refusal("that would leave two encodings in it")
        if not any(flip.done for flip in run):
            raise _AllOverlapped  # or else the user's unsaved text would be saved for nothing
        return data

    def _flip_hunks(self, flip: Flip, data: bytes | None) -> bytes | None:
        source, target = flip.versions
        if data is None or source is None:
            if data is None and source and target:
                raise Refusal("it has been deleted since")
            if data not in (None, wanted := self.content(target)):
                if os.path.lexists(flip.item.path):
                    raise Refusal("there is another file there now")
                raise Refusal("an editor has unsaved text for it; save or close that buffer")
            return wanted
        text, parts = decode(data), flip.parts
        if text is None or parts.patch is None:
            raise Refusal(_EDITED)
        chosen = [index for index, part in enumerate(parts.hunks) if part in flip.chosen]
        undone = parts.undone_hunks(flip.item.marks(parts))
        text, places, overlapped = parts.patch.flip(text, undone, chosen, flip.apply)
        flip.lines = {parts.hunks[index]: places[index].start + 1 for index in chosen}
        flip.refused = {parts.hunks[i]: "those lines have been edited since" for i in overlapped}
        is_gone = target is None and not overlapped and not text.removeprefix(BOM)
        return None if is_gone else encode(text)


def runs_of(flips: Sequence[Flip]) -> list[list[Flip]]:
    """The flips in order. A run of edits to one file is one write, and one undo step."""
    runs: list[list[Flip]] = []
    open_runs: dict[str, list[Flip]] = {}
    for flip in flips:
        delta = flip.item.delta
        run = open_runs.get(delta.uri)
        # A rename between two edits to one name makes them edits to different files.
        is_same_file = run and run[0].item.uri == flip.item.uri
        if run and is_same_file and ((flip.is_edit and run[0].is_edit) or flip.continues(run[-1])):
            run.append(flip)
            continue
        runs.append([flip])
        open_runs[delta.uri] = runs[-1]
        if delta.old_uri:
            open_runs.pop(delta.old_uri, None)
            if delta.after and stat.S_ISDIR(delta.after.mode):
                open_runs.clear()
    return runs


def _is_read_only(version: Version | None) -> bool:
    """The agent has replaced a file with that mode, as `sed -i` does, so an undo may too."""
    return version is not None and not version.mode & stat.S_IWUSR


def reason_for(error: PrimeError | OSError) -> str:
    """As a clause."""
    return valid_unicode(getattr(error, "strerror", None) or str(error).rstrip("."))


def check_route(path: Path, *, link_expected: bool) -> None:
    """A link put in the way since would lead the write to some other file."""
    route = path.parent if link_expected else path
    if os.path.realpath(route) != str(route):
        raise Refusal("its path now leads through a symbolic link")
