"""The daemon's process: `python -m prime_lsp.daemon CONFIG_DIR STATE_DIR LOCK_FD SOCKET_FD`."""

import os
import sys
from pathlib import Path


def main() -> None:
    # Leave the starter's process tree, which an editor may kill as a whole.
    if os.fork():
        os._exit(0)

    from prime_lsp.settings.process import reset_for_daemon

    reset_for_daemon()

    from prime_lsp.kernel.launch import start_fork_server
    from prime_lsp.settings.paths import Paths

    config_dir, state_dir, lock, listener = sys.argv[1:]
    paths = Paths(Path(config_dir), Path(state_dir))
    inherited = [int(lock), int(listener)]
    for descriptor in inherited:
        os.set_inheritable(descriptor, False)
    start_fork_server(paths)
    paths.make_private()

    from prime_lsp.settings.installation import build
    from prime_lsp.worker.fork_server import WorkerForkServer

    code = build()
    fork_server = WorkerForkServer.fork(paths, code)

    from prime_lsp.daemon.app import run

    run(paths, int(listener), fork_server, code)


if __name__ == "__main__":
    main()
