"""Change and review records, and what workers ask the daemon about changes."""

import os
import secrets
import stat
from pathlib import Path
from typing import Literal
from urllib.parse import unquote_to_bytes, urlsplit

from pydantic import Field

from prime_lsp.protocol.base import Model, Nothing, SessionParams, timestamp
from prime_lsp.protocol.command import Command
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.changes import Reviewed
from prime_lsp.protocol.stored.log import new_entry_id

Mark = Literal["pending", "kept", "undone", "rewound"]
"""`rewound` is undone by a move along the tree, which the opposite move takes back."""


def path_of(uri: str) -> Path:
    parts = urlsplit(uri)
    name = unquote_to_bytes(parts.path)
    if parts.scheme != "file" or not name.startswith(b"/") or b"\0" in name:
        raise PrimeError(
            f"{uri[:300]!r} is not a file URI; give one such as file:///project/main.py."
        )
    return Path(os.fsdecode(name))


class Version(Model):
    """A file, or a symbolic link, at one moment."""

    mode: int
    """As `lstat` gives it, with the type."""
    size: int
    digest: str | None = Field(pattern=r"^[0-9a-f]{64}$")
    """Its name in the store. Null when the bytes were not kept."""

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Delta(Model):
    """One file going from one version to another. A null version is no file."""

    id: str = Field(default_factory=lambda: secrets.token_hex(6))
    timestamp: str = Field(default_factory=timestamp)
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
    rivals: list[str] = Field(default_factory=list)
    """Other sessions that may have made it."""

    @property
    def path(self) -> Path:
        return path_of(self.uri)

    @property
    def paths(self) -> list[Path]:
        """With the one that it was moved from."""
        return [path_of(uri) for uri in (self.uri, self.old_uri) if uri]

    @property
    def kind(self) -> Literal["created", "modified", "deleted", "renamed"]:
        if self.old_uri:
            return "renamed"
        if self.before is None:
            return "created"
        return "modified" if self.after else "deleted"


class Changed(Model):
    """What one cell did to files."""

    id: str = Field(default_factory=new_entry_id)
    entry_id: str
    timestamp: str = Field(default_factory=timestamp)
    root: str
    """The workspace."""
    deltas: list[Delta] = Field(default_factory=list)


class Marked(Model):
    """A review of some parts of one session's changes. A part's id starts with its delta's."""

    timestamp: str
    """The same in all the records of one keep, undo, redo or rewind."""
    mark: Mark
    parts: list[str]


class Limits(Model):
    max_files: int
    max_file_bytes: int


class WorkspaceParams(SessionParams):
    cwd: str
    limits: Limits


class CellParams(WorkspaceParams):
    root_id: str
    entry_id: str
    code: str
    journal: str
    """The file in which the cell's kernel notes what it writes and starts."""


class EndParams(CellParams):
    reported_until: str = ""
    """A timestamp. The agent has been told of the changes that began before it."""


class Captured(Model):
    deltas: list[Delta] = Field(default_factory=list)
    """Those that the agent has not been told of."""
    gaps: list[str] = Field(default_factory=list)
    """What capture does not cover, a sentence each."""
    problems: list[str] = Field(default_factory=list)
    """What editors could not take in."""


class Token(Model):
    token: str


class SinceParams(SessionParams):
    moment: str
    """A timestamp. Empty: before the session began."""


class Touched(Model):
    paths: list[str]


class WorktreeParams(SessionParams):
    """`sessionId` is the child."""

    source: str
    """The parent's directory."""


class Worktree(Model):
    cwd: str


class MergeParams(SessionParams):
    author: str
    entry_id: str
    uris: list[str]
    """The files that the author was found to have the right to write."""


class Unmerged(Model):
    uris: list[str]
    """The parent's files that a merge would write."""


class WorktreeDiff(Model):
    text: str


class Merged(Model):
    merged: list[str] = Field(default_factory=list)
    conflicts: dict[str, str] = Field(default_factory=dict)
    """Why each of these files was left as it is."""


PREPARE = Command("capture.prepare", WorkspaceParams, Nothing, "Start on the baseline.")
BEGIN = Command("capture.begin", CellParams, Nothing, "A cell is about to run.", repeatable=True)
END = Command("capture.end", EndParams, Captured, "The cell has ended.", repeatable=True)
COLLECT = Command(
    "capture.collect",
    SinceParams,
    Captured,
    "End the cell that an earlier worker left running, and give the changes since.",
    repeatable=True,
)
TOKEN = Command(
    "capture.token",
    WorkspaceParams,
    Token,
    "Give a value that changes when the files do.",
    repeatable=True,
)
TOUCHED = Command(
    "capture.touched", SinceParams, Touched, "Name the files that a tree changed.", repeatable=True
)
OWN_FILES = Command(
    "capture.ownFiles",
    SessionParams,
    Touched,
    "Name the files that one agent changed, the latest first.",
    repeatable=True,
)
REWIND = Command("capture.rewind", SinceParams, Reviewed, "Put a tree's work back as it once was.")
CREATE_WORKTREE = Command(
    "worktree.create", WorktreeParams, Worktree, "Isolate a child.", repeatable=True
)
RESTORE_WORKTREE = Command(
    "worktree.restore",
    SessionParams,
    Nothing,
    "Make the worktree that an agent works in again, if it was cleaned up.",
    repeatable=True,
)
REMOVE_WORKTREE = Command(
    "worktree.remove", SessionParams, Nothing, "Delete a child's worktree.", repeatable=True
)
LIST_UNMERGED = Command(
    "worktree.unmerged", SessionParams, Unmerged, "Name unmerged files.", repeatable=True
)
DIFF_WORKTREE = Command(
    "worktree.diff", SessionParams, WorktreeDiff, "Show unmerged work.", repeatable=True
)
MERGE_WORKTREE = Command("worktree.merge", MergeParams, Merged, "Bring it to the parent's files.")
