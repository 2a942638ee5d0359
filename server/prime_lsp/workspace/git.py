"""The little that capture and worktrees ask of git."""

import io
import os
import re
import subprocess
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.settings.paths import project_root
from prime_lsp.settings.umask import USER_UMASK

# A repository's settings can name programs, and these calls run outside any cell's sandbox.
_RUN_NOTHING = ("-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null")
_DEADLINE_SECONDS = 120
_COMMIT = re.compile(r"^\w+ (\w+) [^\t\n]* (\d+) [-+]\d+\tcommit.*\n", re.MULTILINE)
_MOVE = re.compile(r"^(\w+) \w+ [^\t\n]* (\d+) [-+]\d+\t(?!commit)", re.MULTILINE)
_REFLOG_TAIL = 16_000
_MOST_MOVES = 6
_LONGEST_MOVE_SECONDS = 10
"""From when git writes a file to when it writes the reflog."""


class GitError(PrimeError):
    pass


def git(
    directory: Path, *arguments: str, feed: str = "", seconds: float = _DEADLINE_SECONDS
) -> str:
    # The daemon may have been started from a hook, where GIT_DIR names another repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env["GIT_ALLOW_PROTOCOL"] = ""  # a partial clone would fetch, through a program that it names
    try:
        done = subprocess.run(
            ["git", *_RUN_NOTHING, *arguments],
            cwd=directory,
            env=env,
            umask=USER_UMASK.get(),
            input=os.fsencode(feed),
            capture_output=True,
            timeout=seconds,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"Could not run git in {directory}: {error}") from error
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise GitError(f"git {arguments[0]} failed in {directory}: {reason}")
    return os.fsdecode(done.stdout)


def listed(directory: Path, *options: str) -> list[str]:
    return git(directory, "ls-files", "-z", *options).split("\0")[:-1]


def staged(root: Path, *options: str) -> list[str]:
    """The names of the files in which the index differs from HEAD."""
    names = git(root, "diff-index", "--cached", "--name-only", "-z", *options, "HEAD")
    return names.split("\0")[:-1]


def without_filters(root: Path, seconds: float = _DEADLINE_SECONDS) -> list[str]:
    """Options for a command that reads the work tree, so that it runs none of the filters."""
    names = git(root, "config", "-z", "--name-only", "--list", seconds=seconds).split("\0")
    filters = [name for name in names if name.startswith("filter.")]
    if any("=" in name for name in filters):
        raise GitError("A filter cannot be turned off.")
    return [word for name in filters for word in ("-c", f"{name}=")]


def blobs(root: Path, names: Iterable[str]) -> dict[str, bytes]:
    """The content of each of these objects that the repository has."""
    asked, found = list(dict.fromkeys(names)), {}
    feed = "".join(f"{name}\n" for name in asked)
    answer = io.BytesIO(os.fsencode(git(root, "cat-file", "--batch", feed=feed)))
    for name in asked:
        if size := answer.readline().split()[2:]:
            found[name] = answer.read(int(size[0]) + 1)[:-1]
    return found


def count_changed(root: Path, seconds: float) -> int:
    """The files and new folders that `git status` lists."""
    without = without_filters(root, seconds)
    status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
    return git(root, *without, "--no-optional-locks", *status, seconds=seconds).count("\0")


def git_dir(root: Path) -> Path:
    """Where the HEAD of the work tree at `root` is, if it is one."""
    dot_git = root / ".git"
    if dot_git.is_file():
        return root / os.fsdecode(dot_git.read_bytes()).removeprefix("gitdir:").strip()
    return dot_git


def moved_from(reflog: str, offset: int) -> str | None:
    """Where HEAD was, if the reflog shows a checkout, pull, reset or rebase after `offset`."""
    for line in _read(reflog, offset).decode(errors="replace").splitlines():
        commits, _, action = line.partition("\t")
        if len(set(commits.split()[:2])) == 2 and not action.startswith("commit"):
            branch = re.match(r"checkout: moving from (\S+)", action)
            return branch[1] if branch else commits[:12]
    return None


def last_move(root: Path) -> float:
    """When git last rewrote the work tree, as a checkout, pull, reset or stash does. Else 0."""
    with suppress(OSError):
        reflog = str(git_dir(root) / "logs/HEAD")
        lines = _read(reflog, max(os.path.getsize(reflog) - 65_536, 0)).splitlines()
        for age, line in enumerate(reversed(lines)):
            if move := re.search(rb" (\d+) [-+]\d+\t(?!commit)", line):
                # A line has whole seconds, and the last one has the file's time too.
                return (
                    float(move[1]) + 1 if age else min(os.path.getmtime(reflog), int(move[1]) + 1)
                )
    return 0


def commits(reflog: str, offset: int) -> list[tuple[str, float]]:
    """Those that the reflog shows as made after `offset`, each with about its time, or less."""
    text = _read(reflog, offset).decode(errors="replace")
    found = [(match[1], float(match[2]), match.end()) for match in _COMMIT.finditer(text)]
    # A line has whole seconds, and the last one has the file's time too.
    with suppress(OSError):
        if found and found[-1][2] == len(text):
            found[-1] = (found[-1][0], min(os.path.getmtime(reflog), found[-1][1] + 1), 0)
    return [(commit, moment) for commit, moment, _ in found]


def committed(root: Path, commit: str, paths: Container[str]) -> dict[str, bytes | None]:
    """What a commit has for those of these files that it changed. None for one that it removed."""
    fields = git(root, "diff-tree", "-r", "-z", "--root", "--no-commit-id", commit).split("\0")
    rows = zip(fields[::2], (str(root / name) for name in fields[1::2]), strict=False)
    names = {path: row.split()[3] for row, path in rows if path in paths}
    data = blobs(root, names.values())
    return {p: data.get(name) for p, name in names.items() if name in data or not name.strip("0")}


class Head:
    """Notices a checkout, pull, reset or rebase from the moment it is made. It runs no git."""

    def __init__(self, directory: Path) -> None:
        self._head = f"{directory}/HEAD"
        self._reflog = f"{directory}/logs/HEAD"
        self._named = _read(self._head)
        self._offset = os.path.getsize(self._reflog) if os.path.isfile(self._reflog) else None

    def commits(self) -> list[str]:
        return [commit for commit, _ in commits(self._reflog, self._offset or 0)]

    def moved_from(self) -> str | None:
        if self._offset is not None:
            return moved_from(self._reflog, self._offset)
        named = self._named.decode(errors="replace").strip().removeprefix("ref: refs/heads/")
        return named if self._named and _read(self._head) != self._named else None


def _read(path: str, offset: int = 0) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read()
    except OSError:
        return b""


def replaced_by_git(path: Path) -> list[bytes]:
    """The earlier versions of a file that a checkout, pull, reset or stash wrote, oldest first."""
    reflog = f"{git_dir(project_root(path.parent))}/logs/HEAD"
    try:
        written, tail = path.stat().st_mtime, max(0, os.path.getsize(reflog) - _REFLOG_TAIL)
    except OSError:
        return []
    moves = _MOVE.findall(_read(reflog, tail).decode(errors="replace"))
    if not any(-1 <= float(moment) - written <= _LONGEST_MOVE_SECONDS for _, moment in moves):
        return []
    versions = []
    for commit in ["refs/stash", *(commit for commit, _ in moves[-_MOST_MOVES:])]:
        with suppress(GitError):  # It lacks the file.
            blob = git(path.parent, "cat-file", "blob", f"{commit}:./{path.name}")
            versions.append(os.fsencode(blob))
    return versions
