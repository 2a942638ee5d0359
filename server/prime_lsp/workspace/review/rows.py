"""A file's net as clients draw it, against the file's present text."""

import stat
from collections.abc import Collection, Sequence
from typing import NamedTuple

from prime_lsp.protocol.public.changes import FileChange, Hunk, ReviewState
from prime_lsp.protocol.stored.changes import file_of
from prime_lsp.text.decoding import BOM, decode, valid_unicode
from prime_lsp.text.notebooks import CELL_MARK, is_notebook, source_rows
from prime_lsp.workspace.history.forms import data_of, has_lines, lines_of
from prime_lsp.workspace.history.hunks import Seen, taken_back
from prime_lsp.workspace.history.ledger import Chain
from prime_lsp.workspace.history.nets import Net, Sum
from prime_lsp.workspace.history.steps import Step, step_of
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.review import wording
from prime_lsp.workspace.review.restorer import holds

_CONTEXT_LINES = 3


class Row(NamedTuple):
    file: FileChange
    step: Step
    """The newest."""
    authors: Sequence[Step] = ()
    """For each hunk, the newest step that touched it."""
    is_ignored: bool = False


def row_of(
    chain: Chain,
    total: Sum,
    state: ReviewState,
    present: bytes | None,
    sessions: Collection[str],
    store: Store,
    context: bool,
) -> Row | None:
    """None if there is no difference. What was pending and has been taken back is `undone`."""
    net = next((net for net in reversed(total.nets) if not net.is_empty), None)
    old_uri = total.renames[0].delta.old_uri if total.renames else None
    if total.renames and old_uri == total.renames[-1].delta.uri:
        old_uri = None
    steps = [*(net.steps if net else ()), *total.renames]
    if net is None and old_uri is None:
        return None
    uri = total.renames[-1].delta.uri if total.renames and state == "undone" else chain.uri
    file = FileChange(uri=uri, kind="renamed", old_uri=old_uri, state=state, hunks=[])
    if net and not (old_uri and net.after):
        file.kind = "created" if net.before is None else "modified" if net.after else "deleted"
    authors = _add_hunks(file, net, present, context) if net and net.hunks else []
    file.undoable = net is None or not _is_lost(net, store) or state == "undone"
    file.ambiguous = any(step.is_doubted(sessions) for step in steps)
    notes = _notes(net, store) if net else []
    notes += [f"may not be this agent's: {wording.doubt(steps)}"] * file.ambiguous
    notes += ["cannot be undone: there is no copy of what it held"] * (not file.undoable)
    file.note = "; ".join(notes) or None
    if state == "pending" and net and not (old_uri or net.changes_mode):
        is_gone = all(hunk.state == "undone" for hunk in file.hunks)
        if is_gone and (file.hunks or holds(file_of(uri), net.before)):
            file.state = "undone"
    last = max(reversed(steps), key=lambda step: step.delta.timestamp)
    return Row(file, last, authors, last.delta.ignored)


def as_made(row: Row, total: Sum) -> Row:
    """With the lines that the cell wrote, whatever has become of them."""
    made = {p.id: p for net in total.nets if net.hunks for p in net.hunks.pieces}
    for hunk in row.file.hunks:
        hunk.removed, hunk.added = _shown(made[hunk.id].old), _shown(made[hunk.id].new)
    return row


def original(name: str, nets: Sequence[Net], data: bytes | None, store: Store) -> bytes | None:
    """The file without these nets' hunks. None if it has no lines."""
    if (lines := lines_of(name, data)) is None:
        return None
    donors = []
    for net in nets:
        if net.hunks:
            lines = taken_back(lines, (s for s in net.hunks.locate(lines) if s.state != "absent"))
            donors += [store.get(net.before.digest)] if net.before and is_notebook(name) else []
    return data_of(name, lines, data, filter(None, donors))


def _add_hunks(file: FileChange, net: Net, data: bytes | None, context: bool) -> list[Step]:
    assert net.hunks
    present = lines_of(file.uri, data) or []
    is_undone = file.state == "undone"
    located = (net.hunks.inverse() if is_undone else net.hunks).locate(present)
    steps = {step.delta.id: step for step in (*net.steps, *net.derived)}
    rows = source_rows(decode(data or b"") or "") if is_notebook(file.uri) else None
    authors = []
    for seen in located:
        authors.append(steps[step_of(seen.pieces[-1].id)])
        hunk = _hunk(seen, present, is_undone, file.state)
        hunk.session_id = authors[-1].cell.session_id
        if rows is not None:
            hunk.cell, hunk.cell_line = wording.position(present, seen.start)
            hunk.line = sum(rows[hunk.cell : hunk.cell + 1]) + hunk.cell_line
        file.hunks.append(hunk)
    if context:
        _add_context(file.hunks, located, present)
    return authors


def _add_context(hunks: list[Hunk], located: list[Seen], present: list[str]) -> None:
    """It stops at a neighbour, whose lines are no context."""
    tops = [0, *(seen.end for seen in located)]
    bottoms = [*(seen.start for seen in located[1:]), len(present)]
    for hunk, seen, top, bottom in zip(hunks, located, tops, bottoms, strict=False):
        hunk.above = _shown(present[max(top, seen.start - _CONTEXT_LINES) : seen.start])
        hunk.below = _shown(present[seen.end : min(bottom, seen.end + _CONTEXT_LINES)])


def _hunk(seen: Seen, present: list[str], is_undone: bool, state: ReviewState) -> Hunk:
    there = present[seen.start : seen.end]
    old, new = (seen.new, seen.old) if is_undone else (seen.old, seen.new)
    if state == "pending" and seen.state == "absent":
        state = "undone"
    has_bom = present[:1] == [BOM]
    return Hunk(
        id=seen.pieces[-1].id,
        state=state,
        line=max(seen.start - has_bom, 0),
        line_count=len(there) - (BOM in there),
        removed=_shown(old),
        added=_shown(there if state == "pending" else new),
        overlapped=seen.state == "edited" and not is_undone,
    )


def _shown(lines: Sequence[str]) -> list[str]:
    texts = (valid_unicode(line.rstrip("\r\n")) for line in lines if line != BOM)
    return [f"── {text[1:]} cell ──" if text.startswith(CELL_MARK) else text for text in texts]


def _is_lost(net: Net, store: Store) -> bool:
    old, new = net.before, net.after
    if not net.whole or (old and new and old.digest and old.digest == new.digest):
        return False
    return not store.holds(old) or (new is not None and new.digest is None)


def _notes(net: Net, store: Store) -> list[str]:
    old, new, name = net.before, net.after, net.last.delta.uri
    versions = [version for version in (old, new) if version]
    notes = []
    if any(version.is_link for version in versions):
        return ["symbolic link"]
    if net.whole and len({version.digest for version in versions}) == len(versions):
        if net.last.delta.ignored:
            notes.append("ignored by git")
        elif any(v.mtime_ns or not has_lines(name, v.size) for v in versions):
            notes.append("too large to show")
        elif not any(version.size for version in versions):
            notes.append("empty")
        elif all(map(store.holds, versions)):
            is_read = all(lines_of(name, store.get(v.digest)) is not None for v in versions)
            notes.append("only outputs or metadata" if is_read else "binary")
    if old and new and net.changes_mode:
        notes.append(f"mode {stat.S_IMODE(old.mode):o} → {stat.S_IMODE(new.mode):o}")
    return [", ".join(notes)] if notes else []
