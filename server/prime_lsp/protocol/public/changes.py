"""Review: what agents did to files, and keeping or undoing it."""

from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import Field

from prime_lsp.protocol.base import BULKY_ROWS, Done, Model, SessionParams
from prime_lsp.protocol.command import Command, Slash

ReviewState = Literal["pending", "kept", "undone"]

_ROWS_IN_A_REPLY = 200


class Hunk(Model):
    id: str
    state: ReviewState = "pending"
    line: int
    """Where it starts in the file's present text, unsaved text included, from 0."""
    line_count: int
    """How many lines it covers there: 0 for a pure removal."""
    removed: list[str]
    """The lines that it took away, without their endings."""
    added: list[str]
    overlapped: bool = False
    """Edited since, so it is undone only when it is named."""
    above: list[str] = Field(default_factory=list)
    """Up to three lines before it, if `context` was asked for."""
    below: list[str] = Field(default_factory=list)
    cell: int | None = None
    """In a notebook, the cell that it starts in, from 0. `line` is then one of the JSON."""
    cell_line: int = 0
    """Where it starts in that cell's source."""
    session_id: str = ""
    """The agent that last touched it."""

    @property
    def place(self) -> str:
        if self.cell is None:
            return f"line {self.line + 1}"
        return f"cell {self.cell + 1}, line {self.cell_line + 1}"


class FileChange(Model):
    uri: str
    """Where the file is now, if a later change has renamed it."""
    kind: Literal["created", "modified", "deleted", "renamed"]
    old_uri: str | None = None
    state: ReviewState = "pending"
    """`pending` while any hunk is."""
    hunks: list[Hunk]
    note: str | None = None
    """What hunks cannot show: a binary, a mode, a link, or why it cannot be undone."""
    undoable: bool = True
    ambiguous: bool = False
    """Someone else may have made it, so an undo leaves it out unless it is named."""
    folded: list[str] = Field(default_factory=list)
    """The first 200 URIs, if the row stands for several ignored files. Its own is then no file."""


class Change(Model):
    id: str
    session_id: str
    entry_id: str
    """The cell. Empty for the sum of pending work that is older than `changes.keep_days`."""
    timestamp: str
    files: list[FileChange]


class ChangesParams(SessionParams):
    uri: str | None = None
    """Only this file, or the files in this folder."""
    by_cell: bool = False
    """Give each cell's own hunks, in place of their sum."""


class Changes(Model):
    changes: list[Change]
    """Oldest first, descendants' included. A hunk is under the newest change that touched it."""
    cwd: str | None = None
    """The session's directory."""

    def is_bulky(self) -> bool:
        return sum(len(change.files) for change in self.changes) > BULKY_ROWS

    def wire(self) -> dict[str, Any]:
        """File by file, since one call of pydantic's keeps the GIL to its end."""
        whole = self.model_dump(mode="json", exclude={"changes": {"__all__": {"files"}}})
        for dumped, change in zip(whole["changes"], self.changes, strict=True):
            dumped["files"] = [file.wire() for file in change.files]
        return whole

    def markdown(self) -> str:
        files = [file for change in self.changes for file in change.files]
        if not files:
            return "No files have been changed."
        rows = [self._row(file) for file in files[-_ROWS_IN_A_REPLY:]]
        if hidden := len(files) - len(rows):
            rows.insert(0, f"({hidden:,} earlier changes to files)")
        # Indented, so that it is a code block whatever the names hold.
        block = "\n".join(f"    {row}" for row in rows)
        return f"Oldest first. `/keep` and `/undo` take a file, or else all.\n\n{block}"

    def _row(self, file: FileChange) -> str:
        row = f"{file.state:8}{file.kind:9}{self._name(file.uri)}"
        if file.old_uri:
            row += f" (was {self._name(file.old_uri)})"
        if file.hunks:
            added = sum(len(hunk.added) for hunk in file.hunks)
            row += f"  +{added} -{sum(len(hunk.removed) for hunk in file.hunks)}"
        return f"{row}  ({file.note})" if file.note else row

    def _name(self, uri: str) -> str:
        name = unquote(urlsplit(uri).path).removeprefix(f"{self.cwd}/")
        return name if name.isprintable() else repr(name)


class PendingParams(Model):
    session_id: str | None = None
    workspace: bool = False
    """Take in every recent session of the client's folders. It is implied without `sessionId`."""
    uri: str | None = None
    """Only this file, or the files in this folder."""
    after: str | None = None
    """The last page's `next`."""
    context: bool = False
    """Give each hunk the lines around it."""


class PendingFile(FileChange):
    session_id: str
    """The root, or the session that was asked about."""
    files: int = 0
    """If the row is a folder: for how many of that session's files. Its `uri` opens it."""


class PendingSession(Model):
    session_id: str
    name: str
    files: int


class Pending(Model):
    files: list[PendingFile]
    """By URI. Past 200, the fullest folders take a row each. Open files always have their own.

    A hunk that another session's has written over is left out for as long as that is pending.
    """
    sessions: list[PendingSession]
    """Those with pending work, the most recently active first. Their counts cover every page."""
    count: int
    """Of files, on every page."""
    next: str | None = None


class ReviewParams(Model):
    session_id: str | None
    """Null for the whole workspace."""
    workspace: bool = False
    """As in `prime.changes.pending`."""
    uri: str | None = None
    """Only this file, or the files in this folder."""
    path: str | None = Field(default=None, min_length=1)
    """In place of `uri`: a name from the session's directory. With `:LINE`, the hunk there."""
    change_id: str | None = Field(default=None, min_length=1)
    hunk_id: str | None = Field(default=None, min_length=1)
    warn: bool = False
    """If an undo cannot restore some file, it fails and does nothing, until it is sent again."""


class Reviewed(Done):
    refused: list[str] = Field(default_factory=list)
    """A sentence for each hunk or file that was left alone. If all were, the command fails."""


class CommentParams(SessionParams):
    hunk_id: str
    text: str = Field(min_length=1)


class OriginalParams(Model):
    session_id: str | None
    workspace: bool = False
    uri: str


class Original(Model):
    text: str


CHANGES = Command(
    "prime.changes",
    ChangesParams,
    Changes,
    "List the changes, with each hunk at its present position.",
    Slash("changes", view="changes"),
    repeatable=True,
)
PENDING = Command(
    "prime.changes.pending",
    PendingParams,
    Pending,
    "List what is still to review: a row for each file, with its net hunks.",
    repeatable=True,
)
KEEP = Command(
    "prime.changes.keep",
    ReviewParams,
    Reviewed,
    "Mark pending changes as reviewed: a hunk, a file, a change or all.",
    Slash("keep", "path", "[FILE[:LINE]]"),
)
UNDO = Command(
    "prime.changes.undo",
    ReviewParams,
    Reviewed,
    "Take changes back: a hunk, a file, a change or all.",
    Slash("undo", "path", "[FILE[:LINE]]", flag="warn"),
)
REDO = Command(
    "prime.changes.redo",
    ReviewParams,
    Reviewed,
    "Reverse the last undo, or make a named hunk or change again.",
    Slash("redo", "path", "[FILE[:LINE]]"),
)
COMMENT = Command(
    "prime.changes.comment",
    CommentParams,
    Done,
    "Send a remark on a hunk to the agent that made it.",
)
ORIGINAL = Command(
    "prime.changes.original",
    OriginalParams,
    Original,
    "Give the file's present text without its pending hunks: the left side of a diff.",
    repeatable=True,
)
