"""Taking nets out of files, and putting them back. Other people's edits always stay."""

import hashlib
import stat
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.changes import Version, file_of
from prime_lsp.supervision.file_status import has_writer, lstat
from prime_lsp.text.decoding import BOM, mixes_encodings
from prime_lsp.text.notebooks import is_notebook
from prime_lsp.workspace.editing.files import NotSaved
from prime_lsp.workspace.history.forms import data_of, lines_of
from prime_lsp.workspace.history.hunks import Seen, taken_back
from prime_lsp.workspace.history.ledger import Chain
from prime_lsp.workspace.history.nets import Net, pending_in
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.pacing import paced
from prime_lsp.workspace.review import wording
from prime_lsp.workspace.review.plans import Flip
from prime_lsp.workspace.review.restorer import (
    CHANGED,
    NOT_KEPT,
    Refusal,
    Restorer,
    check_route,
    holds,
    in_the_way,
    is_read_only,
    reason_for,
)

Intend = Callable[[Flip, Path, Version | None], None]
"""Is told what a path will hold once the flip, as it is now filled in, has been made."""


class _NothingToWrite(Exception):
    """Writing would save the user's unsaved text for nothing."""


def is_lost(flip: Flip, store: Store) -> bool:
    """Whether the store lacks what it takes to make a flip that has no hunks."""
    net = flip.net
    if net is None or not net.whole or net.is_empty:
        return False
    source, target = (net.before, net.after) if flip.is_forward else (net.after, net.before)
    if source and source.digest is None:
        return True
    return not (store.holds(target) or (source and target and source.digest == target.digest))


class Flipper:
    """Makes the flips of one plan."""

    def __init__(
        self, restorer: Restorer, store: Store, flips: Sequence[Flip], intend: Intend
    ) -> None:
        self._restorer = restorer
        self._store = store
        self._flips = flips
        self._intend = intend
        self._lost = [f for f in flips if is_lost(f, store) and not f.is_forward and f.net]
        self._passing: set[Path] = set()
        """The folders that came with what is being taken away."""
        self._modes: dict[str, int] = {}
        self._reached: dict[Chain, str] = {}
        """The time of each file's newest step in this plan, unless some of it has been refused."""
        for flip in flips:
            for step in flip.steps:
                delta = step.delta
                self._reached[flip.chain] = max(self._reached.get(flip.chain, ""), delta.timestamp)
                if flip.is_forward:
                    self._passing.update(delta.paths[-1].parents[: delta.gone_folders])
                elif delta.new_folders:
                    self._passing.update(delta.path.parents[: delta.new_folders])
        for cell in dict.fromkeys(step.cell for flip in flips for step in reversed(flip.steps)):
            self._modes |= cell.change.folders

    async def prepare(self) -> None:
        async for flip in paced(self._flips):
            is_small = flip.step.delta.after and not flip.step.delta.after.mtime_ns
            if is_small and not flip.is_forward and any(s.delta.new_link for s in flip.steps):
                await self._restorer.separate_link(flip.path)

    async def make(self, flip: Flip) -> None:
        paths = [flip.path, *(path for step in flip.steps[-1:] for path in step.delta.paths)]
        missing = [up for path in paths for up in path.parents if self._modes and not up.exists()]
        try:
            await self._make(flip)
            for folder in filter(Path.exists, missing):
                if mode := self._modes.get(folder.as_uri()):
                    folder.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
        except NotSaved:
            flip.has_effect = flip.is_unsaved = True
        except (PrimeError, OSError) as error:
            flip.done, flip.places, flip.has_effect = set(), [], False
            flip.refused = [("", reason_for(error))]
            return
        finally:
            if flip.refused:
                self._reached.pop(flip.chain, None)
        if self._passing:
            for path in {*paths, *(path for step in flip.steps for path in step.delta.paths)}:
                self._remove_folders(path)

    async def _make(self, flip: Flip) -> None:
        path, net = flip.path, flip.net
        if net and net.is_empty:
            return flip.finish()
        versions = (net.before, net.after) if net else ()
        check_route(path, link_expected=not net or any(v and v.is_link for v in versions))
        if not flip.is_named and has_writer(str(path)):
            raise Refusal("a running program has it open for writing; stop that, or name the file")
        if net is None:
            return await self._rename(flip)
        net = net.inverse() if flip.is_forward else net
        source, target = net.after, net.before
        if net.hunks and net.hunks.placed:
            await self._edit(flip, net, path)
        else:
            await self._replace(flip, net, path)
        if net.changes_mode and source and target and flip.hunk is None and lstat(path):
            await self._restorer.change_mode(path, source, target)
            flip.done |= net.recorded(net.modes)
            flip.has_effect = True
        return None

    async def _rename(self, flip: Flip) -> None:
        delta = flip.step.delta
        assert delta.old_uri
        old, restorer = file_of(delta.old_uri), self._restorer
        source, target = (old, delta.path) if flip.is_forward else (delta.path, old)
        check_route(old, link_expected=False)
        check_route(delta.path, link_expected=False)
        since = max(delta.timestamp, self._reached.get(flip.chain, ""))
        later = (step for step in flip.chain.steps if step.delta.timestamp > since)
        if not flip.is_forward and pending_in(later, self._store):
            raise Refusal(
                "it keeps its new name while a later change to it is pending; keep or undo that"
            )
        flip.finish()
        self._intend(flip, source, None)
        is_large = delta.before and delta.before.mtime_ns
        await (restorer.rename if is_large else restorer.move)(source, target)
        flip.has_effect = True

    async def _replace(self, flip: Flip, net: Net, path: Path) -> None:
        source, target = net.after, net.before
        is_same = source and target and source.digest == target.digest
        is_mode_only = not net.whole or (is_same and net.changes_mode)
        if is_lost(flip, self._store) and not holds(path, target):
            raise Refusal(NOT_KEPT)
        if not flip.is_named and target is None and (other := self._may_be_copied_by(flip)):
            raise Refusal(
                f"it may be the only copy of {other.path.name}, which cannot be restored; "
                "name the file to remove it even so"
            )
        flip.finish()
        if is_mode_only:
            self._intend(flip, path, source and target)
        elif holds(path, target) and not (flip.is_forward or net.changes_mode):
            flip.note_absent(flip.done)
            flip.done = set()
        else:
            self._intend(flip, path, target)
            await self._restorer.replace_any(path, source, target, is_named=flip.is_named)
            flip.has_effect = True

    def _may_be_copied_by(self, flip: Flip) -> Flip | None:
        """A file that was destroyed, when this one had been made or in the cell that made it."""
        made_at = flip.steps[0].cell.change.timestamp
        lost = (f for f in self._lost if f.net and f.net.before and f is not flip)
        return next((f for f in lost if f.step.cell.change.timestamp >= made_at), None)

    async def _edit(self, flip: Flip, net: Net, path: Path) -> None:
        def change(data: bytes | None) -> bytes | None:
            edited = self._edited(flip, net, path, data)
            if edited == data:
                raise _NothingToWrite
            result = Version(mode=0, size=len(edited or b""), digest=_digest(edited))
            self._intend(flip, path, None if edited is None else result)
            return edited

        with suppress(_NothingToWrite):
            files = self._restorer.files
            written = await files.rewrite(path, change, None, despite_mode=is_read_only(net.after))
            flip.has_effect = True
            if net.before and written.before is None:
                await self._restorer.set_mode(path, net.before.mode)

    def _edited(self, flip: Flip, net: Net, path: Path, data: bytes | None) -> bytes | None:
        """The file without the net's hunks. It fills in the flip."""
        assert net.hunks
        present, name = lines_of(path.name, data), path.name
        if data is None and net.after and net.before:
            raise Refusal("it has been deleted since; put it back, or keep the change to drop it")
        if present is None:
            raise Refusal(CHANGED)
        located = net.hunks.locate(present)
        is_back = lstat(path) and all(seen.state == "absent" for seen in located)
        if data is not None and net.after is None and not is_back:
            raise Refusal(in_the_way(path))
        chosen, left = _choose(flip, located, present)
        lines = taken_back(present, chosen)
        done = chosen + [s for s in located if flip.is_forward and s not in left]
        flip.finish(_parts(left) if left else None, _parts(done))
        flip.done -= net.recorded(net.modes)
        if not chosen:
            return data
        if net.before is None and not left and lines in ([], [BOM]):
            edited = None
        else:
            edited = self._data(net, name, lines, data)
        flip.took_edits = any(seen.state == "edited" for seen in chosen)
        is_left_over = net.before is None and edited is not None
        if data is not None and (is_left_over or not net.hunks.are_as_left(chosen, present)):
            digests = self._store.put(data), self._store.put(edited or b"")
            if digests[0] is None or digests[1] is None:
                raise Refusal("there is no room to keep a copy of it; free some space")
            flip.texts = None if flip.is_forward else (digests[0], digests[1])
        return edited

    def _data(self, net: Net, name: str, lines: list[str], data: bytes | None) -> bytes:
        versions = (v for step in net.steps for v in (step.delta.before, step.delta.after) if v)
        digests = dict.fromkeys(v.digest for v in (net.before, *versions) if v)
        donors = filter(None, map(self._store.get, digests))
        if not is_notebook(name):
            edited = data_of(name, lines, data)
            if data and mixes_encodings(edited, chain([data], donors)):
                raise Refusal("that would leave two encodings in it")
            return edited
        is_untouched = (data is None) if net.after is None else _digest(data) == net.after.digest
        first = self._store.get(net.before.digest) if net.before and net.is_unbroken else None
        if first and is_untouched and lines_of(name, first) == lines:
            return first  # with the outputs that it then had
        return data_of(name, lines, data, donors)

    def _remove_folders(self, path: Path) -> None:
        for folder in path.parents:
            if folder not in self._passing:
                return
            with suppress(OSError):
                folder.rmdir()


def _choose(flip: Flip, located: list[Seen], present: list[str]) -> tuple[list[Seen], list[Seen]]:
    """The hunks to take back, and those that stay."""
    chosen, left = [], []
    flip.refused, flip.absent = [], set()
    for seen in located:
        is_named = any(piece.id == flip.hunk for piece in seen.pieces)
        is_doubted = flip.is_bulk and not flip.is_forward and seen.pieces[-1].is_doubted
        if flip.hunk and not is_named:
            left.append(seen)
        elif seen.state == "absent":
            flip.note_absent(_parts([seen]))
        elif is_doubted or (seen.state == "edited" and not (is_named and flip.may_take_edits)):
            place = "" if is_doubted else wording.place(present, seen)
            reason = wording.doubted(flip.steps) if is_doubted else wording.edited(flip, place)
            flip.refused.append((place, reason))
            left.append(seen)
        else:
            chosen.append(seen)
            flip.may_take_edits &= seen.state == "edited"
    flip.places = [wording.place(present, seen) for seen in chosen] if left else []
    return chosen, left


def _parts(sightings: Collection[Seen]) -> list[str]:
    return [part for seen in sightings for piece in seen.pieces for part in piece.parts]


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()
