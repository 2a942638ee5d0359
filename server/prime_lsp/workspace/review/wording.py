"""What users and models are told about changes."""

import os
import re
import shlex
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from prime_lsp.protocol.public.changes import Hunk, Reviewed
from prime_lsp.protocol.stored.changes import Delta, file_of
from prime_lsp.text.decoding import BOM, valid_unicode
from prime_lsp.text.notebooks import CELL_MARK
from prime_lsp.workspace.history.hunks import Seen
from prime_lsp.workspace.history.steps import Step
from prime_lsp.workspace.pacing import paced
from prime_lsp.workspace.review.plans import Action, Flip, Plan

Item = TypeVar("Item", bound=Hashable)

_MOST_NAMED = 12
_MOST_QUOTED_LINES = 40
_LONGEST_QUOTED_LINE = 300
_NAME = "\0"
"""In a reason, it stands for the file's name."""
_PAST = {"keep": "kept", "undo": "undone", "redo": "redone", "restore": "restored"}


def short_name(path: Path, base: str | Path) -> str:
    """The path as someone in `base` would write it, on one line."""
    name = valid_unicode(os.path.relpath(path, base) if path.is_relative_to(base) else str(path))
    return name if name.isprintable() else repr(name)


def listing(
    items: Iterable[Item], most: int = _MOST_NAMED, name: Callable[[Item], str] = str
) -> str:
    """Only those that are shown are given to `name`."""
    unique = list(dict.fromkeys(items))
    more = f" and {len(unique) - most:,} more" if len(unique) > most else ""
    return ", ".join(map(name, unique[:most])) + more


def doubt(steps: Iterable[Step]) -> str:
    doubts = (step.delta.doubt for step in steps)
    return next(filter(None, doubts), "another agent was at work at the same time")


def doubted(steps: Iterable[Step]) -> str:
    return f"it may not be this agent's work ({doubt(steps)}); undo that file by itself if it is"


def place(present: Sequence[str], seen: Seen) -> str:
    """A line or a range of them, from 1, or a notebook's cell."""
    if present and present[0].startswith(CELL_MARK):
        return f"cell {position(present, seen.start)[0] + 1}"
    first, last = (line - (present[:1] == [BOM]) for line in (seen.start + 1, seen.end))
    return f"{max(first, 1)}-{last}" if last > first else str(max(first, 1))


def position(present: Sequence[str], line: int) -> tuple[int, int]:
    """In a notebook: the cell, and the line of its source, both from 0."""
    starts = [row for row, text in enumerate(present[: line + 1]) if text.startswith(CELL_MARK)]
    return (len(starts) - 1, max(line - starts[-1] - 1, 0)) if starts else (0, 0)


def edited(flip: Flip, where: str) -> str:
    reason = "those lines have been edited since"
    if flip.is_forward:
        began = flip.steps[0].delta.timestamp
        if any(step.is_undone and step.delta.timestamp < began for step in flip.chain.steps):
            reason += ", or an earlier change to them is still undone"
        return reason + "; `/redo FILE:LINE` brings back one hunk" * (flip.mark == "pending")
    command = f" (`/undo {_NAME}:{where.partition('-')[0]}`)" * where[0].isdigit()
    return f"{reason}; undo that hunk by itself{command} to take the later edit out too"


async def cell_summary(deltas: Sequence[Delta], base: Path) -> str:
    def noted(delta: Delta) -> str:
        notes = [] if delta.kind in ("modified", "renamed") else [str(delta.kind)]
        if delta.old_uri:
            notes.append(f"was {short_name(file_of(delta.old_uri), base)}")
        if delta.doubt or delta.rivals:
            notes.append("perhaps not by you")
        if any(version and not version.digest for version in (delta.before, delta.after)):
            notes.append("cannot be undone")
        return f"{delta.uri} ({', '.join(notes)})" if notes else delta.uri

    def name(entry: str) -> str:
        uri, space, notes = entry.partition(" ")
        return short_name(file_of(uri), base) + space + notes

    ordered = sorted(deltas, key=lambda delta: delta.ignored and 1 + (not delta.before))
    entries = [noted(delta) async for delta in paced(ordered)]
    return f"Files changed: {listing(entries, name=name)}"


def losses(flips: Sequence[Flip], base: str) -> str:
    names = _names(flips, base)
    return (
        f"Nothing has been undone yet, because this cannot be restored: {names}. What it held was "
        "too large to keep, or is no longer in the store. Undo again to take back the rest."
    )


def outcome(plan: Plan, action: Action | Literal["restore"], base: str) -> Reviewed:
    past, refused = _PAST[action], []
    for flip in plan.flips:
        name = short_name(flip.path, base) if flip.refused else ""
        for where, reason in flip.refused:
            at = (
                f"{name}:{where}" if where[:1].isdigit() else f"{name}, {where}," if where else name
            )
            verb = past if flip.net else "moved" if flip.is_forward else "moved back"
            refused.append(f"{at} was not {verb}: {reason.replace(_NAME, name)}.")
    for flip in plan.ambiguous:
        refused.append(f"{short_name(flip.path, base)} was not {past}: {doubted(flip.steps)}.")
    if plan.has_expired:
        refused.append(f"No file was {past}: that point is older than `changes.keep_days`.")
    refused = list(dict.fromkeys(refused))
    done = [flip for flip in plan.flips if flip.has_effect]
    names = _names(done, base)
    lines = [f"{past.capitalize()}: {names}."] if names else []
    if unsaved := _names((flip for flip in done if flip.is_unsaved), base):
        refused.append(f"The editor could not save {unsaved}; save it there.")
    if any(flip.took_edits for flip in done):
        lines.append("Later edits to those lines went with it; Redo brings them back.")
    undone = (step.cell.change for flip in done if not flip.is_forward for step in flip.steps)
    heads = [head for _, head in sorted({(c.timestamp, c.head) for c in undone if c.head})][::-1]
    if action != "keep" and (was_at := next(filter(None, reversed(heads)), None)):
        lines.append(
            f"git's HEAD was at {was_at} before, and an undo does not move it. To move it back and "
            f"leave the files as they are, run: {_how_to_move_head(was_at)}"
        )
    lines += refused[:_MOST_NAMED]
    if len(refused) > _MOST_NAMED:
        lines.append(f"{len(refused) - _MOST_NAMED:,} more were not {past}.")
    return Reviewed(reply="\n".join(lines) or f"No files to {action}.", refused=refused)


def _names(flips: Iterable[Flip], base: str) -> str:
    return listing((flip.uri for flip in flips), name=lambda uri: short_name(file_of(uri), base))


def _how_to_move_head(was_at: str) -> str:
    if re.fullmatch("[0-9a-f]{12,}", was_at):
        return f"`git reset {was_at}`"
    return f"`git symbolic-ref HEAD {shlex.quote(f'refs/heads/{was_at}')} && git reset`"


def for_agent(flips: Iterable[Flip], action: Action, base: str) -> str:
    def name(entry: tuple[str, tuple[str, ...]]) -> str:
        uri, places = entry
        at = "line " * places[0][0].isdigit() + listing(places) if places else None
        return short_name(file_of(uri), base) + (f" (only at {at})" if at else "")

    names = listing(((flip.uri, tuple(flip.places)) for flip in flips), name=name)
    if action == "redo":
        return f"[Changes redone]\nThe user put back the changes that they had undone in: {names}"
    return (
        f"[Changes undone]\nThe user undid changes to: {names}\n"
        "Read those files again before you edit them, and do not repeat the changes unless asked."
    )


def comment(name: str, hunk: Hunk, text: str) -> str:
    quoted = []
    for sign, lines in (("-", hunk.removed), ("+", hunk.added)):
        quoted += [sign + line[:_LONGEST_QUOTED_LINE] for line in lines[:_MOST_QUOTED_LINES]]
        if len(lines) > _MOST_QUOTED_LINES:
            quoted.append(f"{sign}… and {len(lines) - _MOST_QUOTED_LINES:,} more lines")
    # A line that starts with a sign cannot close the fence.
    diff = "\n".join(["```diff", *quoted, "```"])
    undone = ", which I have undone" if hunk.state == "undone" else ""
    at = f":{hunk.line + 1}" if hunk.cell is None else f", cell {hunk.cell + 1}"
    return f"On your change at {name}{at}{undone}:\n\n{diff}\n\n{text}"


def is_comment(prompt: str) -> bool:
    """Whether `comment` made it."""
    return bool(re.match(r"On your change at .+:\n\n```diff\n", prompt))
