"""The records of what cells did to files, and of their review."""

import secrets
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, with_config

from prime_lsp.protocol.base import Model, timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.log import new_entry_id
from prime_lsp.text.decoding import valid_unicode
from prime_lsp.text.uris import file_name_of, path_of

Mark = Literal["pending", "kept", "undone", "rewound", "merged"]
"""`rewound` is undone by a move along the tree, which the opposite move takes back. `merged` is
work in a worktree that is now reviewed in the project."""


def file_of(uri: str) -> Path:
    if (path := path_of(uri)) is None:
        raise PrimeError(
            f"{uri[:300]!r} is not a file URI; give one such as file:///project/main.py."
        )
    return path


def new_delta_id() -> str:
    return secrets.token_hex(6)


# These three are no models, which take five times the memory: there is one for each file or cell.
@with_config(Model.model_config)
@dataclass(slots=True, kw_only=True)
class Version:
    """A file, or a symbolic link, at one moment."""

    mode: int
    """As `lstat` gives it, with the type."""
    size: int
    digest: Annotated[str | None, Field(pattern=r"^[0-9a-f]{64}$")]
    """Its name in the store. Null when the bytes were not kept."""
    mtime_ns: int | None = None
    """Set for what was too large to read. The size and this time then identify it, `digest` is
    only a name, and the store has it only while the file is gone."""

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


@with_config(Model.model_config)
@dataclass(slots=True, kw_only=True)
class Delta:
    """One file going from one version to another. A null version is no file."""

    id: str = field(default_factory=new_delta_id)
    timestamp: str = field(default_factory=timestamp)
    uri: str
    """A URI holds any name, which a JSON string does not."""
    old_uri: str | None = None
    """Where it was moved from, with its content as it was."""
    before: Version | None
    after: Version | None
    new_folders: int = 0
    """How many of the folders above it were made for it."""
    gone_folders: int = 0
    """How many of the folders above where it was went with it."""
    doubt: str | None = None
    """Why it may not be an agent's work at all."""
    rivals: tuple[str, ...] = ()
    """Other sessions that may have made it."""
    ignored: bool = False
    """git ignores it, and a program changed it. It is reviewed whole."""
    new_link: bool = False
    """It became a hard link to another file, which an undo must not write through."""
    merged_from: str | None = None
    """The session whose worktree it came from."""

    @property
    def path(self) -> Path:
        return file_of(self.uri)

    @property
    def paths(self) -> list[Path]:
        """With the one that it was moved from."""
        return [file_of(uri) for uri in (self.uri, self.old_uri) if uri]

    @property
    def names(self) -> list[str]:
        """`paths`, as text that JSON can hold."""
        return [valid_unicode(file_name_of(uri) or uri) for uri in (self.uri, self.old_uri) if uri]

    @property
    def kind(self) -> Literal["created", "modified", "deleted", "renamed"]:
        if self.old_uri:
            return "renamed"
        if self.before is None:
            return "created"
        return "modified" if self.after else "deleted"


@with_config(Model.model_config)
@dataclass(slots=True, kw_only=True)
class Changed:
    """What one cell did to files."""

    id: str = field(default_factory=new_entry_id)
    entry_id: str
    timestamp: str = field(default_factory=timestamp)
    root: str
    """The workspace."""
    head: str | None = None
    """Where git's HEAD was before the cell moved it by other means than a commit."""
    folders: dict[str, int] = field(default_factory=dict)
    """By URI, the modes of the folders that it removed."""
    deltas: tuple[Delta, ...] = ()


class Marked(Model):
    """A review of some parts of one session's changes. A part's id starts with its delta's."""

    timestamp: str
    """The same in all the records of one keep, undo, redo or rewind."""
    mark: Mark
    parts: list[str]
    """A delta's own id stands for all its parts."""
    by_hand: bool = False
    """They were found to have been taken back by other means."""
    texts: tuple[str, str] | None = None
    """The digests of the file before and after an undo that took more than the agent's lines."""


class Netted(Model):
    """A delta that takes the place of some parts, so that each hunk of their sum is a part."""

    change_id: str
    delta: Delta
    replaces: list[str]
    spans: list[tuple[int, int, int, int]] | None = None
    """Each hunk's lines in both versions, which then hold the lines that are reviewed."""


class Expired(Model):
    """Old deltas no longer count, nor do their reviews."""

    until: str
    """When the newest of them was last made or reviewed. No rewind goes further back."""
    deltas: list[str]
    sums: Changed | None = None
    """Of no cell. It has one delta for each run of them that is pending."""


class Moved(Model):
    """The user has renamed a file that had pending work."""

    timestamp: str = Field(default_factory=timestamp)
    uri: str
    old_uri: str
