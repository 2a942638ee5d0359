"""Completes `@` with the files of a project."""

import heapq
import os
import re
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from prime_lsp.protocol.public.chat import Completion
from prime_lsp.settings.paths import project_root
from prime_lsp.supervision.coverage import MARKERS
from prime_lsp.workspace.editing.files import Files
from prime_lsp.workspace.ignore import Rules

_OFFERED = 50
_MOST_NAMES = 100_000
_LISTING_SECONDS = 2
_FRESH_SECONDS = 5


@dataclass(eq=False)
class MentionsService:
    _files: Files
    _listing: tuple[Path, float, list[str]] | None = None
    """The last directory's names and when they were listed, since each keystroke asks again."""

    async def complete(self, cwd: Path, prefix: str) -> list[Completion]:
        """Files that are open in an editor come first among equal matches."""
        typed = prefix.removeprefix("@").strip('"')
        cwd = cwd.resolve()
        if typed.startswith(("/", "~/", "./", "../")):
            names = await anyio.to_thread.run_sync(_spelled_out, cwd, typed)
        else:
            buffers = self._files.buffers.paths()
            opened = {str(path.relative_to(cwd)) for path in buffers if path.is_relative_to(cwd)}
            names = await anyio.to_thread.run_sync(_best, await self._names(cwd), typed, opened)
        return [Completion(kind="file", text=_mention(name)) for name in names]

    async def _names(self, cwd: Path) -> list[str]:
        last = self._listing
        if not last or last[0] != cwd or time.monotonic() - last[1] > _FRESH_SECONDS:
            names = await anyio.to_thread.run_sync(_list, cwd)
            last = self._listing = (cwd, time.monotonic(), names)
        return last[2]


def _mention(name: str) -> str:
    return f'@"{name}"' if " " in name else f"@{name}"


def _list(cwd: Path) -> list[str]:
    """Breadth first, so that a huge tree loses only its depths. Directories end in a slash."""
    root = project_root(cwd)
    rules = Rules.of_workspace(root)
    for folder in reversed(cwd.parents):
        rules = rules.inside(str(folder)) if folder.is_relative_to(root) else rules
    names: list[str] = []
    waiting = deque([("", str(cwd), rules)])
    deadline = time.monotonic() + _LISTING_SECONDS
    while waiting and len(names) < _MOST_NAMES and (not names or time.monotonic() < deadline):
        relative, directory, outer = waiting.popleft()
        entries = _entries(directory)
        if relative and any(entry.name in MARKERS for entry in entries):
            continue
        rules = outer.inside(directory)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if not rules.ignore(entry.path, is_folder):
                names.append(relative + entry.name + "/" * is_folder)
                if is_folder:
                    waiting.append((names[-1], entry.path, rules))
    return names


def _entries(directory: str) -> list[os.DirEntry[str]]:
    """Those whose names can be typed as a mention."""
    with suppress(OSError, ValueError), os.scandir(directory) as found:
        return [entry for entry in found if entry.name.isprintable() and '"' not in entry.name]
    return []


def _spelled_out(cwd: Path, typed: str) -> list[str]:
    folder, _, start = typed.rpartition("/")
    entries = _entries(str(cwd / os.path.expanduser(folder + "/")))
    matching = (entry for entry in entries if entry.name.casefold().startswith(start.casefold()))
    return sorted(f"{folder}/{entry.name}{'/' * entry.is_dir()}" for entry in matching)[:_OFFERED]


def _best(names: list[str], typed: str, opened: set[str]) -> list[str]:
    wanted = typed.casefold()
    scattered = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, wanted[:200])))

    def rank(name: str) -> tuple[bool, bool, bool, bool, int, str]:
        path = name.casefold()
        base = path.rstrip("/").rpartition("/")[2]
        starts = base.startswith(wanted) or path.startswith(wanted)
        closed = name not in opened
        return not starts, wanted not in base, wanted not in path, closed, path.count("/"), path

    matches = (name for name in names if scattered.match(name.casefold()))
    return heapq.nsmallest(_OFFERED, matches, key=rank)
