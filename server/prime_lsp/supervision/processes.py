"""Finding the processes of one shell command among all that a kernel has started."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

MARK_VARIABLE = "PRIME_LSP_COMMAND"
"""Each shell command has a value of its own, which a daemon that it starts inherits."""


def of_commands(
    processes: Iterable["psutil.Process"], marks: Mapping[int, str]
) -> list["psutil.Process"]:
    """`marks` has each command's pid and mark. In `processes`, parents come before children."""
    import psutil

    found: dict[int, psutil.Process] = {}
    for process in processes if marks else ():
        with suppress(psutil.Error):
            is_descendant = process.pid in marks or process.ppid() in found
            if is_descendant or process.environ().get(MARK_VARIABLE) in marks.values():
                found[process.pid] = process
    return list(found.values())
