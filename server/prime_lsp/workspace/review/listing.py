"""Changes as clients draw them, against the present text of each file."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from prime_lsp.protocol.public.changes import Change, FileChange, Hunk, ReviewState
from prime_lsp.protocol.stored.changes import Mark, file_of
from prime_lsp.text.decoding import BOM, decode, valid_unicode
from prime_lsp.workspace.history.change_log import Tracked
from prime_lsp.workspace.history.hunks import Place
from prime_lsp.workspace.history.parts import UNDONE, Parts, parts_of
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.review.plans import FOLDED_NAME, by_age
from prime_lsp.workspace.review.wording import doubt, short_name

_NAMED_IN_A_FOLD = 5
_LISTED_IN_A_FOLD = 200


def list_changes(
    tracked: Sequence[Tracked], parts: Sequence[Parts], present: Mapping[str, bytes | None]
) -> list[Change]:
    """`tracked` has each change's deltas together, and `present` is by URI."""
    changes = []
    newest = {item.uri: item for item in by_age(tracked) if not item.is_undone}
    pairs = zip(tracked, parts, strict=True)
    for _, group in groupby(pairs, key=lambda pair: (pair[0].session_id, pair[0].change.id)):
        files: dict[str, FileChange] = {}
        ignored: dict[str, None] = {}
        for item, its_parts in group:
            is_covered = newest.get(item.uri, item).delta.timestamp > item.delta.timestamp
            file = _describe(item, its_parts, present.get(item.uri), is_covered)
            files[file.uri] = _joined(files[file.uri], file) if file.uri in files else file
            if item.delta.ignored:
                ignored[file.uri] = None
        change = item.change
        folded = [uri for uri in ignored if not files[uri].hunks]
        if len(folded) > 1:
            row = _folded([files.pop(uri) for uri in folded], Path(change.root))
            files[row.uri] = row
        changes.append(
            Change(
                id=change.id,
                session_id=item.session_id,
                entry_id=change.entry_id,
                timestamp=change.timestamp,
                files=list(files.values()),
            )
        )
    return sorted(changes, key=lambda change: change.timestamp)


def _folded(files: list[FileChange], root: Path) -> FileChange:
    """Those that were there before come first, since only they can have been the user's."""
    files = sorted(files, key=lambda file: (file.kind == "created", file.uri))
    names = (short_name(file_of(file.uri), root) for file in files[:_NAMED_IN_A_FOLD])
    kinds = {file.kind for file in files}
    return FileChange(
        uri=(root / FOLDED_NAME).as_uri(),
        kind=kinds.pop() if len(kinds) == 1 else "modified",
        state=_overall([file.state for file in files]),
        hunks=[],
        note=f"{len(files):,} files: {', '.join(names)}{', …' * (len(files) > _NAMED_IN_A_FOLD)}",
        undoable=any(file.undoable for file in files),
        ambiguous=all(file.ambiguous for file in files),
        folded=[file.uri for file in files[:_LISTED_IN_A_FOLD]],
    )


def _describe(item: Tracked, parts: Parts, present: bytes | None, is_covered: bool) -> FileChange:
    """`is_covered`: a later change to the file stands."""
    delta = item.delta
    marks = item.marks(parts)
    hunks = _hunks(parts, marks, present, is_covered)
    others = [_state(marks[part]) for part in (parts.whole, parts.mode) if part]
    notes = [parts.note, f"may not be this agent's: {doubt(delta)}" if item.is_ambiguous else None]
    is_lost = parts.lacks_old_bytes and not item.is_undone
    notes.append("what it held before was not saved" if is_lost else None)
    return FileChange(
        uri=item.uri,
        kind=delta.kind,
        old_uri=delta.old_uri,
        state=_overall([*others, *(hunk.state for hunk in hunks)]),
        hunks=hunks,
        note="; ".join(filter(None, notes)) or None,
        undoable=parts.obstacle is None and not is_lost,
        ambiguous=item.is_ambiguous,
    )


def original(newest_first: Iterable[Tracked], text: str, store: Store) -> str:
    """`text` without those pending hunks that can be taken out of it."""
    for item in newest_first:
        parts = parts_of(item.delta, store)
        marks = item.marks(parts)
        if parts.patch:
            pending = [i for i, part in enumerate(parts.hunks) if marks[part] == "pending"]
            text = parts.patch.flip(text, parts.undone_hunks(marks), pending, apply=False).text
    return valid_unicode(text.removeprefix(BOM))


def _hunks(
    parts: Parts, marks: Mapping[str, Mark], present: bytes | None, is_covered: bool
) -> list[Hunk]:
    if parts.patch is None:
        return []
    text = decode(present or b"")
    if text is None:
        places = [Place(0, 0, None)] * len(parts.hunks)
    else:
        places = parts.patch.locate(text, parts.undone_hunks(marks))
    hunks = []
    for index, (part, place) in enumerate(zip(parts.hunks, places, strict=True)):
        state = _state(marks[part])
        if place.applied is False and not is_covered:  # the editor has an undo of its own
            state = "undone"
        hunks.append(
            Hunk(
                id=part,
                state=state,
                line=place.start,
                line_count=place.end - place.start,
                removed=_shown(parts.patch.lines(index, applied=False)),
                added=_shown(parts.patch.lines(index, applied=True)),
                overlapped=not place.applied and state != "undone",
            )
        )
    return hunks


def _shown(lines: list[str]) -> list[str]:
    return [valid_unicode(line.rstrip("\r\n").removeprefix(BOM)) for line in lines]


def _state(mark: Mark) -> ReviewState:
    return "undone" if mark in UNDONE else "kept" if mark == "kept" else "pending"


def _overall(states: Sequence[ReviewState]) -> ReviewState:
    return "pending" if "pending" in states else "kept" if "kept" in states else "undone"


def _joined(first: FileChange, second: FileChange) -> FileChange:
    """One cell changed the file twice, and someone else did in between."""
    return FileChange(
        uri=first.uri,
        kind=second.kind if second.kind == "deleted" else first.kind,
        state=_overall([first.state, second.state]),
        hunks=sorted(first.hunks + second.hunks, key=lambda hunk: hunk.line),
        note=first.note or second.note,
        undoable=first.undoable and second.undoable,
        ambiguous=first.ambiguous or second.ambiguous,
    )
