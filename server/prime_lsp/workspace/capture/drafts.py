"""The change of a cell that is still running, or of the processes that it has left running."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from prime_lsp.protocol.stored.changes import Changed, Delta, Version

_SAVE_REPORT_SECONDS = 1.0
"""How long after writing a file an editor may still be on its way to say so."""


class _Sighting(NamedTuple):
    at: float
    before: Version | None
    after: Version | None

    @property
    def may_begin_a_save(self) -> bool:
        """An editor empties the file, or moves it aside, before it writes."""
        return self.after is None or self.after.size == 0


class Draft:
    """What one cell has done so far. A file's steps are joined unless someone came between."""

    def __init__(self, entry_id: str, root: Path) -> None:
        self.entry_id = entry_id
        self._change = Changed(entry_id=entry_id, root=str(root))
        self._deltas: dict[str, Delta] = {}
        self._latest: dict[str, Delta] = {}
        """By URI, the deltas that may still be altered."""
        self._unproven: set[str] = set()
        """The deltas that only a watcher vouches for."""
        self._sightings: dict[str, list[_Sighting]] = {}
        """By URI, the recent steps of its latest delta that may yet turn out to be saves."""

    def has(self, uri: str) -> bool:
        return uri in self._latest

    def add(self, delta: Delta, is_proven: bool, was_watched: bool = False) -> None:
        if not self._deltas:
            self._change.timestamp = delta.timestamp
        if delta.old_uri:  # What comes after a move is not joined to what came before it.
            self.seal()
            self._deltas[delta.id] = delta
            return
        sighting = _Sighting(time.monotonic(), delta.before, delta.after)
        earlier, sightings = self._take_sightings(delta.uri), []
        last = self._latest.pop(delta.uri, None)
        # The version in between may be the only one of a large file that the store has.
        is_large = last and all(v and v.mtime_ns for v in (last.before, last.after))
        is_mode_only = (
            last and last.before and last.after and last.before.digest == last.after.digest
        )
        if last and last.after == delta.before and (is_mode_only or not is_large):
            if last.before == delta.after and (delta.after is None or delta.after.digest):
                del self._deltas[last.id]
                return
            if (last.doubt, last.rivals, last.merged_from) == (
                delta.doubt,
                delta.rivals,
                delta.merged_from,
            ):
                del self._deltas[last.id]
                delta.new_link |= last.new_link
                delta.before, delta.new_folders, sightings = last.before, last.new_folders, earlier
        self._deltas[delta.id] = self._latest[delta.uri] = delta
        self._sightings[delta.uri] = [*sightings, sighting] if was_watched else sightings
        if not is_proven:
            self._unproven.add(delta.id)

    def close(self, uri: str) -> None:
        """The user has saved the file, so what came before is settled."""
        sightings, last = self._take_sightings(uri), self._latest.pop(uri, None)
        step = sightings[-1] if sightings else None
        if last and step and step.may_begin_a_save and step.after == last.after:
            self._reduce(last, (last.before, step.before))

    def excuse(self, uri: str, saved: Version) -> None:
        """The user saved this, and the watcher was quicker to notice than the editor to tell."""
        last, sightings = self._latest.get(uri), self._take_sightings(uri)
        if last is None or not sightings:
            return
        digests = [seen.after and seen.after.digest for seen in sightings]
        # If it was overwritten before anyone looked, no recent step is sure to be free of it.
        index = digests.index(saved.digest) if saved.digest in digests else 0
        if index and sightings[index - 1].may_begin_a_save:
            index -= 1
        step = sightings[index]
        saved = saved.model_copy(update={"mode": (step.before or step.after or saved).mode})
        del self._latest[uri]
        self._reduce(last, (last.before, step.before), (saved, last.after))

    def doubt_unproven(self, reason: str) -> None:
        for delta in list(self._deltas.values()):
            if delta.id in self._unproven:
                self._alter(delta, doubt=reason)

    def note_folders(self, modes: dict[str, int]) -> None:
        self._change.folders = modes | self._change.folders

    def note_head(self, was_at: str) -> None:
        self._change.head = self._change.head or was_at

    def seal(self) -> None:
        """Leave the present deltas as they are, because a review refers to them."""
        self._latest.clear()

    def so_far(self) -> Changed:
        return self._change.model_copy(update={"deltas": list(self._deltas.values())})

    def finish(self) -> Changed:
        if len(self._latest) > 1:
            self._join_renames()
        return self.so_far()

    def _reduce(self, delta: Delta, *steps: tuple[Version | None, Version | None]) -> None:
        """Leave only these steps of it."""
        del self._deltas[delta.id]
        for before, after in steps:
            if before != after:
                rest = Delta(
                    uri=delta.uri,
                    before=before,
                    after=after,
                    new_folders=0 if before else delta.new_folders,
                    gone_folders=0 if after else delta.gone_folders,
                    doubt=delta.doubt,
                    rivals=delta.rivals,
                )
                self._deltas[rest.id] = rest
                if delta.id in self._unproven:
                    self._unproven.add(rest.id)

    def _take_sightings(self, uri: str) -> list[_Sighting]:
        since = time.monotonic() - _SAVE_REPORT_SECONDS
        return [seen for seen in self._sightings.pop(uri, ()) if seen.at > since]

    def _alter(self, delta: Delta, **fields: object) -> None:
        """A delta that has been handed out never changes: the change log compares by identity."""
        self._deltas[delta.id] = delta.model_copy(update=fields)
        if self._latest.get(delta.uri) is delta:
            self._latest[delta.uri] = self._deltas[delta.id]

    def _join_renames(self) -> None:
        steps = Counter(delta.uri for delta in self._deltas.values())
        # Where a file or a link has taken a folder's place, or the reverse, the order matters.
        folders = {folder for uri in steps for folder in _folders_of(uri)}
        single = [
            delta
            for uri, delta in self._latest.items()
            if steps[uri] == 1 and uri not in folders and steps.keys().isdisjoint(_folders_of(uri))
        ]
        deleted = {
            (delta.before.digest, delta.before.mode): delta
            for delta in single
            if delta.before and delta.before.size and not delta.before.is_link and not delta.after
        }
        for new in single:
            if new.before is None and new.after and new.after.digest:
                old = deleted.pop((new.after.digest, new.after.mode), None)
                if old and (old.doubt, old.rivals) == (new.doubt, new.rivals):
                    self._alter(
                        new, old_uri=old.uri, before=old.before, gone_folders=old.gone_folders
                    )
                    del self._deltas[old.id]


def _folders_of(uri: str) -> Iterator[str]:
    while uri := uri.rpartition("/")[0]:
        yield uri
