"""Starting the fork server. The daemon does so first of all, so this module imports little."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from prime_lsp.settings.installation import python_variables
from prime_lsp.settings.paths import Paths

PYTHON = [sys.executable, "-P", "-X", "utf8"]
"""Without the working directory on the path, where a project's files could pose as ours."""

_NEEDED_BY_PYTHON = ("HOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


def script(name: str) -> list[str]:
    """The command for a script of `runtime/process`, which no project or variable can alter."""
    file = Path(__file__).parents[1] / "runtime" / "process" / f"{name}.py"
    return [sys.executable, "-I", "-S", str(file)]


def fork_socket(paths: Paths) -> Path:
    return paths.run / "fork.sock"


def clean_environment() -> dict[str, str]:
    """A process's first environment stays readable in `/proc`, so it must hold no key."""
    needed = {name: os.environ[name] for name in _NEEDED_BY_PYTHON if name in os.environ}
    return needed | python_variables()


def start_fork_server(paths: Paths) -> None:
    """Returns at once. The socket takes callers from now on, and they wait while IPython loads."""
    if sys.platform != "linux":
        return
    # The other end is never closed here, so the server runs for as long as this process does.
    lifeline, _held = os.pipe()
    for closed in paths.run.glob("py-*.sock"):  # A project's fork server ends with ours.
        closed.unlink(missing_ok=True)
    fresh = paths.run / f"fork-{os.getpid()}.sock"
    fresh.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(fresh))
        listener.listen(1024)
        arguments = [str(listener.fileno()), str(paths.token_file), str(paths.run / "ipython")]
        subprocess.Popen(
            [*PYTHON, "-m", "prime_lsp.runtime.process.fork_server", *arguments],
            stdin=lifeline,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            cwd="/",
            env=clean_environment(),
            start_new_session=True,
        )
    os.close(lifeline)
    fresh.replace(fork_socket(paths))
