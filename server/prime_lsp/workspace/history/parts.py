"""The pieces of a delta that are kept or undone one by one."""

import stat
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from prime_lsp.protocol.stored.changes import Delta, Mark, Version
from prime_lsp.text.decoding import decode
from prime_lsp.workspace.history.hunks import Patch
from prime_lsp.workspace.history.store import Store

_LARGEST_TEXT_BYTES = 2_000_000
_LARGEST_CACHED_BYTES = 100_000
UNDONE: Collection[Mark] = ("undone", "rewound")


@dataclass(frozen=True)
class Parts:
    """A text's hunks, or else the file as a whole; and its mode, if that changed."""

    patch: Patch | None
    hunks: list[str]
    whole: str | None
    mode: str | None
    note: str | None
    obstacle: str | None = None
    """Why it cannot be undone."""
    lacks_old_bytes: bool = False

    @property
    def ids(self) -> list[str]:
        return [*self.hunks, *filter(None, (self.whole, self.mode))]

    def undone_hunks(self, marks: Mapping[str, Mark]) -> set[int]:
        return {index for index, part in enumerate(self.hunks) if marks[part] in UNDONE}


def parts_of(delta: Delta, store: Store) -> Parts:
    before, after = delta.before, delta.after
    versions = [version for version in (before, after) if version]
    whole = f"{delta.id}.file"
    is_unread = any(version.mtime_ns is not None for version in versions)
    if is_unread and delta.old_uri:
        return Parts(None, [], whole, None, None)
    if obstacle := _obstacle(versions, store):
        return Parts(None, [], whole, None, f"cannot be undone: {obstacle}", obstacle)
    if any(version.is_link for version in versions):
        return Parts(None, [], whole, None, "symbolic link")
    if delta.old_uri:
        return Parts(None, [], whole, None, None)
    mode = mode_note = None
    if before and after and before.mode != after.mode:
        mode = f"{delta.id}.mode"
        mode_note = f"mode {stat.S_IMODE(before.mode):o} → {stat.S_IMODE(after.mode):o}"
        if before.digest == after.digest:
            return Parts(None, [], None, mode, mode_note)
    if is_unread or delta.ignored:
        kind = "ignored by git" if delta.ignored else "too large to show"
        note = ", ".join(filter(None, (kind, mode_note)))
        return Parts(None, [], whole, mode, note, None, _lacks_old_bytes(delta, store))
    size = max(version.size for version in versions)
    diff = _cached_patch if size <= _LARGEST_CACHED_BYTES else _patch
    digests = (before.digest if before else None, after.digest if after else None)
    patch = diff(store, *digests) if size <= _LARGEST_TEXT_BYTES else None
    if patch and patch.spans:
        hunks = [f"{delta.id}.{span.old_start}" for span in patch.spans]
        return Parts(patch, hunks, None, mode, mode_note)
    kind = "empty" if patch else "binary" if size <= _LARGEST_TEXT_BYTES else "too large to show"
    return Parts(None, [], whole, mode, ", ".join(filter(None, (kind, mode_note))))


def _lacks_old_bytes(delta: Delta, store: Store) -> bool:
    """Whether it replaced a large file that was not saved, so that it cannot be undone alone."""
    old, new = delta.before, delta.after
    if old is None or old.mtime_ns is None or (new and new.digest == old.digest):
        return False
    return not store.has(old.digest)


def _obstacle(versions: list[Version], store: Store) -> str | None:
    if any(version.digest is None for version in versions):
        return "it was too large to keep, or had not been read yet"
    if not all(version.mtime_ns or store.has(version.digest) for version in versions):
        return "its content is no longer in the store"
    return None


def _patch(store: Store, before: str | None, after: str | None) -> Patch | None:
    texts = []
    for digest in (before, after):
        data = store.get(digest) if digest else b""
        if data is None or (text := decode(data)) is None:
            return None
        texts.append(text)
    return Patch(*texts)


# Every pause in typing lists the changes again.
_cached_patch = lru_cache(maxsize=128)(_patch)
