"""The transcript as clients draw it, and the events that keep it current.

Snapshots and events come in one order, which docs/protocol.md describes.
"""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from prime_lsp.protocol.base import Model, Nothing, SessionParams
from prime_lsp.protocol.command import Command
from prime_lsp.protocol.public.agents import AgentInfo, AgentState, Totals
from prime_lsp.protocol.stored.messages import CellStatus, Image

EVENT_METHOD = "prime/event"
PAGE_ENTRIES = 100

EntryKind = Literal[
    "user",
    "assistant",
    "toolResult",
    "message",
    "compaction",
    "branchSummary",
    "notice",
    "command",
    "aside",
]


class Entry(Model):
    """One item of a transcript. A `toolResult` is a cell; a `message` is not from the user.

    A `command` is the user's `!CMD`, in `code`, with its output as plain `text`. An `aside` is a
    `/btw` question, in `title`, with its answer. Both can run beside a reply or a cell.
    """

    id: str
    """The id that it has in the log, or will have."""
    kind: EntryKind
    timestamp: str
    text: str = ""
    """Markdown, except for a cell, where it is the output as plain text. Never trusted."""
    title: str = ""
    """One line: what a cell did, or where a message came from."""
    thinking: str = ""
    code: str = ""
    status: CellStatus = "ok"
    """`running` until it is in the log. Notices and replies use `error` and `interrupted` too."""
    images: list[Image] = Field(default_factory=list)
    image_paths: list[str] = Field(default_factory=list)
    """The absolute path of a file for each of a cell's images, where they were stored."""
    attachments: list[str] = Field(default_factory=list)
    """What came with a prompt, a short label each."""
    files: list[str] = Field(default_factory=list)
    """Absolute paths of the files that a cell changed, up to 1,000. `prime.changes` has all."""
    more_files: int = 0
    """How many `files` leaves out."""
    duration_ms: int | None = None
    exit_code: int | None = None
    """Of a `command`, or of the last command that failed in a cell."""
    login: str | None = None
    """For an error: the provider whose key is missing or wrong. `prime.login` stores one."""
    usage: Totals | None = None
    from_user: bool = False
    """A `message` that holds the user's reply to a question or a plan. Show it unfolded."""
    is_review: bool = False
    """A `message` that holds the findings of `/review`. Show it unfolded."""
    sender: str | None = None
    """The session that sent a message."""


class _Event(Model):
    session_id: str
    seq: int = 0
    """Rises with each event of a session."""


class EntryEvent(_Event):
    """Replace the entry that has this id, or else append it."""

    type: Literal["entry"] = "entry"
    entry: Entry


class DeltaEvent(_Event):
    """Append to a field of a running entry."""

    type: Literal["delta"] = "delta"
    id: str
    field: Literal["text", "thinking"]
    text: str


class AgentEvent(_Event):
    """Replace what is known of the agent. Attached clients get their descendants' too."""

    type: Literal["agent"] = "agent"
    agent: AgentInfo


class Snapshot(Model):
    entries: list[Entry]
    """Oldest first."""
    state: AgentState
    agent: AgentInfo
    ancestors: list[AgentInfo]
    """From the root down to the parent."""
    children: list[AgentInfo]
    deeper: list[AgentInfo]
    """The children's descendants, depth first."""
    has_more: bool
    seq: int

    @property
    def subtree(self) -> list[AgentInfo]:
        """The agent and its descendants, parents before their children."""
        return [self.agent, *self.children, *self.deeper]


class ResetEvent(_Event):
    """Replace the session's copy with `snapshot`, or, if `sessionId` is empty, all rows."""

    type: Literal["reset"] = "reset"
    snapshot: Snapshot | None = None
    """What `prime.attach` would return. Null if `sessionId` is empty or the log cannot be read."""
    agents: list[AgentInfo] | None = None
    """If `sessionId` is empty: the rows that the client's `prime.agents` calls would now return."""


class ChangedEvent(_Event):
    """Ask again for this topic, if it is on show. Every client gets it."""

    type: Literal["changed"] = "changed"
    topic: Literal["changes", "harness", "findings", "experiment"]
    uris: list[str] | None = None
    """If only these files' hunks can have changed, as after typing."""


class RemovedEvent(_Event):
    """The session has been deleted: forget it. Every client gets one for each agent of the tree."""

    type: Literal["removed"] = "removed"


Event = Annotated[
    EntryEvent | DeltaEvent | AgentEvent | ResetEvent | ChangedEvent | RemovedEvent,
    Field(discriminator="type"),
]

_EVENTS: TypeAdapter[Event] = TypeAdapter(Event, config={"defer_build": True})


def read_event(wire: object) -> Event:
    return _EVENTS.validate_python(wire)


class AttachParams(SessionParams):
    before: str | None = None
    """Give the page that ends just before this entry."""
    limit: int = Field(default=PAGE_ENTRIES, ge=1, le=10_000)


ATTACH = Command(
    "prime.attach",
    AttachParams,
    Snapshot,
    "Get the newest page of a transcript, and its events from then on. It wakes no agent.",
    repeatable=True,
)
DETACH = Command(
    "prime.detach", SessionParams, Nothing, "Stop a session's events.", repeatable=True
)
