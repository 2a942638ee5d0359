"""What users and models are told about changes."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from prime_lsp.protocol.public.changes import Hunk, Reviewed
from prime_lsp.protocol.stored.changes import Delta, file_of
from prime_lsp.text.decoding import valid_unicode
from prime_lsp.workspace.review.plans import Action, Flip, Plan

_MOST_NAMED = 12
_MOST_QUOTED_LINES = 40
_LONGEST_QUOTED_LINE = 300
_PAST = {"keep": "kept", "undo": "undone", "redo": "redone", "restore": "restored"}


def short_name(path: Path, base: str | Path) -> str:
    """The path as someone in `base` would write it, on one line."""
    name = valid_unicode(os.path.relpath(path, base) if path.is_relative_to(base) else str(path))
    return name if name.isprintable() else repr(name)


def listing(names: Iterable[str], most: int = _MOST_NAMED) -> str:
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - most:,} more" if len(unique) > most else ""
    return ", ".join(unique[:most]) + more


def doubt(delta: Delta) -> str:
    return delta.doubt or "another agent was at work at the same time"


def cell_summary(deltas: Sequence[Delta], base: Path) -> str:
    def entry(delta: Delta) -> str:
        notes = [] if delta.kind in ("modified", "renamed") else [str(delta.kind)]
        if delta.old_uri:
            notes.append(f"was {short_name(file_of(delta.old_uri), base)}")
        if delta.doubt or delta.rivals:
            notes.append("perhaps not by you")
        if any(version and not version.digest for version in (delta.before, delta.after)):
            notes.append("cannot be undone")
        return short_name(delta.path, base) + (f" ({', '.join(notes)})" if notes else "")

    ordered = sorted(deltas, key=lambda delta: (delta.ignored, delta.ignored and not delta.before))
    return f"Files changed: {listing(map(entry, ordered))}"


def outcome(plan: Plan, action: Action | Literal["restore"], base: str) -> Reviewed:
    past, refused = _PAST[action], []
    for flip in plan.flips:
        name = short_name(flip.item.path, base)
        for part, reason in flip.refused.items():
            place = f"{name}:{flip.lines[part]} (hunk {part})" if part in flip.lines else name
            refused.append(f"{place} was not {past}: {reason}.")
    for item in plan.ambiguous:
        refused.append(
            f"{short_name(item.path, base)} was not {past}, as it may not be this agent's "
            f"work ({doubt(item.delta)}); undo that file by itself if it is."
        )
    refused = list(dict.fromkeys(refused))
    names = listing(short_name(flip.item.path, base) for flip in plan.flips if flip.done)
    lines = [f"{past.capitalize()}: {names}."] if names else []
    heads = [flip.item.change.head for flip in plan.flips if flip.done and not flip.apply]
    if action != "keep" and (was_at := next(filter(None, reversed(heads)), None)):
        lines.append(
            f"git's HEAD was at {was_at} before, and an undo does not move it. To move it back and "
            f"leave the files as they are, run: {_how_to_move_head(was_at)}"
        )
    lines += refused[:_MOST_NAMED]
    if len(refused) > _MOST_NAMED:
        lines.append(f"{len(refused) - _MOST_NAMED:,} more were not {past}.")
    return Reviewed(reply="\n".join(lines) or f"No files to {action}.", refused=refused)


def _how_to_move_head(was_at: str) -> str:
    if re.fullmatch("[0-9a-f]{12,}", was_at):
        return f"`git reset {was_at}`"
    return f"`git symbolic-ref HEAD {shlex.quote(f'refs/heads/{was_at}')} && git reset`"


def for_agent(flips: Sequence[Flip], action: Action, base: str) -> str:
    def entry(flip: Flip) -> str:
        name = short_name(flip.item.path, base)
        rows = sorted(flip.lines[part] for part in flip.done if part in flip.lines)
        is_all = len(flip.done) == len(flip.parts.ids)
        return name if is_all or not rows else f"{name} (only at line {listing(map(str, rows))})"

    names = listing(map(entry, flips))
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
    return f"On your change at {name}:{hunk.line + 1}{undone}:\n\n{diff}\n\n{text}"
