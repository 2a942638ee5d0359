"""Changing a file that editors may have open, without losing a character that the user typed.

Writing the disk and then sending the same edit doubles it, or breaks the editor's next save. So an
open file is changed in its buffer first, and only then reaches the disk.
"""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.internal.buffers import (
    ASK_REBASE,
    ASK_RELOAD,
    ASK_SAVE,
    WARN,
    Applied,
    BufferState,
    WarnParams,
)
from prime_lsp.protocol.public.editor import Acted, DocumentParams
from prime_lsp.settings.umask import make_user_folder
from prime_lsp.text.decoding import encode, is_utf8
from prime_lsp.text.merge import merge
from prime_lsp.text.style import plain
from prime_lsp.workspace.editing.asked import AskedEditors
from prime_lsp.workspace.editing.buffers import Buffer, Buffers
from prime_lsp.workspace.editing.disk import check_writable, keep_backup, read_disk, write_disk
from prime_lsp.workspace.editing.view import View, plain_of, saved_form
from prime_lsp.workspace.locks import Locks

Rewrite = Callable[[bytes | None], bytes | None]

_ATTEMPTS = 5


class NotSaved(PrimeError):
    """The change was made in an editor's buffer, and has not reached the disk."""


@dataclass(frozen=True)
class Author:
    """The cell that made a change."""

    session_id: str
    entry_id: str
    merged_from: str | None = None
    """The session whose worktree it is bringing in."""


@dataclass(frozen=True)
class Written:
    path: Path
    before: bytes | None
    """With the user's unsaved text, which was saved along with the change."""
    after: bytes | None
    author: Author | None


class Files:
    """Paths may lead through symbolic links. Those given to listeners are real paths."""

    def __init__(self, backups: Path) -> None:
        self.buffers = Buffers()
        self.asked = AskedEditors(self.buffers, backups)
        self.around_write: list[Callable[[Path], AbstractAsyncContextManager[None]]] = []
        self.on_written: list[Callable[[Written], None]] = []
        self.on_saved: list[Callable[[Path, bytes], None]] = []
        self.on_typed: list[Callable[[Path], None]] = []
        self._backups = backups
        self._locks = Locks()
        self._own_saves: dict[Path, list[int]] = {}
        """Hashes of the saves that were asked for and are yet to be reported, oldest first."""

    async def current(self, path: Path) -> bytes | None:
        """The file as the user sees it: with unsaved text, if an editor has any."""
        path = path.resolve()
        if found := await self._writer(path, exact=False):
            return View(path, found[1], read_disk(path)).content
        return read_disk(path)

    def buffered(self, path: Path) -> bytes | None:
        """The last used buffer as it would be saved, without asking its editor."""
        path = path.resolve()
        for buffer in self.buffers.of(path):
            with suppress(PrimeError):  # A file too large to read counts as not open.
                return buffer.content(read_disk(path))
        return None

    async def rewrite(
        self, path: Path, change: Rewrite, author: Author | None, *, despite_mode: bool = False
    ) -> Written:
        """Return once the disk has the result. None stands for no file.

        `change` raises to refuse. It is called again if the user types at the same moment.
        With `despite_mode`, a read-only file is replaced on disk, since no editor would save it.
        """
        path = path.resolve()
        async with self._lock(path):
            if despite_mode and not os.access(path, os.W_OK):
                async with self._writing(path):
                    written = self._on_disk(path, change, author, despite_mode=True)
                await self._reconcile_all(self.buffers.of(path))
                return written
            await self.asked.ask(path)
            if done := await self._through_saved_buffer(path, change, author):
                return done
            found = await self._writer(path, exact=True)
            async with self._writing(path):
                edited = await self._through_editor(*found, change, author) if found else None
                written = edited or self._on_disk(path, change, author)
            writer = found[0] if found and edited else None
            with anyio.CancelScope(shield=True):
                await self._reconcile_all([b for b in self.buffers.of(path) if b is not writer])
        return written

    async def disk_changed(self, path: Path) -> str | None:
        """Bring editors up to date with the disk. Gives a sentence if one could not be."""
        path = path.resolve()
        if not self.buffers.of(path):
            return None
        async with self._lock(path):
            with anyio.CancelScope(shield=True):
                problem = await self._reconcile_all(self.buffers.of(path))
        return problem

    async def saved(self, path: Path, text: str) -> None:
        """An editor reports a save, which may be one that `rewrite` asked for."""
        async with self._lock(path):
            expected, reported = self._own_saves.pop(path, []), hash(plain(text))
            if reported in expected:
                self._own_saves[path] = expected[expected.index(reported) + 1 :]
            else:
                with suppress(PrimeError):  # A file too large to read has no history either.
                    disk = read_disk(path) or b""
                    self._report_save(path, saved_form(text, disk) if is_utf8(disk) else disk)

    def typed(self, path: Path) -> None:
        for listener in self.on_typed:
            listener(path)

    def _lock(self, path: Path) -> anyio.Lock:
        return self._locks[path]

    @asynccontextmanager
    async def _writing(self, path: Path) -> AsyncIterator[None]:
        # Stopping halfway would leave an edit that is neither saved nor recorded.
        with anyio.CancelScope(shield=True):
            async with AsyncExitStack() as stack:
                for context in self.around_write:
                    await stack.enter_async_context(context(path))
                yield

    async def _writer(self, path: Path, *, exact: bool) -> tuple[Buffer, BufferState] | None:
        """The buffer with unsaved text, or else the one last used."""
        fetched = [(buffer, await buffer.fetch(exact=exact)) for buffer in self.buffers.of(path)]
        still_open = [(buffer, state) for buffer, state in fetched if state]
        return max(still_open, key=lambda found: found[1].dirty, default=None)

    def _on_disk(
        self, path: Path, change: Rewrite, author: Author | None, despite_mode: bool = False
    ) -> Written:
        before = read_disk(path)
        after = change(before)
        if after != before:
            if after is not None and not despite_mode:
                check_writable(path)
            write_disk(path, after)
        return self._report(Written(path, before, after, author))

    async def _through_saved_buffer(
        self, path: Path, change: Rewrite, author: Author | None
    ) -> Written | None:
        """The usual case, in one request: one editor has the file, with no unsaved text.

        None if that turns out not to be so. Nothing has changed then.
        """
        buffers = self.buffers.of(path)
        if len(buffers) != 1:
            return None
        async with self._writing(path):
            buffer, disk = buffers[0], read_disk(path)
            if (state := buffer.state_if_saved(plain_of(disk))) is None:
                return None
            view = View(path, state, disk)
            try:
                after = change(disk)
                text = view.text_for(after, plugin=buffer.editor.plugin)
            except PrimeError:  # What the change looks for may have just been typed.
                return None
            if text is None or plain(text) == state.base:
                return None
            return await self._edit(buffer, view, text, Written(path, disk, after, author))

    async def _through_editor(
        self, buffer: Buffer, state: BufferState, change: Rewrite, author: Author | None
    ) -> Written | None:
        """None if the change is better made on the disk, for the editor to reload."""
        path = buffer.path
        view = View(path, state, read_disk(path))
        if view.diverged:
            view.check_mergeable()
            change(view.content)  # A change that refuses must leave the buffer as it is.
            state = await self._rebase(buffer, state)
        for _ in range(_ATTEMPTS):
            view = View(path, state, read_disk(path))
            view.check_mergeable()
            before = view.content
            after = change(before)
            text = view.text_for(after, plugin=buffer.editor.plugin)
            if text is None or after is None:
                return None
            try:
                done = await self._edit(buffer, view, text, Written(path, before, after, author))
            except NotSaved:
                if view.diverged and view.disk is not None:  # It has taken in the disk even so.
                    buffer.set_base(plain_of(view.disk), after_merge=True)
                raise
            if done:
                return done
            state = await self._fetch_again(buffer, state)
        raise PrimeError(f"The user is typing in {path}, so it was not changed; try again shortly.")

    async def _edit(
        self, buffer: Buffer, view: View, text: str, written: Written
    ) -> Written | None:
        """Give the buffer this text and save it. None if the user typed first."""
        check_writable(buffer.path)
        with suppress(OSError):  # The failure to save says more.
            make_user_folder(buffer.path.parent)
        by_editor = buffer.editor.plugin and view.state.saves_exactly
        try:
            answer = await self._apply(buffer, view.state, text, save=by_editor)
        except Disconnected:
            return self._save_ourselves(written, view.disk)
        if answer is None:
            return None
        if by_editor or answer.saved:
            return await self._save(buffer, written, view.disk, answer.saved)
        try:
            self._save_ourselves(written, view.disk)
        except PrimeError as error:
            self._report(written)
            raise NotSaved(f"{error} The change is in the editor's buffer.") from error
        if read_disk(buffer.path) == written.after:
            buffer.set_base(plain_of(written.after))
            with suppress(PrimeError):  # Its next save then asks before it overwrites.
                if buffer.editor.plugin:
                    await buffer.editor.call(ASK_REBASE, DocumentParams(uri=buffer.uri))
        return written

    async def _rebase(self, buffer: Buffer, state: BufferState) -> BufferState:
        """Prepare to merge the disk into unsaved text."""
        keep_backup(self._backups, buffer.path, encode(state.text))
        if not buffer.editor.plugin:
            return state
        await buffer.editor.call(ASK_REBASE, DocumentParams(uri=buffer.uri))
        return await self._fetch_again(buffer, state)

    async def _fetch_again(self, buffer: Buffer, earlier: BufferState) -> BufferState:
        state = await buffer.fetch()
        if state is None:
            raise PrimeError(f"{buffer.path} was closed during the change; read it and try again.")
        # A plugin may re-base by way of a reload, which would pass for a new base.
        return state.model_copy(update={"base": earlier.base}) if earlier.dirty else state

    async def _apply(
        self, buffer: Buffer, state: BufferState, text: str, *, save: bool
    ) -> Applied | None:
        """Give the buffer this text. None if the user typed first."""
        if plain(text) == plain(state.text):
            return Applied(outcome="applied")
        answer = await buffer.apply(state, text, save=save)
        if answer.outcome in ("applied", "outdated"):
            return answer if answer.outcome == "applied" else None
        newer = await self._fetch_again(buffer, state)
        if answer.outcome == "refused" and newer.version != answer.version:
            return None
        if answer.outcome == "unknown" and _has_change(newer.text, state.text, text):
            return answer
        raise PrimeError(
            f"The editor did not take the change to {buffer.path} ({answer.reason}); "
            "read the file before trying again."
        )

    async def _save(
        self, buffer: Buffer, written: Written, old_disk: bytes | None, answer: Acted | None
    ) -> Written:
        """`answer` is the plugin's, if it was asked to save along with the edit."""
        path, intended = buffer.path, plain_of(written.after)
        try:
            answer = answer or await buffer.editor.call(ASK_SAVE, DocumentParams(uri=buffer.uri))
        except Disconnected:
            return self._save_ourselves(written, old_disk)
        except PrimeError as error:
            answer = Acted(ok=False, reason=str(error))
        disk = read_disk(path)
        saved = plain_of(disk)
        if disk is None or (not answer.ok and saved != intended):
            self._report(written)  # It is in the buffer, so it must be open to review.
            raise NotSaved(
                f"The change is in the editor's buffer, but {path} could not be saved "
                f"({answer.reason or 'no reason given'}); ask the user to save it."
            )
        self._own_saves.setdefault(path, []).append(hash(saved))
        if not answer.ok:
            buffer.set_base(saved)
        if saved == intended:
            return self._report(Written(path, written.before, disk, written.author))
        # Whatever else was saved is the user's typing, or their formatter's work.
        self._report(written)
        self._report_save(path, disk)
        return written

    def _save_ourselves(self, written: Written, old_disk: bytes | None) -> Written:
        """For an editor that cannot be asked to save, or that has gone in mid-change."""
        path, disk = written.path, read_disk(written.path)
        if disk is not None and disk != old_disk:
            if disk == written.after:
                self._own_saves.setdefault(path, []).append(hash(plain_of(disk)))
            # The editor may have saved by itself, or the user may have, with newer typing.
            if _has_change(plain_of(disk), plain_of(written.before), plain_of(written.after)):
                return self._report(written)
            keep_backup(self._backups, path, disk)
        write_disk(path, written.after)
        return self._report(written)

    async def _reconcile_all(self, buffers: list[Buffer]) -> str | None:
        problem = None
        for buffer in buffers:
            try:
                await self._reconcile(buffer)
            except PrimeError as error:
                problem = str(error)
                buffer.editor.link.notify(WARN, WarnParams(text=problem))
        return problem

    async def _reconcile(self, buffer: Buffer) -> None:
        """Reload a clean buffer, or merge the disk into unsaved text, which stays unsaved."""
        path = buffer.path
        state = await buffer.fetch()
        if state and not state.dirty and buffer.editor.plugin:
            if (await buffer.editor.call(ASK_RELOAD, DocumentParams(uri=buffer.uri))).ok:
                return None
            state = await buffer.fetch()  # The user may just have begun to type.
        if state is None or not state.dirty:
            return None
        view = View(path, state, read_disk(path))
        if not view.diverged:
            return None
        if view.disk is None:
            raise PrimeError(f"{path} was deleted, and its unsaved text remains in the editor.")
        view.check_mergeable()
        state = await self._rebase(buffer, state)
        for _ in range(_ATTEMPTS):
            text = View(path, state, view.disk).merged_text()
            if await self._apply(buffer, state, text, save=False):
                return buffer.set_base(plain_of(view.disk), after_merge=True)
            state = await self._fetch_again(buffer, state)
            if read_disk(path) != view.disk:  # If the user has saved, the base is another too.
                return await self._reconcile(buffer)
        raise PrimeError(f"The user is typing in {path}, so its buffer lacks the change.")

    def _report(self, written: Written) -> Written:
        for listener in self.on_written:
            listener(written)
        return written

    def _report_save(self, path: Path, data: bytes) -> None:
        for listener in self.on_saved:
            listener(path, data)


def _has_change(text: str, before: str, after: str) -> bool:
    return merge(plain(before), plain(text), plain(after)) == plain(text)
