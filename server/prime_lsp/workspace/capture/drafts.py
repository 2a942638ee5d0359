"""The change of a cell that is still running, or of the processes that it has left running."""

import time
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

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
        self._news: dict[str, Delta | None] = {}
        """By id, those that have come, been altered or gone since `take_news`."""
        self._latest: dict[str, Delta] = {}
        """By URI, the deltas that may still be altered."""
        self._unproven: set[str] = set()
        """The deltas that only a watcher vouches for."""
        self._sightings: OrderedDict[str, list[_Sighting]] = OrderedDict()
        """By URI, the recent steps of its latest delta that may yet turn out to be saves."""

    def has(self, uri: str) -> bool:
        return uri in self._latest

    def add(self, delta: Delta, is_proven: bool, was_watched: bool = False) -> None:
        if not self._deltas:
            self._change.timestamp = delta.timestamp
        if delta.old_uri:  # What comes after a move is not joined to what came before it.
            self.seal()
            self._put(delta)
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
                self._drop(last)
                return
            if (last.doubt, last.rivals, last.merged_from) == (
                delta.doubt,
                delta.rivals,
                delta.merged_from,
            ):
                self._drop(last)
                delta.new_link |= last.new_link
                delta.before, delta.new_folders, sightings = last.before, last.new_folders, earlier
        self._put(delta)
        self._latest[delta.uri] = delta
        if sightings := [*sightings, sighting] if was_watched else sightings:
            self._sightings[delta.uri] = sightings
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
        saved = replace(saved, mode=(step.before or step.after or saved).mode)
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

    def take_news(self) -> tuple[Changed, list[str]]:
        """The change with only the deltas that are new or altered, and the ids of those gone."""
        news, self._news = self._news, {}
        deltas = tuple(filter(None, news.values()))
        dropped = [delta_id for delta_id, delta in news.items() if delta is None]
        return replace(self._change, deltas=deltas), dropped

    def finish(self) -> "Draft":
        if len(self._latest) > 1:
            self._join_renames()
        return self

    def _put(self, delta: Delta) -> None:
        self._deltas[delta.id] = self._news[delta.id] = delta

    def _drop(self, delta: Delta) -> None:
        del self._deltas[delta.id]
        self._news[delta.id] = None

    def _reduce(self, delta: Delta, *steps: tuple[Version | None, Version | None]) -> None:
        """Leave only these steps of it."""
        self._drop(delta)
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
                self._put(rest)
                if delta.id in self._unproven:
                    self._unproven.add(rest.id)

    def _take_sightings(self, uri: str) -> list[_Sighting]:
        since = time.monotonic() - _SAVE_REPORT_SECONDS
        while self._sightings and next(iter(self._sightings.values()))[-1].at <= since:
            self._sightings.popitem(last=False)
        return [seen for seen in self._sightings.pop(uri, ()) if seen.at > since]

    def _alter(self, delta: Delta, **fields: Any) -> None:
        """A delta that has been handed out never changes, since the records share it."""
        self._put(replace(delta, **fields))
        if self._latest.get(delta.uri) is delta:
            self._latest[delta.uri] = self._deltas[delta.id]

    def _join_renames(self) -> None:
        latest = self._latest.values()
        gone = {delta.before.digest for delta in latest if delta.before and not delta.after}
        moved = gone and gone & {d.after.digest for d in latest if d.after and not d.before}
        if not moved:
            return
        steps = Counter(delta.uri for delta in self._deltas.values())
        # Where a file or a link has taken a folder's place, or the reverse, the order matters.
        parents = {uri.rpartition("/")[0] for uri in steps}
        folders = parents.union(*map(_folders_of, parents))
        single = [
            delta
            for uri, delta in self._latest.items()
            if (version := delta.before or delta.after) and version.digest in moved
            if steps[uri] == 1 and uri not in folders and steps.keys().isdisjoint(_folders_of(uri))
        ]
        single.sort(key=lambda delta: delta.uri)  # Files that are alike are paired in that order.
        deleted: defaultdict[tuple[str | None, int], deque[Delta]] = defaultdict(deque)
        for delta in single:
            if delta.before and delta.before.size and not delta.before.is_link and not delta.after:
                deleted[delta.before.digest, delta.before.mode].append(delta)
        for new in single:
            if new.before is None and new.after and new.after.digest:
                alike = deleted.get((new.after.digest, new.after.mode))
                old = alike.popleft() if alike else None
                if old and (old.doubt, old.rivals) == (new.doubt, new.rivals):
                    self._alter(
                        new, old_uri=old.uri, before=old.before, gone_folders=old.gone_folders
                    )
                    self._drop(old)


def _folders_of(uri: str) -> Iterator[str]:
    while uri := uri.rpartition("/")[0]:
        yield uri
