"""Run a command as on a Linux that lacks something: `python without.py WHAT COMMAND...`.

`supervisor` is as on WSL with mirrored networking, and `socket-copies` as in a Docker container.
"""

import ctypes
import errno
import os
import struct
import sys

LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL, ALLOW = 0x00050000, 0x7FFF0000
FAILING = {
    "landlock": (444, errno.ENOSYS),
    "supervisor": ({"x86_64": 317, "aarch64": 277}[os.uname().machine], errno.EBUSY),
    "socket-copies": (438, errno.EPERM),
}
NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2

if __name__ == "__main__":
    call, error = FAILING[sys.argv[1]]
    steps = [
        (LOAD_NUMBER, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 1, call),
        (RETURN, 0, 0, FAIL | error),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(SET_SECCOMP, ctypes.c_ulong(FILTER), program) == 0
    os.execv(sys.argv[2], sys.argv[2:])
