"""Arranging rows for clients: by the change that made them, or as a page of pending files."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from itertools import permutations
from pathlib import Path
from urllib.parse import unquote

from prime_lsp.protocol.public.changes import Change, FileChange, Hunk, PendingFile, ReviewState
from prime_lsp.protocol.stored.changes import file_of
from prime_lsp.workspace.history.steps import Cell
from prime_lsp.workspace.review.rows import Row
from prime_lsp.workspace.review.wording import short_name

FOLDED_NAME = "(ignored files)"
"""The name, in the workspace, of the row that stands for several files which git ignores."""
PAGE_ROWS = 200

_NAMED_IN_A_FOLD = 5
_LISTED_IN_A_FOLD = 200


def is_folded(uri: str | None) -> bool:
    return unquote(uri or "").endswith(f"/{FOLDED_NAME}")


def by_change(rows: Iterable[Row]) -> list[Change]:
    files: defaultdict[Cell, dict[str, FileChange]] = defaultdict(dict)
    ignored: defaultdict[Cell, dict[str, None]] = defaultdict(dict)
    for row in rows:
        whole, hunks = row.file, defaultdict(list)
        for hunk, step in zip(whole.hunks, row.authors, strict=True):
            hunks[step.cell].append(hunk)
        if not hunks or whole.note or whole.old_uri:
            hunks.setdefault(row.step.cell, [])
        for cell, its in hunks.items():
            state = (
                _overall([hunk.state for hunk in its]) if len(hunks) > 1 and its else whole.state
            )
            file = whole.model_copy(update={"hunks": its, "state": state})
            earlier = files[cell].get(file.uri)
            files[cell][file.uri] = joined(earlier, file) if earlier else file
        if row.is_ignored and not whole.hunks:
            ignored[row.step.cell][whole.uri] = None
    for cell, uris in ignored.items():
        if len(uris) > 1:
            rest = sorted((files[cell].pop(uri) for uri in uris), key=lambda f: f.kind == "created")
            fold = fold_ignored(rest, len(rest), Path(cell.change.root))
            files[cell][fold.uri] = fold
    changes = [
        Change(
            id=cell.change.id,
            session_id=cell.session_id,
            entry_id=cell.change.entry_id,
            timestamp=cell.change.timestamp,
            files=list(its.values()),
        )
        for cell, its in files.items()
    ]
    return sorted(changes, key=lambda change: change.timestamp)


def fold_ignored(first: Sequence[FileChange], count: int, root: Path) -> FileChange:
    """Those that were there before come first, since only they can have been the user's."""
    files = sorted(first, key=lambda file: (file.kind == "created", file.uri))
    names = (short_name(file_of(file.uri), root) for file in files[:_NAMED_IN_A_FOLD])
    kinds = {file.kind for file in files}
    return FileChange(
        uri=(root / FOLDED_NAME).as_uri(),
        kind=kinds.pop() if len(kinds) == 1 else "modified",
        state=_overall([file.state for file in files]),
        hunks=[],
        note=f"{count:,} files: {', '.join(names)}{', …' * (count > _NAMED_IN_A_FOLD)}",
        undoable=any(file.undoable for file in files),
        ambiguous=all(file.ambiguous for file in files),
        folded=[file.uri for file in files[:_LISTED_IN_A_FOLD]],
    )


def fold_folders(
    uris: Collection[str], top: str, apart: Container[str]
) -> dict[str, Sequence[str]]:
    """Rows for these files: a file with nothing, or a folder with those that it holds.

    The fullest folders right below `top` are folded until the rest fit on a page.
    """
    if len(uris) <= PAGE_ROWS:
        return dict.fromkeys(uris, ())
    first, last = min(uris), max(uris)
    while not (first.startswith(f"{top}/") and last.startswith(f"{top}/")):
        top = top.rpartition("/")[0]
    start = len(top) + 1
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for uri in uris:
        end = -1 if uri in apart else uri.find("/", start)
        groups[uri if end < 0 else uri[:end]].append(uri)
    rows: dict[str, Sequence[str]] = {}
    excess = len(uris) - PAGE_ROWS
    for folder, held in sorted(groups.items(), key=lambda group: -len(group[1])):
        if excess > 0 and len(held) > 1:
            rows[folder] = held
            excess -= len(held) - 1
        else:
            rows |= dict.fromkeys(held, ())
    return rows


def covered(files: Sequence[PendingFile]) -> dict[str, str]:
    """By id, the hunks that another session's pending hunk has written over, with that session."""
    by_uri = defaultdict(list)
    for file in files:
        by_uri[file.uri].append(file)
    return {
        hunk.id: other.session_id
        for same in by_uri.values()
        for file, other in permutations(same, 2)
        for hunk in file.hunks
        if hunk.overlapped and any(_writes_over(later, hunk) for later in other.hunks)
    }


def _writes_over(later: Hunk, hunk: Hunk) -> bool:
    start, end = (
        max(later.line, hunk.line),
        min(h.line + max(h.line_count, 1) for h in (later, hunk)),
    )
    return not later.overlapped and start < end


def joined(first: FileChange, second: FileChange) -> FileChange:
    """Two rows for one name: of different reviews, or of files that took each other's place."""
    return FileChange(
        uri=first.uri,
        kind=second.kind if second.kind != "modified" else first.kind,
        old_uri=second.old_uri or first.old_uri,
        state=_overall([first.state, second.state]),
        hunks=sorted(first.hunks + second.hunks, key=lambda hunk: hunk.line),
        note=first.note or second.note,
        undoable=first.undoable and second.undoable,
        ambiguous=first.ambiguous or second.ambiguous,
    )


def _overall(states: Sequence[ReviewState]) -> ReviewState:
    return "pending" if "pending" in states else "kept" if "kept" in states else "undone"
