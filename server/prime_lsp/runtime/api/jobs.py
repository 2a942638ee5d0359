"""Commands that run beside the conversation."""

import builtins
import os
import re
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from prime_lsp.runtime.api.rlm import MessagePending
from prime_lsp.runtime.bridge import HostError, call

__all__ = ["jobs"]

_SILENCE_SECONDS = 600
_SEARCHED_AGAIN = 16_384
"""How much earlier output a match may start in."""


class JobEnded(HostError):
    """The job ended before its output matched."""


@dataclass
class Job:
    """A handle, which holds across restarts. `state` and `exit_code` are as it last saw them."""

    name: str
    id: str = field(repr=False)
    command: str
    state: str
    exit_code: int | None
    _searched: dict[str, tuple[int, str]] = field(default_factory=dict, repr=False, compare=False)
    """For each pattern: how much output was fetched, and what of that follows its last match."""

    async def wait(
        self, pattern: str | re.Pattern[str] | None = None, timeout: float | None = None
    ) -> int | str | None:
        """Wait until the job ends, and return its exit status. The cell's time limit stands still.

        With a regular expression, wait until the output matches, and return the line. The same
        pattern again waits for a later match. Raises jobs.JobEnded if the job ends first.

        Raises TimeoutError after `timeout` seconds, or with a pattern and no timeout after ten
        minutes with no output, and rlm.MessagePending if the user steers you meanwhile.
        """
        if pattern is None:
            await self._hear(None, timeout)
            if self.state == "running":
                raise await self._timed_out("has not ended")
            return self.exit_code
        regex = re.compile(pattern, re.MULTILINE) if isinstance(pattern, str) else pattern
        offset, text = self._searched.get(regex.pattern, (0, ""))
        deadline = time.monotonic() + (_SILENCE_SECONDS if timeout is None else timeout)
        is_first = True
        while not (match := regex.search(text)):
            if self.state != "running" and not is_first:
                raise JobEnded(f"{self.name} has ended ({self._ending}).{await self._last_lines()}")
            if time.monotonic() >= deadline and not is_first:
                raise await self._timed_out(f"has not printed {regex.pattern!r}")
            news = await self._hear(offset, max(deadline - time.monotonic(), 0))
            offset, text, is_first = news["offset"], text[-_SEARCHED_AGAIN:] + news["text"], False
            if news["text"] and timeout is None:
                deadline = time.monotonic() + _SILENCE_SECONDS
        self._searched[regex.pattern] = (offset, text[match.end() :][-_SEARCHED_AGAIN * 4 :])
        start = text.rfind("\n", 0, match.start()) + 1
        return text[start : match.end()].rstrip("\n") + (
            "" if match[0].endswith("\n") else text[match.end() :].partition("\n")[0]
        )

    async def output(self, lines: int | None = None) -> str:
        """What it has printed, or its last `lines`. The last million characters are kept."""
        text = str(await call("jobs.output", job=self.id))
        return text if lines is None else "".join(deque(text.splitlines(keepends=True), lines))

    async def stop(self) -> None:
        """End it and all its processes: with SIGTERM, and three seconds later with SIGKILL."""
        await call("jobs.stop", job=self.id)
        await self._hear(None, 0)

    async def keep(self) -> None:
        """Let a command that passed a cell's time limit go on after this turn."""
        await call("jobs.keep", job=self.id)

    @property
    def _ending(self) -> str:
        return self.state if self.exit_code is None else f"exit status {self.exit_code}"

    async def _hear(self, offset: int | None, timeout: float | None) -> dict[str, Any]:
        news: dict[str, Any] = await call("jobs.wait", job=self.id, offset=offset, timeout=timeout)
        self.state, self.exit_code = news["job"]["state"], news["job"]["exit_code"]
        if news["is_steered"] and self.state == "running":
            raise MessagePending("The user has sent a message. End the cell to read it.")
        return news

    async def _timed_out(self, what: str) -> TimeoutError:
        return TimeoutError(f"{self.name} {what}, and goes on.{await self._last_lines()}")

    async def _last_lines(self) -> str:
        text = (await self.output(20))[-2_000:].rstrip()
        return f" Its last output:\n{text}" if text else " It has printed nothing."


class Jobs:
    """Run a server, a watcher or a training run beside the conversation.

    job = await jobs.start("npm run dev", name="dev")
    await job.wait("ready on")
    print(await job.output(20))
    await job.stop()

    A job has a cell's rights, and outlives its cell, your turn and restarts of the kernel. When it
    ends by itself, a message wakes you.
    """

    JobEnded = JobEnded

    async def start(self, command: str, name: str | None = None) -> Job:
        """Run a bash command in the cell's directory, with its variables. It returns at once."""
        here = {"cwd": os.getcwd(), "env": dict(os.environ)}
        return _job(await call("jobs.start", command=command, name=name, **here))

    async def get(self, name: str) -> Job:
        """The running job of that name, or else the last that had it."""
        return _job(await call("jobs.get", job=name))

    async def list(self) -> builtins.list[Job]:
        """Those that run, and then the last that have ended."""
        return [_job(found) for found in await call("jobs.list")]

    def __repr__(self) -> str:
        return "<jobs: start, get, list>"


def _job(found: dict[str, Any]) -> Job:
    return Job(*(found[key] for key in ("name", "id", "command", "state", "exit_code")))


jobs = Jobs()
