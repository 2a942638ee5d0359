"""From what a cell or the planner asks for to the bytes that would carry it out."""

import json
import keyword
import re
import sys
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from prime_lsp.harness.catalog import Harness
from prime_lsp.harness.entry import (
    DERIVED,
    HarnessEntry,
    clipped,
    digest,
    import_name,
    label_of,
    make_id,
    module_places,
    summarize,
)
from prime_lsp.harness.folder import LARGEST_FILE, SKILL_FILE, SUBFOLDERS, Problem
from prime_lsp.harness.front_matter import Document, trimmed
from prime_lsp.harness.records import Change, File, Files
from prime_lsp.protocol.base import Model, Permissions
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.harness import KIND_NAMES, HarnessKind, Scope

_LONGEST_TEXT = 200_000


class Edit(Model):
    """In an update, what is None stays as it is."""

    action: Literal["create", "update", "delete"]
    kind: HarnessKind
    id: str | None = Field(default=None, max_length=1000)
    title: str | None = Field(default=None, max_length=200)
    content: str | None = Field(default=None, max_length=_LONGEST_TEXT)
    reason: str | None = None
    description: str | None = Field(default=None, max_length=1024)
    reference: dict[str, Any] | None = None
    code: str | None = Field(default=None, max_length=_LONGEST_TEXT)
    test: str | None = Field(default=None, max_length=_LONGEST_TEXT)
    model: str | None = Field(default=None, max_length=200)
    permissions: Permissions | Literal[""] | None = None


def draw_up(harness: Harness, scope: Scope, edit: Edit) -> Change:
    """Nothing is written. Asking for what is there already gives a change that changes nothing."""
    store = harness.stores[scope]
    entry_id = make_id(edit.id or edit.title or "")
    if not entry_id:
        raise PrimeError("An entry's id is made from its title; give one with a letter or a digit.")
    with store.locked():
        found = next(harness.own[scope].scan(edit.kind, entry_id), None)
        if isinstance(found, Problem):
            raise PrimeError(found.text)
        place = place_of(store.path, found) if found else _new_place(edit.kind, entry_id)
        before = store.files(place)
    if found is None and edit.action != "create":
        raise PrimeError(f"There is no {label_of(edit.kind, entry_id)} in the {scope} scope.")
    if found is None and before:
        raise PrimeError(f"{store.path / place} is in the way; remove it or choose another title.")
    title = " ".join((edit.title or "").split()) or (found.title if found else entry_id)
    after: Files = {}
    if edit.action != "delete":
        main = found.path.relative_to(store.path).as_posix() if found else _main_file(edit, place)
        document = Document.decode(before[main].data) if found else Document()
        _revise(document, edit, title, Path(place).name, found)
        after = before | {main: _file(document.encode())}
        if edit.kind == "skill":
            after = _with_code(after, edit, place, entry_id, found)
    if found and edit.action == "create" and after != before:
        raise PrimeError(
            f"The {found.label} exists already, titled {found.title!r}; "
            "update it or choose another title."
        )
    return Change(
        kind=edit.kind,
        id=entry_id,
        title=title,
        reason=edit.reason or "",
        place=place,
        before=before,
        after=after,
    )


def place_of(folder: Path, entry: HarnessEntry) -> str:
    path = entry.path.parent if entry.kind == "skill" else entry.path
    return path.relative_to(folder).as_posix()


def test_file(module: str) -> str:
    return f"test_{module}.py"


def _new_place(kind: HarnessKind, entry_id: str) -> str:
    name = entry_id.replace("_", "-") if kind == "skill" else f"{entry_id}.md"
    return f"{SUBFOLDERS[kind]}/{name}"


def _main_file(edit: Edit, place: str) -> str:
    return f"{place}/{SKILL_FILE}" if edit.kind == "skill" else place


def _revise(
    document: Document, edit: Edit, title: str, name: str, old: HarnessEntry | None
) -> None:
    if edit.content is not None:
        document.body = trimmed(re.sub(r"\r\n?", "\n", edit.content))
    if len(json.dumps(edit.reference)) > 2000:
        raise PrimeError(
            "A `reference` holds at most 2,000 characters; move the rest to `content`."
        )
    if not document.body or "\0" in document.body:
        raise PrimeError(f"A {KIND_NAMES[edit.kind]} needs `content`, as text; give it some.")
    kept = old.description if old else ""
    description = clipped(kept if edit.description is None else edit.description, 1024)
    if edit.kind == "skill":
        document.set("name", document.prose("name") or name)
        document.set("description", description or summarize(document.body))
        metadata = document.mapping("metadata") | {"title": title}
        if description:
            metadata.pop(DERIVED, None)
        else:
            metadata[DERIVED] = digest(document.prose("description"))
        if edit.reference is not None:
            metadata["reference"] = json.dumps(edit.reference, ensure_ascii=False)
        document.set("title", None)
        document.set("metadata", metadata)
        return
    document.set("title", title)
    document.set("description", description)
    if edit.kind == "subagent":
        for field, value in (("model", edit.model), ("permissions", edit.permissions)):
            if value is not None:
                document.set(field, value)


def _with_code(
    files: Files, edit: Edit, place: str, entry_id: str, old: HarnessEntry | None
) -> Files:
    reference = old.reference if old and edit.reference is None else edit.reference
    name = import_name(entry_id, reference)
    if old and old.module() and name != old.import_name:
        raise PrimeError(f"The {old.label} is imported as `{old.import_name}`; keep that name.")
    if not (edit.code or edit.test):
        return files
    if not name.isidentifier() or keyword.iskeyword(name) or name in sys.stdlib_module_names:
        raise PrimeError(
            f"A skill cannot be imported as `{name[:80]}`; name its module, as in "
            'reference={"type": "python", "import": "retry_helper"}.'
        )
    places = [f"{place}/{relative}" for relative in module_places(name)]
    sources = {
        next(filter(files.__contains__, places), places[0]): edit.code,
        f"{place}/{test_file(name)}": edit.test,
    }
    written = {path: text.removesuffix("\n") + "\n" for path, text in sources.items() if text}
    return files | {path: _file(text.encode()) for path, text in written.items()}


def _file(data: bytes) -> File:
    if len(data) > LARGEST_FILE:
        raise PrimeError(f"An entry's file holds at most {LARGEST_FILE:,} bytes; make it shorter.")
    return File(data=data)
