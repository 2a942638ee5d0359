"""Giving a process the umask, resource limits, priority and processors of a session.

As a script, `limits.py JSON COMMAND...` runs the command with them. So it imports only the
standard library.
"""

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from typing import Any


def apply(settings: dict[str, Any]) -> None:
    """`settings` is a `ProcessSettings`. What this process may not have is granted in part."""
    os.umask(settings["umask"])
    for name, wanted in settings["limits"].items():
        number = getattr(resource, f"RLIMIT_{name}")
        most = resource.getrlimit(number)[1]
        soft, hard = (most if most >= 0 and not 0 <= value <= most else value for value in wanted)
        with suppress(ValueError, OSError):
            resource.setrlimit(number, (soft, hard))
    if settings["nice"] is not None:
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, settings["nice"])
    if settings["cpus"] and sys.platform == "linux":
        with suppress(OSError):
            os.sched_setaffinity(0, settings["cpus"])


if __name__ == "__main__":
    apply(json.loads(sys.argv[1]))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    # The shell finds the program, or says why it cannot.
    os.execv("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *sys.argv[2:]])
