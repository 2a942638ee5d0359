"""The proof that a caller of a fork server is a worker and not a cell."""

import fcntl
import os
import socket


def is_shown(connection: socket.socket, token_file: str) -> bool:
    """The proof is the token's file, open for reading, so that the token stays out of memory."""
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
    if not descriptors:
        return False
    (proof,) = descriptors
    # The sandbox lets a cell open any file as a mere path, or with neither right.
    readable = fcntl.fcntl(proof, fcntl.F_GETFL) & (os.O_PATH | os.O_ACCMODE) == os.O_RDONLY
    genuine = os.path.samestat(os.fstat(proof), os.stat(token_file))
    os.close(proof)
    return readable and genuine
