"""The base of every model: snake_case in Python, camelCase on the wire and on disk."""

from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

Permissions = Literal["plan", "ask", "workspace", "full"]
Thinking = Literal["off", "low", "medium", "high", "xhigh", "max"]
Delivery = Literal["steer", "follow_up"]

BULKY_ROWS = 500


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        # Most processes use a few of the models, and building all of them is slow.
        defer_build=True,
    )

    def wire(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def is_bulky(self) -> bool:
        """Whether a result is to be encoded in a thread. Its `wire` must then work in pieces."""
        return False

    def markdown(self) -> str | None:
        """What a user reads when this is the result of a slash command."""
        return None


class Encoded(NamedTuple):
    """A result that is in JSON already, and is sent as it is."""

    json: str


class Stored(Model):
    """Part of a log, where fields that other programs wrote are kept."""

    model_config = ConfigDict(extra="allow")


class Nothing(Model):
    """No parameters, or no result."""


class SessionParams(Model):
    session_id: str


class Done(Model):
    """A result that only has something to tell the user."""

    reply: str | None = None

    def markdown(self) -> str | None:
        return self.reply


def timestamp(moment: datetime | None = None) -> str:
    """That moment, or the present, as logs and events give it. Such strings sort by time."""
    utc = (moment or datetime.now(UTC)).astimezone(UTC)
    return utc.isoformat(timespec="milliseconds").replace("+00:00", "Z")
