"""A mode's rights in the terms of each operating system."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from prime_lsp.kernel.launch import script
from prime_lsp.kernel.sandbox.policy import SANDBOX_EXEC, Rights


def wrapper(rights: Rights) -> list[str]:
    """What goes before a command to confine it."""
    if sys.platform == "darwin":
        return sandbox_exec_command(rights)
    rules = landlock_rules(rights)
    return [*script("linux"), *rules["read"], "--", *rules["write"], "--"]


def landlock_rules(rights: Rights) -> dict[str, list[str]]:
    writable = (path for root in rights.writable for path in _around(root, rights.protected))
    return {
        "read": list(_around(Path("/"), [rights.hidden])),
        "write": [*writable, *map(str, rights.own)],
    }


def _around(root: Path, excluded: Sequence[Path]) -> Iterator[str]:
    """The largest trees that cover `root` but for `excluded`. Landlock has no rule that denies."""
    prefix = os.path.join(root, "")
    if any(prefix.startswith(os.path.join(path, "")) for path in excluded):
        return
    below = [path for path in excluded if str(path).startswith(prefix)]
    if not below:
        yield str(root)
        return
    on_the_way = {path.relative_to(root).parts[0] for path in below}
    try:
        names = os.listdir(root)
    except OSError:
        names = []
    yield from (prefix + name for name in names if name not in on_the_way)
    for name in on_the_way:
        yield from _around(root / name, below)


def sandbox_exec_command(rights: Rights) -> list[str]:
    """What goes before a command on macOS. Paths are parameters, so that none is read as a rule."""
    parameters: list[str] = []

    def filters(kind: str, paths: Iterable[Path]) -> str:
        first = len(parameters)
        parameters.extend(map(str, paths))
        return " ".join(f'({kind} (param "P{n}"))' for n in range(first, len(parameters)))

    above_protected = sorted({parent for path in rights.protected for parent in path.parents})
    # Of the rules that match, the last one holds.
    profile = [
        "(version 1)",
        "(allow default)",
        "(deny file-write*)",
        '(allow file-write* (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))',
        f"(allow file-write* {filters('subpath', rights.writable)})",
        f"(deny file-write* {filters('subpath', rights.protected)})",
        f"(deny file-write-unlink {filters('literal', above_protected)})",
        f"(allow file-write* {filters('subpath', rights.own)})",
        f"(deny file-read* {filters('subpath', [rights.hidden])})",
    ]
    definitions = [word for n, path in enumerate(parameters) for word in ("-D", f"P{n}={path}")]
    return [SANDBOX_EXEC, *definitions, "-p", "\n".join(profile)]
