"""What a benchmark reports, and the measurements that several share."""

import time
from contextlib import contextmanager
from dataclasses import dataclass

from support.model import ModelServer
from support.prime import Prime


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    target: float | None = None
    """The most that it may be."""

    def row(self):
        target = "" if self.target is None else f"{self.target:,g} {self.unit}"
        missed = " (missed)" if self.target is not None and self.value > self.target else ""
        digits = 0 if self.value >= 100 or self.value == int(self.value) else 1 + (self.value < 10)
        return f"| {self.name} | {self.value:,.{digits}f} {self.unit}{missed} | {target} |"


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


@contextmanager
def installation(folder):
    """A `Prime` with a scripted model of its own."""
    with ModelServer() as model:
        model.rules = None
        prime = Prime(folder, model)
        try:
            yield prime
        finally:
            prime.close()
