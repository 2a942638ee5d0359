"""The Linux system calls that Python does not wrap: Landlock, capabilities and `prctl`.

As a script, `linux.py READ... -- WRITE... -- SOCKET... -- COMMAND...` runs the command confined to
those paths. So it imports only the standard library.
"""

import ctypes
import os
import signal
import stat
import struct
import sys

_libc = ctypes.CDLL(None, use_errno=True)

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _PORT = 1, 1, 2
_SET_PDEATHSIG, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 1, 36, 38

_WRITE_FILE, _READ_FILE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 14
_CHANGE_DIRECTORY = sum(1 << bit for bit in range(4, 14))
"""Remove, make, link and rename entries of every kind."""
_MAKE_DEVICE = 1 << 6 | 1 << 11
_REACH_SOCKET, _CONNECT_TCP = 1 << 16, 1 << 1
_ABSTRACT_SOCKETS, _SIGNALS = 1 << 0, 1 << 1

_CAPABILITIES_V3 = 0x20080522
_ORDINARY_CAPABILITIES = sum(1 << bit for bit in (0, 1, 3, 4, 5, 6, 7, 10, 13))
"""Owning files, signalling, changing user and using the network."""


def adopt_orphans() -> None:
    """Descendants whose parent ends become children of this process."""
    _prctl(_SET_CHILD_SUBREAPER, 1)


def end_with_parent() -> None:
    _prctl(_SET_PDEATHSIG, signal.SIGKILL)


def confine(read: list[str], write: list[str], sockets: list[str] | None = None) -> None:
    """Limit this thread and all that it starts to these paths, for good.

    With `sockets`, no supervisor judges connections. Then, as far as this Linux can, it reaches
    only those Unix sockets, and no port below 1024, where the web and SSH are.
    """
    version = _syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)
    on_files = _READ_FILE | _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    handled = on_files | _CHANGE_DIRECTORY
    is_alone = sockets is not None
    on_sockets = _REACH_SOCKET if is_alone and version >= 9 else 0
    on_ports = _CONNECT_TCP if is_alone and version >= 4 else 0
    scopes = (_SIGNALS | (_ABSTRACT_SOCKETS if is_alone else 0)) if version >= 6 else 0
    attributes = struct.pack("QQQ", handled | on_sockets, on_ports, scopes)
    ruleset = _syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    for path in read:
        _allow(ruleset, path, _READ_FILE, _READ_FILE)
    for path in write:
        _allow(ruleset, path, on_files, handled & ~_MAKE_DEVICE)
    for path in (sockets or ()) if on_sockets else ():
        _allow(ruleset, path, on_sockets, on_sockets)
    for port in range(1024, 65536) if on_ports else ():
        _libc.syscall(_ADD_RULE, ruleset, _PORT, struct.pack("QQ", on_ports, port), 0)
    _drop_capabilities()
    _prctl(_SET_NO_NEW_PRIVS, 1)
    _syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, on_file: int, on_directory: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return  # What is missing or out of reach needs no rule.
    try:
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISLNK(mode):
            rights = on_directory if stat.S_ISDIR(mode) else on_file
            _syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


def _drop_capabilities() -> None:
    """With all of root's powers, a cell could read other processes in spite of Landlock."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_V3, 0))
    sets = (ctypes.c_uint32 * 6)()
    _checked(_libc.capget(header, sets))
    kept = [low & _ORDINARY_CAPABILITIES for low in sets[:3]]
    _checked(_libc.capset(header, (ctypes.c_uint32 * 6)(*kept)))


def _syscall(*arguments: int | bytes | None) -> int:
    return _checked(_libc.syscall(*(ctypes.c_long(a) if type(a) is int else a for a in arguments)))


def _prctl(option: int, value: int) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _run_confined(arguments: list[str]) -> None:
    words = iter(arguments)
    read, write, sockets = (list(iter(words.__next__, "--")) for _ in range(3))
    command = list(words)
    confine(read, write, sockets)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    _run_confined(sys.argv[1:])
