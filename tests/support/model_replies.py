"""What the scripted model can be told to answer."""

import json
import threading
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tokens:
    """`input` leaves out what was read from the cache or written to it."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[str, ...] = ()
    """The arguments of each call, as JSON text."""
    reasoning: str = ""
    usage: Tokens | None = None
    """None: four bytes to a token."""
    pieces: int = 2
    """Deltas into which each part is split."""
    pause: float = 0
    """Seconds between events, for slow streaming."""
    truncated: bool = False
    """It ends at the output limit."""
    announces_call: bool = False
    """Its stop reason says that it made a call, even if it has none."""
    cut: bool = False
    """The connection closes before the terminal event."""


def cell(code, timeout=None, **reply):
    """A reply that runs one cell. Other keywords are those of `Reply`."""
    arguments = {"code": code} if timeout is None else {"code": code, "timeout": timeout}
    return Reply(calls=(json.dumps(arguments),), **reply)


def cells(*codes, **reply):
    return Reply(calls=tuple(json.dumps({"code": code}) for code in codes), **reply)


@dataclass(frozen=True)
class Failure:
    """An HTTP error. 408, 409, 429 and 5xx are retried; the default is not.

    The default code blames the model, so the request is not narrowed down and sent again either.
    """

    status: int = 400
    message: str = "scripted failure"
    code: str = "model_not_supported"
    headers: dict = field(default_factory=dict)
    body: object = None
    """Text or JSON to send in place of the usual error object."""


def overflow():
    return Failure(400, "This request exceeds the context window.", "context_length_exceeded")


@dataclass(frozen=True)
class Stream:
    """Exact events: a str is sent as it is, anything else as one `data:` line of JSON."""

    events: list


class Drop:
    """Close the connection with no answer."""


class Hold:
    """A reply that waits for the test. With `after`, that many events are sent first."""

    def __init__(self, reply="released", after=None):
        self.reply = reply
        self.after = after
        self.reached = threading.Event()
        self._released = threading.Event()

    def release(self):
        self._released.set()

    def wait(self):
        self.reached.set()
        self._released.wait()
