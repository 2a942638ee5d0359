"""The variables and umask that the user's login shell sets."""

import getpass
import logging
import os
import pwd
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from prime_lsp.protocol.internal.environment import Environment

_TIMEOUT_SECONDS = 10
_MOST_BYTES = 16 * 2**20
_MARK = "prime-lsp-environment:"
_REPORT = (
    f"import json, os; print({_MARK!r}, "
    "json.dumps(dict(env=dict(os.environ), process=dict(umask=os.umask(0)))))"
)

logger = logging.getLogger(__name__)


async def login_environment() -> Environment:
    """The shell is interactive too, since many people set their PATH and keys in its rc file.

    It starts at home with almost no variables, so that nothing of any project gets in.
    """
    shell = os.environ.get("SHELL") or _account_shell()
    user = getpass.getuser()
    bare = {"HOME": str(Path.home()), "USER": user, "LOGNAME": user, "SHELL": shell}
    bare |= {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "LANG": "C.UTF-8"}
    try:
        with anyio.fail_after(_TIMEOUT_SECONDS):
            found = Environment.model_validate_json(await _report_of(shell, bare))
    except (OSError, ValueError, anyio.IncompleteRead, anyio.DelimiterNotFound) as error:
        logger.warning("The login shell %s gave no variables: %s", shell, type(error).__name__)
        found = Environment(env=bare)
    found.from_login_shell = True
    return found


def _account_shell() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    return "/bin/sh"


async def _report_of(shell: str, env: dict[str, str]) -> bytes:
    """Start-up files print what they like, and may leave programs that hold the output open."""
    command = [shell, "-l", "-i", "-c", shlex.join([sys.executable, "-I", "-S", "-c", _REPORT])]
    process = await anyio.open_process(
        command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=env["HOME"],
        env=env,
        umask=0o022,
        start_new_session=True,
    )
    try:
        assert process.stdout
        output = BufferedByteReceiveStream(process.stdout)
        await output.receive_until(_MARK.encode(), _MOST_BYTES)
        return await output.receive_until(b"\n", _MOST_BYTES)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with anyio.move_on_after(1, shield=True):
            await process.aclose()
