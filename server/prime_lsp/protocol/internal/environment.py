"""What a session takes from the client that prompts it."""

import math
from typing import Self

from pydantic import Field

from prime_lsp.protocol.base import Model


class ProcessSettings(Model):
    """The default leaves limits, priority and processors as they are."""

    umask: int = 0o022
    nice: int | None = None
    limits: dict[str, tuple[int, int]] = Field(default_factory=dict)
    """Soft and hard, by the name after `RLIMIT_`. A negative one is unlimited."""
    cpus: list[int] = Field(default_factory=list)

    def exceeds(self, other: Self) -> bool:
        """Whether a process with `other` could not take these: it cannot regain what it gave up."""
        if self.nice is not None and other.nice is not None and self.nice < other.nice:
            return True
        shared = self.limits.keys() & other.limits.keys()
        return any(_hard(self.limits[name]) > _hard(other.limits[name]) for name in shared)


class Environment(Model):
    env: dict[str, str] = Field(default_factory=dict)
    earlier: dict[str, str] = Field(default_factory=dict)
    """Variables that only earlier prompts had. They serve to reach models; cells never get them."""
    process: ProcessSettings = Field(default_factory=ProcessSettings)
    from_login_shell: bool = False
    """The session's own variables are not known, and these stand in for them."""

    @property
    def for_models(self) -> dict[str, str]:
        """So that an editor without a key does not take a shell's away."""
        return self.earlier | self.env


class Environments(Model):
    by_root: dict[str, Environment]


def _hard(limit: tuple[int, int]) -> float:
    return math.inf if limit[1] < 0 else limit[1]
