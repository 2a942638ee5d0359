"""A keeper that starts from nothing, for the stock provisioner."""

import os
import socket
import sys

from prime_lsp.runtime.process import keeper
from prime_lsp.runtime.process.request import Request


def _serve(request: Request) -> None:
    from prime_lsp.runtime.process.startup import preload, serve

    serve(preload(os.path.join(request.snapshots, "ipython")), request)


if __name__ == "__main__":
    _connection = socket.socket(fileno=int(sys.argv[1]))
    keeper.keep(_connection, Request.receive(_connection), _serve)
