"""Putting whole files, links and modes back as they were, if nobody has changed them since."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.changes import Version
from prime_lsp.settings.atomic import write_atomically
from prime_lsp.settings.umask import make_user_folder
from prime_lsp.supervision.file_status import lstat
from prime_lsp.text.decoding import valid_unicode
from prime_lsp.workspace.capture.capture import Capture
from prime_lsp.workspace.disk import read_exactly
from prime_lsp.workspace.editing.files import Author, Files
from prime_lsp.workspace.history.store import Store

NOT_KEPT = "that version was too large to keep, or is no longer in the store"
CHANGED = "it has been changed since; put back what the agent left, or keep it as it is"


class Refusal(PrimeError):
    """A clause that says why a file is left alone."""


class Restorer:
    def __init__(self, files: Files, store: Store, capture: Capture) -> None:
        self.files = files
        self._store = store
        self._capture = capture

    async def separate_link(self, path: Path) -> None:
        """Give a hard link its own copy, so that an undo does not write through it."""
        found = lstat(path)
        if found and stat.S_ISREG(found.st_mode) and found.st_nlink > 1:
            with suppress(PrimeError, OSError):
                check_route(path, link_expected=False)
                async with self._capture.own_write(path):
                    write_atomically(path, path.read_bytes(), stat.S_IMODE(found.st_mode))

    async def replace(
        self, path: Path, source: Version | None, target: Version | None, author: Author | None
    ) -> None:
        """Turn a whole file or link into `target`, if it is still `source`."""
        new, found = self.content(target), lstat(path)
        is_link = found is not None and stat.S_ISLNK(found.st_mode)
        makes_link = target is not None and target.is_link
        if found and is_link:
            present = read_exactly(path, found)
            if makes_link and present == new:
                return
            if not (source and source.is_link and _is_version(present, source)):
                raise Refusal(CHANGED)
            async with self._capture.own_write(path, author):
                path.unlink()
        old = None if is_link or (source and source.is_link) else source
        content = None if makes_link else new

        def swap(present: bytes | None) -> bytes | None:
            if present != content and not _is_version(present, old):
                raise Refusal(in_the_way(path) if old is None else CHANGED)
            if present is not None and self._store.put(present) is None:
                raise Refusal("there is no room to keep a copy of it; free some space")
            return content

        written = await self.files.rewrite(path, swap, author, despite_mode=is_read_only(source))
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

    async def replace_any(
        self, path: Path, source: Version | None, target: Version | None, *, is_named: bool
    ) -> None:
        """A version that is too large to read moves between the store and its place."""
        if not any(version and version.mtime_ns for version in (source, target)):
            return await self.replace(path, source, target, None)
        if holds(path, target):
            return None
        if not holds(path, source):
            raise Refusal(CHANGED)
        if target and not self._store.has(target.digest):
            raise Refusal(NOT_KEPT)
        async with self._capture.own_write(path):
            if source and source.mtime_ns and source.digest:
                self._store.keep_file(str(path), source.digest, expendable=True)
                if not (is_named or self._store.has(source.digest)):
                    raise Refusal("no copy of it can be kept; name the file to undo it even so")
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

    async def rename(self, source: Path, target: Path) -> None:
        """A large file or a whole folder, with whatever it holds by now."""
        if not os.path.lexists(source):
            if os.path.lexists(target):
                return
            raise Refusal("it has been deleted since")
        if os.path.lexists(target):
            raise Refusal(f"there is another file at {target}; move that away first")
        async with self._capture.own_write(source), self._capture.own_write(target):
            make_user_folder(target.parent)
            source.rename(target)

    async def move(self, source: Path, target: Path) -> None:
        """Move it with whatever has been typed in it since."""
        data = await self.files.current(source)
        if data is None:
            if target.exists():
                return
            raise Refusal("it has been deleted since")
        found = lstat(source)

        def create(present: bytes | None) -> bytes:
            if present not in (None, data):
                raise Refusal(f"at {target}, {in_the_way(target)}")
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


def holds(path: Path, version: Version | None) -> bool:
    """Whether the disk has that version there, whatever its mode."""
    found = lstat(path)
    if found is None or version is None:
        return found is None and version is None
    if version.mtime_ns:
        return (found.st_size, found.st_mtime_ns) == (version.size, version.mtime_ns)
    return found.st_size == version.size and _is_version(read_exactly(path, found), version)


def _is_version(data: bytes | None, version: Version | None) -> bool:
    if data is None or version is None:
        return data is None and version is None
    return hashlib.sha256(data).hexdigest() == version.digest


def in_the_way(path: Path) -> str:
    if os.path.lexists(path):
        return "there is another file there now; move that away first"
    return "an editor has unsaved text for it; save or close that buffer"


def is_read_only(version: Version | None) -> bool:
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
