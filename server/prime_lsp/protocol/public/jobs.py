"""Jobs: commands that an agent leaves running beside its conversation."""

from typing import Literal

from prime_lsp.protocol.base import Done, Model, SessionParams
from prime_lsp.protocol.command import Command, Slash
from prime_lsp.protocol.public.unattended import LineParams

JobState = Literal["running", "exited", "stopped", "lost"]


class JobInfo(Model):
    id: str
    session_id: str
    """The agent that started it."""
    name: str
    command: str
    """Never trusted."""
    state: JobState = "running"
    """`lost`: it ended with its session's worker, in a crash, an upgrade or a shutdown."""
    exit_code: int | None = None
    """Set once it has exited. Negative for a signal."""
    started_at: str

    @property
    def label(self) -> str:
        if self.state == "exited" and self.exit_code is not None and self.exit_code < 0:
            return f"was ended by signal {-self.exit_code}"
        if self.state == "exited":
            return f"exited with status {self.exit_code}"
        return "ended with prime-lsp" if self.state == "lost" else self.state


class Jobs(Done):
    jobs: list[JobInfo]
    """Of the agent and its descendants: those that run, then the latest that have ended."""


class JobParams(SessionParams):
    job: str
    """Its id or its name."""


class JobOutput(Model):
    job: JobInfo
    text: str
    """The end of its output, as plain text. Never trusted."""


JOBS = Command(
    "prime.jobs",
    LineParams,
    Jobs,
    "List the jobs, show one's output, or stop it.",
    Slash("jobs", "line", "[NAME|stop NAME]"),
    repeatable=True,
)
JOB_OUTPUT = Command(
    "prime.jobs.output", JobParams, JobOutput, "Get the end of a job's output.", repeatable=True
)
STOP_JOB = Command(
    "prime.jobs.stop", JobParams, Done, "Stop a job and all its processes.", repeatable=True
)
