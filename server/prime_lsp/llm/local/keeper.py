"""A program that runs COMMAND for as long as any process holds a shared lock on USERS.

The system drops a process's locks however it ends, so the server outlives its last user by
moments at most. Usage: keeper.py USERS COMMAND...
"""

import ctypes
import fcntl
import signal
import subprocess
import sys
import threading

_PR_SET_PDEATHSIG = 1
_SECONDS_TO_STOP = 3


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def keep(users: str, command: list[str]) -> None:
    server = subprocess.Popen(command, preexec_fn=_die_with_parent)
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())

    def stop_when_unused() -> None:
        # The lock is held until this process ends, so a newcomer never meets a dying server.
        with open(users, "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            server.terminate()
            threading.Event().wait(_SECONDS_TO_STOP)
            server.kill()
            threading.Event().wait()

    threading.Thread(target=stop_when_unused, daemon=True).start()
    server.wait()


if __name__ == "__main__":
    keep(sys.argv[1], sys.argv[2:])
