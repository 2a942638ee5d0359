"""When a heartbeat is due: an interval, a cron expression or one time."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Literal, Self

from prime_lsp.protocol.base import Model, timestamp
from prime_lsp.protocol.errors import PrimeError

_UNITS = {
    name: seconds
    for seconds, names in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "w week weeks"),
    )
    for name in names.split()
}
_AMOUNT = rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?) ?({'|'.join(sorted(_UNITS, reverse=True))})"
_LONGEST_SECONDS = 366 * 86400
# What is plainly a sixth field belongs to the expression, to be refused, and not to the prompt.
_EXTRA_FIELD = r"(?:[*?]|[*\d]+(?:[-,/]\d+)+)(?=\s)"
_TWELVE_HOURS = re.compile(r"(.*?)\b(0?[1-9]|1[0-2])(:\d\d)? ?([ap])m", re.IGNORECASE)
_LEADING = re.compile(
    rf"""\s*(?P<schedule>
        (?:every|in)\s+(?:(?-x:{_AMOUNT}(?: ?{_AMOUNT})*)|\S+)
      | at\s+(?:\d{{4}}-\d\d-\d\d\s+(?=\d\d?:))?\S+(?:\s+[ap]m)?
      | (?:cron\s+)?(?:"[^"]*"|'[^']*'|[*\d]\S*(?:\s+\S+){{4}}(?-x:\s+{_EXTRA_FIELD})*)
    )\s+(?P<prompt>\S.*)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)

EXAMPLES = "`every 10m`, `cron 0 9 * * 1-5`, `at 14:30` or `in 2h`"


class Schedule(Model):
    kind: Literal["every", "cron", "at"]
    value: str
    """An interval as it was written, the five fields, or a timestamp."""

    @classmethod
    def parse(cls, text: str, now: datetime) -> Self:
        word, _, rest = " ".join(text.split()).partition(" ")
        match word.lower():
            case "every":
                schedule = cls(kind="every", value=rest)
            case "in":
                schedule = cls(kind="at", value=timestamp(now + _interval(rest)))
            case "at":
                schedule = cls(kind="at", value=timestamp(_moment(rest, now)))
            case "cron":
                schedule = cls(kind="cron", value=rest.strip("\"'"))
            case _:
                schedule = cls(kind="cron", value=f"{word} {rest}".strip("\"' "))
        if schedule.next_after(now) is None:
            raise PrimeError(f"{text[:80]!r} never comes; write a time ahead, such as {EXAMPLES}.")
        return schedule

    def next_after(self, now: datetime) -> datetime | None:
        if self.kind == "every":
            return now + _interval(self.value)
        if self.kind == "cron":
            return _next_match(self.value, now)
        due = datetime.fromisoformat(self.value)
        return due if due > now else None

    def __str__(self) -> str:
        return f"{self.kind} {local(self.value) if self.kind == 'at' else self.value}"


def split_line(line: str) -> tuple[str, str]:
    """The schedule with which a line starts, and the prompt that follows it."""
    if found := _LEADING.fullmatch(line):
        return found["schedule"], found["prompt"]
    raise PrimeError(
        f"Give a schedule, such as {EXAMPLES}, and then a prompt: `every 10m Check the build`."
    )


def local(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}"


def _interval(text: str) -> timedelta:
    written = text.lower()
    if len(written) < 80 and re.fullmatch(rf"(?:{_AMOUNT} ?)+", written):
        seconds = sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, written))
        if 1 <= seconds <= _LONGEST_SECONDS:
            return timedelta(seconds=seconds)
    raise PrimeError(
        f"{text[:80]!r} is not an interval from a second to a year; write it as 30s, 10m or 1h30m."
    )


def _moment(text: str, now: datetime) -> datetime:
    """Local time unless it names a zone. A time of day is the next such."""
    if (found := _TWELVE_HOURS.fullmatch(text)) and not found[1].endswith(":"):
        hour = int(found[2]) % 12 + 12 * (found[4].lower() == "p")
        text = f"{found[1]}{hour:02}{found[3] or ':00'}"
    try:
        if re.match(r"\d\d?:", text):
            today = now.astimezone().date()
            clock = time.fromisoformat(text if text[2:3] == ":" else f"0{text}")
            moments = (datetime.combine(today + timedelta(days), clock) for days in range(3))
            return next(m.astimezone(UTC) for m in moments if m.astimezone(UTC) > now)
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise PrimeError(
            f"{text[:80]!r} is not a time; write it as 14:30 or 2030-01-31T14:30."
        ) from None


def _next_match(expression: str, now: datetime) -> datetime | None:
    from cronsim import CronSim, CronSimError

    try:
        if len(expression.split()) != 5:
            raise CronSimError("It needs five fields")
        matches = CronSim(expression, now.astimezone().replace(tzinfo=None))
        # On the night that clocks go back, a local time can lie in the past.
        return next((m.astimezone(UTC) for m in matches if m.astimezone(UTC) > now), None)
    except (CronSimError, ValueError) as error:
        raise PrimeError(
            f"{expression[:80]!r} is not a cron expression ({str(error).lower()}); "
            "write it as `0 9 * * 1-5` for 9:00 on weekdays."
        ) from None
