"""One directory of entries."""

import functools
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from prime_lsp.harness.entry import HarnessEntry, make_id, read_fields
from prime_lsp.harness.front_matter import Document, Malformed
from prime_lsp.protocol.public.harness import HarnessKind, Scope, Source

SUBFOLDERS: dict[HarnessKind, str] = {
    "prompt": "notes",
    "memory": "memories",
    "skill": "skills",
    "subagent": "subagents",
}
SKILL_FILE = "SKILL.md"
LARGEST_FILE = 1_000_000


@dataclass(frozen=True)
class Problem:
    """A file that stands where an entry would, and cannot be used."""

    kind: HarnessKind
    id: str
    text: str
    awaits_trust: bool = False


@dataclass(frozen=True)
class Folder:
    path: Path
    scope: Scope
    source: Source
    secret: Path
    """No link may lead into it."""
    within: Path | None = None
    """No link may lead out of it. Cells and strangers write repositories, and the host reads."""
    kinds: tuple[HarnessKind, ...] = tuple(SUBFOLDERS)

    def scan(self, kind: HarnessKind, only: str | None = None) -> Iterator[HarnessEntry | Problem]:
        """Every entry of that kind, or just what has the id `only`. Unchanged files are cached."""
        first: dict[str, str] = {}
        for entry_id, file in self._files(kind, only):
            try:
                if not entry_id:
                    raise Malformed("has no letter or digit in its name")
                if first.setdefault(entry_id, file) != file:
                    raise Malformed(f"has the same id, `{entry_id}`, as {first[entry_id]}")
                found = os.stat(file)
                stamp = (found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino)
                yield _entry(self, kind, entry_id, file, stamp)
            except (Malformed, OSError) as error:
                yield Problem(kind, entry_id, complaint(file, error))

    def document(self, file: Path) -> Document:
        real = Path(os.path.realpath(file))
        if real.is_relative_to(self.secret):
            raise Malformed("is a link to prime-lsp's private files")
        if self.within and not real.is_relative_to(self.within):
            raise Malformed("is a link that leaves the repository")
        if not stat.S_ISREG(real.stat().st_mode):
            raise Malformed("is not an ordinary file")
        with open(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
            data = opened.read(LARGEST_FILE + 1) or b""
        if len(data) > LARGEST_FILE:
            raise Malformed(f"is larger than {LARGEST_FILE:,} bytes")
        return Document.decode(data)

    def _files(self, kind: HarnessKind, only: str | None) -> Iterator[tuple[str, str]]:
        directory = os.path.join(self.path, SUBFOLDERS[kind])
        for name in names_in(directory) if kind in self.kinds else []:
            if kind != "skill" and not name.lower().endswith(".md"):
                continue
            entry_id = make_id(name if kind == "skill" else name[:-3])
            if only not in (None, entry_id):
                continue
            place = os.path.join(directory, name)
            if kind != "skill":
                yield entry_id, place
            elif file := next((n for n in names_in(place) if n.lower() == "skill.md"), None):
                yield entry_id, os.path.join(place, file)


def names_in(directory: str | Path) -> list[str]:
    """Sorted, without hidden ones such as an editor's swap files, or any that JSON cannot hold."""
    try:
        return sorted(n for n in os.listdir(directory) if n[0] != "." and _is_unicode(n))
    except OSError:
        return []


def complaint(file: str | Path, error: Malformed | OSError) -> str:
    cause = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else error
    return f"{file} {cause}; fix or remove it."


def _is_unicode(name: str) -> bool:
    return name.isascii() or name == name.encode(errors="ignore").decode()


@functools.lru_cache(maxsize=8192)
def _entry(
    folder: Folder, kind: HarnessKind, entry_id: str, file: str, stamp: tuple[int, ...]
) -> HarnessEntry:
    path = Path(file)
    name = path.parent.name if kind == "skill" else path.stem
    fields = read_fields(kind, name, folder.document(path))
    fields |= {"scope": folder.scope, "source": folder.source, "path": path, "modified": stamp[0]}
    return HarnessEntry(kind=kind, id=entry_id, **fields)
