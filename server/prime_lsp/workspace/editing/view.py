"""What a file holds when both a buffer and the disk have a say."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.buffers import BufferState
from prime_lsp.text.decoding import BOM, decode, encode, is_utf8
from prime_lsp.text.lines import endings
from prime_lsp.text.merge import merge
from prime_lsp.text.notebooks import merge_notebooks
from prime_lsp.text.style import plain, restyle


def plain_of(data: bytes | None) -> str:
    return plain((data or b"").decode("utf-8", "replace"))


def saved_form(text: str, disk: bytes | None) -> bytes:
    """A buffer's text as bytes. Editors hide a BOM, and some hide CRLF, so the disk decides."""
    stored = decode(disk) if disk else None
    if stored is None or not endings(stored):
        bom = BOM if stored and stored.startswith(BOM) else ""
        return encode(bom + text.removeprefix(BOM))
    return encode(restyle(plain(text), stored))


def _utf8(data: bytes | None) -> str | None:
    return data.decode() if data is not None and is_utf8(data) else None


@dataclass(frozen=True)
class View:
    path: Path
    state: BufferState
    disk: bytes | None

    @cached_property
    def _disk_moved(self) -> bool:
        return plain_of(self.disk) != self.state.base

    @property
    def diverged(self) -> bool:
        """Both the buffer and the disk have left the base."""
        return self.state.dirty and self._disk_moved

    @property
    def _is_foreign(self) -> bool:
        """The file is in some other encoding than UTF-8, or will be once the editor saves it."""
        disk = self.disk or b""
        is_ascii = disk.isascii() and self.state.text.isascii()
        return not is_utf8(disk) or not (self.state.uses_utf8 or is_ascii)

    @cached_property
    def _merged(self) -> str | None:
        if self._is_foreign:
            return None
        if self.disk is None:
            return self.state.text
        if not self._disk_moved:
            return self.state.text
        combine = merge_notebooks if self.state.is_notebook else merge
        return combine(self.state.base, plain(self.state.text), plain_of(self.disk))

    @cached_property
    def content(self) -> bytes | None:
        """The disk with the unsaved text. Where they cannot be merged, the unsaved text alone."""
        if not self.state.dirty:
            return self.disk
        text = self.state.text if self._merged is None else self._merged
        return saved_form(text, self.disk)

    def check_mergeable(self) -> None:
        if not self.state.dirty or self._merged is not None:
            return
        if is_utf8(self.disk or b"") and self._is_foreign:
            raise self._other_encoding()
        if self._is_foreign:
            raise PrimeError(
                f"{self.path} is not UTF-8 and may have unsaved text in an editor, which was left "
                "alone; the user must save and close it first."
            )
        raise PrimeError(
            f"{self.path} has changed on disk in the same lines as the unsaved text in the editor, "
            "which was left alone; saving it there keeps that text, and reloading takes the disk's."
        )

    def merged_text(self) -> str:
        """`content`, for a buffer with unsaved text."""
        self.check_mergeable()
        return (self.content or b"").decode().removeprefix(BOM)

    def text_for(self, after: bytes | None, *, plugin: bool) -> str | None:
        """What the buffer must hold for the file to become `after`. None: write the disk."""
        text = _utf8(after)
        if text and not (text.isascii() or self.state.uses_utf8 or self._is_foreign):
            raise self._other_encoding()
        if self.state.dirty:
            if text is None:
                raise PrimeError(
                    f"{self.path} has unsaved text in an editor; the user must save or close it."
                )
        elif (
            text is None
            or after == self.disk
            or ((plugin or self.state.is_notebook) and not self._saves_exactly(text))
        ):
            return None
        return text.removeprefix(BOM)

    def _other_encoding(self) -> PrimeError:
        return PrimeError(
            f"An editor has {self.path} open as {self.state.encoding}, not UTF-8, so it was left "
            "alone; the user must save and close it first."
        )

    def _saves_exactly(self, text: str) -> bool:
        """An edit cannot change a buffer's encoding, and editors make mixed endings uniform."""
        stored = _utf8(self.disk or b"")
        return (
            stored is not None
            and self.state.saves_exactly
            and not self._is_foreign
            and not self._disk_moved
            and stored.startswith(BOM) == text.startswith(BOM)
            and len({*(endings(stored) or "\n"), *endings(text)}) == 1
        )
