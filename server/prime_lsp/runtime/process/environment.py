"""A kernel's variables and process settings, which follow those of the session."""

import os
import sys
import tempfile
import time
from typing import Any

from prime_lsp.runtime.process import limits


class SessionEnvironment:
    def __init__(self) -> None:
        self.given = dict(os.environ)
        """The variables as the session last gave them."""
        self.import_path: list[str] = []
        """The entries of `sys.path` that come from `PYTHONPATH`."""
        self._process: dict[str, Any] = {}

    def take(self, env: dict[str, str], process: dict[str, Any]) -> None:
        """A variable that a cell has set keeps the cell's value."""
        for name in self.given.keys() | env.keys():
            if os.environ.get(name) != self.given.get(name):
                continue
            if name in env:
                os.environ[name] = env[name]
            else:
                del os.environ[name]
        self.given = env
        time.tzset()
        tempfile.tempdir = None
        self._follow_python_path(env.get("PYTHONPATH", ""))
        if process != self._process:
            limits.apply(process)
            self._process = process

    def _follow_python_path(self, value: str) -> None:
        """Its entries go beside the working directory's, after the standard library."""
        others = [entry for entry in sys.path if entry not in self.import_path]
        wanted = map(os.path.abspath, filter(None, value.split(os.pathsep)))
        self.import_path = [entry for entry in wanted if entry not in others]
        at = others.index("") + 1 if "" in others else len(others)
        sys.path[:] = [*others[:at], *self.import_path, *others[at:]]
