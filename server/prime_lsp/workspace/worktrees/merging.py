"""Bringing what a child did in its worktree to the parent's files. A conflict is never written."""

import os
from collections.abc import Container, Sequence

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.capture import Merged
from prime_lsp.text.decoding import decode, encode, mixes_encodings, valid_unicode
from prime_lsp.text.merge import merge
from prime_lsp.workspace.disk import remove_empty_folders
from prime_lsp.workspace.editing.files import Author
from prime_lsp.workspace.history.ledger import Ledger
from prime_lsp.workspace.review.restorer import Refusal, Restorer, check_route, reason_for
from prime_lsp.workspace.worktrees.isolation import Difference


async def merge_all(
    differences: Sequence[Difference], allowed: Container[str], restorer: Restorer, author: Author
) -> tuple[Merged, list[Difference]]:
    """Also gives the differences that were merged. `allowed` holds URIs."""
    result, merged, seen = Merged(), [], set[str]()
    for difference in differences:
        name = valid_unicode(difference.name)
        try:
            if difference.source.as_uri() not in allowed:
                raise Refusal("it leads outside what you may write, or has only just changed")
            if name in result.conflicts:
                continue
            await _merge(difference, restorer, author)
        except (PrimeError, OSError) as error:
            result.conflicts[name] = reason_for(error)
        else:
            result.merged += [name] * (name not in seen)
            seen.add(name)
            merged.append(difference)
    return result, merged


def rewound_merges(ledger: Ledger, child_id: str) -> list[Difference]:
    """What earlier merges of a child brought, a rewind took out, and no merge has brought since."""
    by_file: dict[str, list[Difference]] = {}
    for step in ledger.steps.values():
        delta = step.delta
        if delta.merged_from != child_id or step.netted:
            continue
        if step.mark(delta.id) != "rewound":
            by_file.pop(delta.uri, None)
            continue
        sides = [(delta.path, delta.before, delta.after)]
        if delta.old_uri:
            sides = [(delta.paths[1], delta.before, None), (delta.path, None, delta.after)]
        for path, before, after in sides:
            name = os.path.relpath(path, step.cell.change.root)
            difference = Difference(name, path, before, after, delta.gone_folders, is_rewound=True)
            if difference not in by_file.setdefault(delta.uri, []):
                by_file[delta.uri].append(difference)
    return [difference for its in by_file.values() for difference in its]


async def _merge(difference: Difference, restorer: Restorer, author: Author) -> None:
    path, base, theirs = difference.source, difference.base, difference.present
    versions = [version for version in (base, theirs) if version]
    if not all(version.digest for version in versions):
        raise Refusal("it is larger than changes.max_file_mb")
    is_link = any(version.is_link for version in versions)
    check_route(path, link_expected=is_link)
    if base is None or theirs is None or is_link:
        await restorer.replace(path, base, theirs, author)
        remove_empty_folders(path, difference.gone_folders)
        return
    old, new = restorer.content(base) or b"", restorer.content(theirs) or b""
    if old != new:
        await restorer.files.rewrite(path, lambda ours: _three_way(old, ours, new), author)
    if base.mode != theirs.mode:
        await restorer.change_mode(path, base, theirs, author)


def _three_way(base: bytes, ours: bytes | None, theirs: bytes) -> bytes:
    if ours is None:
        raise Refusal("it has been deleted since")
    if ours in (base, theirs):
        return theirs
    texts = [text for data in (base, ours, theirs) if (text := decode(data)) is not None]
    if len(texts) < 3:
        raise Refusal("both sides changed this binary file")
    if (text := merge(*texts)) is None:
        raise Refusal("both sides changed the same lines")
    if mixes_encodings(merged := encode(text), (ours, theirs)):
        raise Refusal("the two sides are in different encodings")
    return merged
