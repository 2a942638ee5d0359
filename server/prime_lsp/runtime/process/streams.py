"""Standard output and error, which no cell can take away from the next."""

import io
import os
import sys
from contextlib import suppress

_NAMES = {1: "stdout", 2: "stderr"}


class Streams:
    def __init__(self) -> None:
        self._pipe = os.dup(1)
        self._open = {descriptor: _unbuffered(descriptor) for descriptor in _NAMES}
        self.restore()

    def switch(self, fifo: str) -> int:
        """Write to that pipe from now on. Gives the former one, which the caller must close."""
        former, self._pipe = self._pipe, os.open(fifo, os.O_WRONLY)
        for descriptor in _NAMES:
            os.dup2(self._pipe, descriptor)
        return former

    def restore(self) -> None:
        """Undo whatever closed, detached or redirected them."""
        for descriptor, name in _NAMES.items():
            with suppress(AttributeError, OSError, ValueError):
                getattr(sys, name).flush()
            # A wrapper that a cell put around the buffer closes it when it is dropped.
            setattr(sys, name, self._open[descriptor])
            os.dup2(self._pipe, descriptor)
            try:
                self._open[descriptor].flush()
            except ValueError:
                self._open[descriptor] = _unbuffered(descriptor)
            for alias in (name, f"__{name}__"):
                setattr(sys, alias, self._open[descriptor])


def _unbuffered(descriptor: int) -> io.TextIOWrapper:
    raw = io.FileIO(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
