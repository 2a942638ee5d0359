"""A system call that is being held, and what can be learnt about its caller."""

import ctypes
import errno
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prime_lsp.supervision.access import Need

CURRENT_FOLDER = -100
"""`AT_FDCWD`."""

_PAGE = _LONGEST_PATH = 4096
_OPEN_PROCESS, _GET_DESCRIPTOR = 434, 438

_libc = ctypes.CDLL(None, use_errno=True)
_buffer = ctypes.create_string_buffer(2**16)
_local, _remote = (ctypes.c_size_t * 2)(ctypes.addressof(_buffer), 0), (ctypes.c_size_t * 2)()
_ONE, _ZERO = ctypes.c_ulong(1), ctypes.c_ulong(0)


class Opened(NamedTuple):
    """A descriptor that the supervisor opened for the caller."""

    descriptor: int
    flags: int


Answer = None | int | Opened | Callable[[], int]
"""None lets the call through. A function may block, so it runs in a thread."""


class Undecided(Exception):
    """The call is held, and is handled again once the worker has answered."""

    def __init__(self, need: Need) -> None:
        self.need = need


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def signed(argument: int) -> int:
    """An argument of type `int`."""
    return (argument + 2**31) % 2**32 - 2**31


class Call:
    __slots__ = ("arguments", "id", "number", "thread")

    def __init__(self, notification: tuple[int, ...]) -> None:
        self.id, self.thread, self.number = notification[:3]
        self.arguments = notification[3:]

    def read(self, address: int, size: int) -> bytes:
        size = min(size, len(_buffer))
        self._transfer(_libc.process_vm_readv, address, size)
        return ctypes.string_at(_buffer, size)

    def write(self, address: int, data: bytes) -> None:
        ctypes.memmove(_buffer, data, len(data))
        self._transfer(_libc.process_vm_writev, address, len(data))

    def string(self, address: int) -> str:
        """Read a page at a time, since the next one may not be mapped."""
        text = b""
        while len(text) < _LONGEST_PATH:
            size = _PAGE - (address + len(text)) % _PAGE
            self._transfer(_libc.process_vm_readv, address + len(text), size)
            _buffer[size] = b"\0"
            text += (part := _buffer.value)
            if len(part) < size:
                return os.fsdecode(text)
        raise failure(errno.ENAMETOOLONG)

    def absolute(self, folder: int, name: str) -> str:
        """A name as this process must spell it. Links are not resolved."""
        if not name.startswith("/"):
            return f"{self.target(folder)}/{name}"
        if name.startswith(("/proc/self/", "/proc/thread-self/", "/dev/fd/", "/dev/std")):
            for alias, meaning in _ALIASES:
                if name.startswith(alias):
                    return f"/proc/{self.thread}/{meaning}{name[len(alias) :]}"
        return name

    def resolve(self, folder: int, name: str, *, follow: bool = False) -> str:
        """The real path of a name that need not exist, in a folder that does."""
        if not name:
            raise failure(errno.ENOENT)
        path = self.absolute(folder, name)
        parent, _, last = path.rstrip("/").rpartition("/")
        if last in ("", ".", "..") or (follow and os.path.islink(path)):
            return os.path.realpath(path)
        descriptor = os.open(parent or "/", os.O_PATH | os.O_DIRECTORY)
        try:
            return f"{path_of(descriptor).rstrip('/')}/{last}"
        finally:
            os.close(descriptor)

    def target(self, descriptor: int) -> str:
        """What one of the caller's descriptors refers to."""
        number = signed(descriptor)
        link = "cwd" if number == CURRENT_FOLDER else f"fd/{number}"
        try:
            return os.readlink(f"/proc/{self.thread}/{link}")
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def copy_socket(self, descriptor: int) -> socket.socket | None:
        """None where that is forbidden, as it is in a Docker container."""
        try:
            process = _open_process(self.thread)
        except OSError:
            process = _open_process(int(self._status("Tgid")))
        copy = _libc.syscall(_GET_DESCRIPTOR, process, signed(descriptor), 0)
        os.close(process)
        if copy < 0:
            return None
        try:
            return socket.socket(fileno=copy)
        except OSError:  # It is no socket, so the call will fail by itself.
            os.close(copy)
            return None

    def protocol(self, descriptor: int) -> str:
        """Of a socket, such as `TCP` or `UDPv6`."""
        try:
            link = f"/proc/{self.thread}/fd/{signed(descriptor)}"
            return os.getxattr(link, "system.sockprotoname").rstrip(b"\0").decode()
        except OSError:
            raise failure(errno.ENOTSOCK) from None

    @property
    def umask(self) -> int:
        return int(self._status("Umask"), 8)

    @property
    def executable(self) -> str:
        return os.readlink(f"/proc/{self.thread}/exe")

    @property
    def program(self) -> str:
        """Its name for the user, which for a script is the script's."""
        with suppress(OSError):
            process = Path("/proc", self._status("Tgid"))
            start = (process / "comm").read_bytes().rstrip(b"\n")  # At most 15 bytes.
            words = map(os.path.basename, (process / "cmdline").read_bytes().split(b"\0")[:2])
            whole = (word for word in words if len(start) == 15 and word.startswith(start))
            return next(whole, start).decode(errors="replace")
        return "A program"

    def _status(self, name: str) -> str:
        return status_of(self.thread, name)

    def _transfer(self, function: Callable[..., int], address: int, size: int) -> None:
        _remote[0] = address
        _remote[1] = _local[1] = size
        if function(self.thread, _local, _ONE, _remote, _ONE, _ZERO) != size:
            raise failure(errno.EACCES if ctypes.get_errno() == errno.EPERM else errno.EFAULT)


_ALIASES = (
    *(("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/")),
    *(("/dev/stdin", "fd/0"), ("/dev/stdout", "fd/1"), ("/dev/stderr", "fd/2")),
)


def _open_process(pid: int, flags: int = 0) -> int:
    """conda-forge's builds of Python lack `os.pidfd_open`."""
    if (handle := _libc.syscall(_OPEN_PROCESS, pid, flags)) < 0:
        raise failure(ctypes.get_errno())
    return int(handle)


def status_of(thread: int, name: str) -> str:
    with open(f"/proc/{thread}/status", "rb") as file:
        return file.read().partition(f"\n{name}:".encode())[2].split()[0].decode()


def path_of(descriptor: int) -> str:
    return os.readlink(f"/proc/self/fd/{descriptor}")
