"""The two ways to get a kernel's process. Each gives a connection to that kernel's keeper."""

import socket
import subprocess
import sys

from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from prime_lsp.kernel.launch import PYTHON, clean_environment, fork_socket, start_fork_server
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.settings.paths import Paths

NO_FORK_VARIABLE = "PRIME_LSP_NO_FORK"
"""Set in a session's environment, it has Linux start kernels the way other systems do."""


async def start_keeper(
    spec: KernelSpec, wrapper: list[str], output: int
) -> tuple[socket.socket, LocalProvisioner | None]:
    """With the provisioner that must reap it, unless it is the fork server's child."""
    if sys.platform == "linux" and not spec.env.get(NO_FORK_VARIABLE):
        try:
            return _fork(spec.paths), None
        except (FileNotFoundError, ConnectionError):
            start_fork_server(spec.paths)
            return _fork(spec.paths), None
    ours, theirs = socket.socketpair()
    provisioner = LocalProvisioner()
    with theirs:
        await provisioner.launch_kernel(
            [*wrapper, *PYTHON, "-m", "prime_lsp.runtime.process.standalone", str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[theirs.fileno()],
            cwd="/",
            env=clean_environment(),
        )
    return ours, provisioner


def _fork(paths: Paths) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(fork_socket(paths)))
        with paths.token_file.open("rb") as proof:
            socket.send_fds(connection, [b"t"], [proof.fileno()])
    except OSError:
        connection.close()
        raise
    return connection
