"""A subagent's own git worktree, and how it differs from what it was given.

Everything here blocks. Files are copied, not checked out, so that the worktree has the parent's
exact bytes, committed or not, and so that none of the repository's filters is run.
"""

import difflib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from prime_lsp.protocol.base import Model
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.changes import Version
from prime_lsp.settings.atomic import write_atomically
from prime_lsp.settings.paths import project_root
from prime_lsp.supervision.file_status import lstat
from prime_lsp.text.decoding import decode, valid_unicode
from prime_lsp.text.lines import split_lines
from prime_lsp.workspace.disk import read_exactly, stamp_of
from prime_lsp.workspace.git import GitError, git, listed
from prime_lsp.workspace.history.store import Store
from prime_lsp.workspace.ignore import TEMPORARY, Rules

_FORMAT = 1


class _Base(Model):
    version: int = _FORMAT
    source: str
    """The top of the parent's work tree."""
    repository: str
    """Git's directory, which outlasts `source` when that is a worktree too."""
    files: dict[str, Version]
    """By relative path, percent-encoded: as it was given, or as it was last merged."""
    stamps: dict[str, int]
    """Of the files too large to keep."""


class Difference(NamedTuple):
    name: str
    source: Path
    """The parent's file."""
    base: Version | None
    present: Version | None
    gone_folders: int
    """How many of the folders above it the child has removed."""
    is_rewound: bool = False
    """It comes from the record of an earlier merge, and not from the worktree."""


class Isolation:
    def __init__(self, folder: Path, store: Store, max_file_bytes: int) -> None:
        self._folder = folder
        self._store = store
        self._max_file_bytes = max_file_bytes
        self._base_file = folder / "base.json"
        self.top = folder / "tree"

    def exists(self) -> bool:
        return self._base_file.exists()

    def create(self, cwd: Path, unsaved: Mapping[Path, bytes]) -> Path:
        """Gives the folder that stands for `cwd`."""
        source = project_root(cwd)
        try:
            git(source, "rev-parse", "--verify", "HEAD")
        except GitError as error:
            raise PrimeError(
                f"isolate=True needs a git repository with a commit, and {cwd} is not in one; "
                "commit something first, or leave isolate out."
            ) from error
        repository = source / git(source, "rev-parse", "--git-common-dir").rstrip("\n")
        self._remove(repository)
        try:
            self._folder.mkdir(parents=True)
            git(source, "worktree", "add", "--force", "--detach", "--no-checkout", str(self.top))
            git(self.top, "read-tree", "HEAD")
            _leave_out(self.top, source)
            base = _Base(source=str(source), repository=str(repository), files={}, stamps={})
            for name in _names(source):
                self._copy(source, name, unsaved, base)
            (self.top / cwd.relative_to(source)).mkdir(parents=True, exist_ok=True)
            self._save(base)
        except (OSError, GitError) as error:
            self._remove(repository)
            raise PrimeError(f"Could not make a worktree of {source}: {error}") from error
        return self.top / cwd.relative_to(source)

    def differences(self) -> list[Difference]:
        """Deletions come first, as they make room."""
        base = self._load()
        found = []
        for key in sorted(base.files.keys() | map(_key, _names(self.top))):
            name = unquote(key, errors="surrogateescape")
            was, now = base.files.get(key), self._version(self.top / name)
            seen = lstat(self.top / name) if now and not now.digest else None
            if was != now or (seen and stamp_of(seen) != base.stamps.get(key)):
                gone = 0 if now else sum(not up.is_dir() for up in (self.top / name).parents)
                found.append(Difference(name, Path(base.source, name), was, now, gone))
        return sorted(found, key=lambda difference: difference.present is not None)

    def advance(self, merged: list[Difference]) -> None:
        """Take these as the new base, so that the next merge brings only what is newer."""
        base = self._load()
        for difference in merged:
            if difference.present:
                base.files[_key(difference.name)] = difference.present
            else:
                base.files.pop(_key(difference.name), None)
        self._save(base)

    def unified(self, difference: Difference) -> str:
        name, base, present = difference.name, difference.base, difference.present
        old, new = (self._text(version) for version in (base, present))
        labels = (f"a/{name}" if base else "/dev/null", f"b/{name}" if present else "/dev/null")
        lines = [f"diff a/{name} b/{name}\n"]
        if base and present and base.mode != present.mode:
            lines.append(f"old mode {base.mode:o}\nnew mode {present.mode:o}\n")
        if old is None or new is None:
            lines.append(f"Binary files {labels[0]} and {labels[1]} differ\n")
        else:
            for line in difflib.unified_diff(split_lines(old), split_lines(new), *labels):
                ended = line.endswith("\n")
                lines.append(line if ended else line + "\n\\ No newline at end of file\n")
        return valid_unicode("".join(lines))

    def remove(self) -> None:
        self._remove(Path(self._load().repository) if self.exists() else None)

    def digests(self) -> set[str | None]:
        """What a merge needs of the store."""
        with suppress(OSError, ValueError, PrimeError):
            return {version.digest for version in self._load().files.values()}
        return set()

    def _remove(self, repository: Path | None) -> None:
        if not self._folder.exists():
            return
        self._base_file.unlink(missing_ok=True)  # or half a tree would pass for deletions
        shutil.rmtree(self._folder, ignore_errors=True)
        if repository:
            with suppress(GitError):  # the repository itself may be gone
                git(repository, "worktree", "remove", "--force", str(self.top))

    def _copy(self, source: Path, name: str, unsaved: Mapping[Path, bytes], base: _Base) -> None:
        original, copy = source / name, self.top / name
        if not _is_file(original):
            return
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy, follow_symlinks=False)
        if original in unsaved:
            copy.write_bytes(unsaved[original])
        if version := self._version(copy):
            base.files[_key(name)] = version
            if version.digest is None:
                base.stamps[_key(name)] = stamp_of(copy.lstat())

    def _version(self, path: Path) -> Version | None:
        found = _is_file(path)
        if found is None:
            return None
        data = read_exactly(path, found) if found.st_size <= self._max_file_bytes else None
        if data is None:
            return Version(mode=found.st_mode, size=found.st_size, digest=None)
        return self._store.version(data, found.st_mode, self._max_file_bytes)

    def _text(self, version: Version | None) -> str | None:
        data = self._store.get(version.digest) if version else b""
        return None if data is None else decode(data)

    def _load(self) -> _Base:
        base = _Base.model_validate_json(self._base_file.read_bytes())
        if base.version > _FORMAT:
            raise PrimeError(f"{self._base_file} is in format {base.version}; upgrade prime-lsp.")
        return base

    def _save(self, base: _Base) -> None:
        write_atomically(self._base_file, base.model_dump_json().encode())


def _names(top: Path) -> Iterator[str]:
    """What git tracks or would offer to, submodules included."""
    excludes = [f"--exclude={pattern}" for pattern in (*TEMPORARY, ".venv/")]
    for name in dict.fromkeys(listed(top, "--cached", "--others", "--exclude-standard", *excludes)):
        if name.startswith("/") or {"..", ".git"} & set(name.split("/")):
            continue  # a cell can write the index, and git lists what it finds there
        if (top / name / ".git").exists() and not (top / name).is_symlink():
            yield from (os.path.join(name, inner) for inner in _names(top / name))
        elif (top / name).is_dir() and not (top / name).is_symlink():  # a submodule's copy
            inside = Rules(str(top), TEMPORARY).walk(str(top / name))
            yield from (os.path.relpath(path, top) for path in inside)
        else:
            yield name


def _leave_out(top: Path, source: Path) -> None:
    """What a sparse checkout leaves out must not look deleted in the worktree."""
    absent = {row[2:] for row in listed(source, "-t") if row.startswith("S ")}
    if names := absent and absent.intersection(listed(top)):
        gone = (name for name in names if not os.path.lexists(source / name))
        git(top, "update-index", "--skip-worktree", "-z", "--stdin", feed="\0".join(gone))


def _is_file(path: Path) -> os.stat_result | None:
    """Its status, unless a folder above it is a link, which could lead anywhere."""
    found = lstat(path)
    is_file = found and (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode))
    return found if is_file and os.path.realpath(path.parent) == str(path.parent) else None


def _key(name: str) -> str:
    return quote(name, errors="surrogateescape")
