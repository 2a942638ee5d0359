"""What a process inherits besides variables: umask, resource limits, priority and processors.

A client's go to the sessions that it prompts. `runtime/process/limits.py` applies them.
"""

import os
import resource
import signal
import sys
from contextlib import suppress
from typing import Any

_LIMITS = ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "STACK")
_RAISED_FOR_DAEMON = ("AS", "CPU", "DATA", "FSIZE", "NOFILE", "NPROC")


def current() -> dict[str, Any]:
    """The fields of `protocol.environment.ProcessSettings`."""
    umask = os.umask(0o077)
    os.umask(umask)
    return {
        "umask": umask,
        "nice": os.getpriority(os.PRIO_PROCESS, 0),
        "limits": {name: resource.getrlimit(_number(name)) for name in _LIMITS},
        "cpus": sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else [],
    }


def reset_for_daemon() -> None:
    """Reset what the starting shell set, as far as a process can. What we store is owner-only."""
    os.umask(0o077)
    for name in _RAISED_FOR_DAEMON:
        hard = resource.getrlimit(_number(name))[1]
        with suppress(ValueError):  # macOS reports a hard limit on files that it does not grant.
            resource.setrlimit(_number(name), (hard, hard))
    if sys.platform == "linux":
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def _number(name: str) -> int:
    number: int = getattr(resource, f"RLIMIT_{name}")
    return number
