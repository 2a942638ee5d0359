"""This copy of prime-lsp: where its code is imported from, and whether it is newer than another.

The command imports this before anything else, so it uses only the standard library.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from prime_lsp import __version__

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def ignore_python_path() -> None:
    """`PYTHONPATH` is meant for the user's project, whose libraries must not replace ours.

    The variable stays set, for the project's programs.
    """
    foreign = _python_path() - {os.path.dirname(_PACKAGE)}
    # Python lists each folder once, so an entry may stand for one of the interpreter's own.
    foreign -= _interpreter_folders() if foreign else set()
    sys.path[:] = [entry for entry in sys.path if entry not in foreign]


def python_variables() -> dict[str, str]:
    """What a new Python process needs in order to import the same prime-lsp as this one."""
    names = ("PYTHONHOME", "PYTHONPYCACHEPREFIX", "PYTHONUSERBASE")
    variables = {name: os.environ[name] for name in names if name in os.environ}
    if (holder := os.path.dirname(_PACKAGE)) in _python_path():
        variables["PYTHONPATH"] = holder
    return variables


def build() -> dict[str, Any]:
    """Identifies the code that is on disk now. The fields are those of `protocol.daemon.Build`."""
    return {"version": __version__, "installed": _installed(), "digest": _digest()}


def is_newer_than(other: Mapping[str, Any] | None) -> bool:
    """Whether this code should replace a daemon of that build. 0.1.0 reports none.

    Within one version, the code that was installed last wins, unless it is the same code.
    """
    if other is None:
        return True
    ours, theirs = _release(__version__), _release(other["version"])
    if ours != theirs:
        return ours > theirs
    return bool(_installed() > other["installed"] and _digest() != other["digest"])


def is_same_as(other: Mapping[str, Any]) -> bool:
    return bool(_digest() == other["digest"])


def _python_path() -> set[str]:
    value = os.environ.get("PYTHONPATH")
    return set(map(os.path.abspath, value.split(os.pathsep))) if value else set()


def _interpreter_folders() -> set[str]:
    import site

    library = os.path.dirname(os.__file__)
    extensions = os.path.join(library, "lib-dynload")
    return {library, extensions, *site.getsitepackages(), site.getusersitepackages()}


def _sources() -> Iterator[str]:
    for folder, below, names in os.walk(_PACKAGE):
        below[:] = sorted(name for name in below if name != "__pycache__")
        yield from (f"{folder}/{name}" for name in sorted(names) if name.endswith((".py", ".md")))


def _installed() -> float:
    """By change time, because installers and archives keep old modification times."""
    latest = 0.0
    for file in _sources():
        with suppress(FileNotFoundError):  # An upgrade is under way.
            latest = max(latest, os.stat(file).st_ctime)
    return latest


def _digest() -> str:
    import hashlib

    digest = hashlib.sha256()
    for file in _sources():
        with suppress(FileNotFoundError), open(file, "rb") as source:
            digest.update(os.fsencode(file.removeprefix(_PACKAGE)) + b"\0" + source.read())
    return digest.hexdigest()


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdigit())
