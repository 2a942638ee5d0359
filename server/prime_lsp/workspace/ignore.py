"""What git ignores, and the temporary files of tools and editors, which a watcher leaves out."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from prime_lsp.supervision.coverage import GENERATED_FOLDERS, MARKERS
from prime_lsp.workspace.git import GitError, git, listed

TEMPORARY = (
    *(f"{name}/" for name in sorted({*GENERATED_FOLDERS, ".hg", ".svn", ".jj"})),
    *(".DS_Store", ".prime-*.tmp", ".*.sw[a-p]", ".*.swx", "4913", "*~", ".#*", r"\#*#", "*.bck"),
)
RULE_FILES = MARKERS | {".gitignore"}


class Rules:
    """The rules in force in one folder: its own, and then those of the folders above."""

    def __init__(
        self,
        folder: str,
        lines: Iterable[str],
        outer: "Rules | None" = None,
        tracked: frozenset[str] = frozenset(),
    ) -> None:
        from pathspec import GitIgnoreSpec

        patterns: list[Any] = []
        for line in lines:
            with suppress(ValueError, re.error):  # git too passes over a pattern that is malformed
                patterns += GitIgnoreSpec.from_lines([line]).patterns
        self._spec = GitIgnoreSpec(patterns)
        # Most names match nothing, and one expression finds that out far sooner than many.
        expressions = (pattern.regex.pattern for pattern in patterns if pattern.regex)
        self._any = re.compile(re.sub(r"\(\?P<\w+>", "(?:", "|".join(expressions)) or "(?!)")
        self._prefix = len(os.path.join(folder, ""))
        self._outer = outer
        self._tracked: frozenset[str] = outer._tracked if outer else tracked

    @classmethod
    def of_workspace(cls, root: Path) -> "Rules":
        """The rules that apply before any `.gitignore`."""
        lines = list(TEMPORARY)
        tracked: set[Path] = set()
        if (root / ".git").exists():
            with suppress(GitError):  # without git, the `.gitignore` files still apply
                lines += [line for path in _exclude_files(root) for line in _lines(path)]
                excludes = [f"--exclude={pattern}" for pattern in TEMPORARY]
                for name in listed(root, "--cached", "--ignored", "--exclude-standard", *excludes):
                    tracked.update([root / name, *(root / name).parents])
        return cls(str(root), lines, tracked=frozenset(map(str, tracked)))

    def of_temporary(self, root: Path) -> "Rules":
        """Only the rules for what is not worth keeping, in a workspace whose rules these are."""
        return Rules(str(root), [*TEMPORARY, *[".*/"] * holds_home(root)], tracked=self._tracked)

    def inside(self, folder: str) -> "Rules":
        """These, with the folder's `.gitignore` before them."""
        # What an ignored folder holds stays ignored, although git tracks something in it.
        shut = folder in self._tracked and self._match(folder + "/")
        lines = ["*"] if shut else _lines(Path(folder, ".gitignore"))
        return Rules(folder, lines, self) if lines else self

    def ignore(self, path: str, is_folder: bool) -> bool:
        if path.endswith("/.git"):
            return True
        return path not in self._tracked and self._match(path + "/" if is_folder else path)

    def walk(self, folder: str) -> Iterator[str]:
        """The files and links at any depth that are not ignored. These are the rules above it."""
        rules = self.inside(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if not rules.ignore(entry.path, is_folder):
                    yield from rules.walk(entry.path) if is_folder else [entry.path]

    def _match(self, path: str) -> bool:
        relative = path[self._prefix :]
        if relative and self._any.search(relative):
            verdict = self._spec.check_file(relative).include
            if verdict is not None:
                return verdict
        return self._outer is not None and self._outer._match(path)


def holds_home(root: Path) -> bool:
    """Its hidden folders then belong to running programs, whose writes are not an agent's."""
    return Path.home().resolve().is_relative_to(root)


def _exclude_files(root: Path) -> list[Path]:
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    own = git(root, "config", "--path", "--default", str(usual), "core.excludesFile")
    local = git(root, "rev-parse", "--git-path", "info/exclude")
    return [root / own.rstrip("\n"), root / local.rstrip("\n")]


def _lines(path: Path) -> list[str]:
    if not os.path.isfile(path):
        return []
    try:
        return path.read_text("utf-8-sig", "surrogateescape").split("\n")
    except OSError:
        return []
