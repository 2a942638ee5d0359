"""Which writes to a repository take approval: those that destroy history or run a program later."""

import os
import re
import subprocess
from contextlib import suppress
from functools import cached_property
from typing import Literal

from prime_lsp.supervision.access import Access, Need, is_within
from prime_lsp.supervision.file_status import has_writer

Effect = Literal["create", "mkdir", "append", "overwrite", "replace", "remove", "metadata"]

_FOLDER = re.compile(r"/\.(git|hg|jj|svn)(?=/|$)", re.IGNORECASE)
_MANAGERS = re.compile(r"git(-.*)?|jj|c?hg|svn|cargo")
_PART = r"(?:(?:modules/.+|worktrees/[^/]+)/)?"
_HOOK = re.compile(_PART + r"hooks(/(?!.*\.sample(\.\w{6})?$).*)?", re.IGNORECASE)
_CONFIG = re.compile(_PART + r"(config|config\.worktree|commondir|hgrc)", re.IGNORECASE)
_HISTORY = re.compile(_PART + r"(objects/.*|refs/.*|logs/.*|packed-refs|HEAD|index)")
_HOOK_NAMES = {
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit"),
    *("pre-rebase", "post-checkout", "post-merge", "pre-push", "post-rewrite", "pre-auto-gc"),
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "reference-transaction"),
    "post-index-change",
}
_TEMPORARY = re.compile(r".*\.lock|(.*/)?\.?tmp[^/]*")
_RUNS_A_PROGRAM = re.compile(
    r"""(pager|include|includeif|filter|hook|sendemail)\..*
    | alias\.[^\n]*\n(\s*[!-]|.*(exec|\s-x)).*
    | [^\n]*\n\s*!.*
    | [^\n]*(command|cmd|program|helper|editor|pager|hook|driver|textconv|external|askpass|gitproxy
      |path|uploadpack|receivepack|\.vcs|fsmonitor|difffilter|tunnel|templatedir|browser|\.allow)\n.+
    """,
    re.VERBOSE | re.DOTALL,
)


def repository_of(path: str, access: Access) -> tuple[str, str] | None:
    """The folder that holds a repository's history, and the rest of the path."""
    if found := _FOLDER.search(path):
        return path[: found.end()], path[found.end() + 1 :]
    if path.startswith(access.repository + "/"):
        return access.repository, path[len(access.repository) + 1 :]
    return None


def is_manager(program: str) -> bool:
    """Whether it is a program whose job is to change repositories."""
    return bool(_MANAGERS.fullmatch(program))


class Repositories:
    def __init__(self, access: Access, env: dict[str, str]) -> None:
        self._access = access
        self._env = env
        self._made: set[str] = set()
        """What the agent has created: whole repositories, and files in others."""

    def to_change(
        self, path: str, effect: Effect, manager: str = "", cwd: str = "", source: str = ""
    ) -> Need | None:
        """`manager` is the caller's name if `is_manager`. `source` is what is moved to `path`."""
        found = repository_of(path, self._access)
        if found is None:
            return None if manager else self._in_hooks_folder(path, effect)
        repository, inner = found
        if effect == "mkdir" or (effect == "create" and inner):
            self._made.add(path)
        if self._runs_later(path, inner, effect, manager, source):
            return Need("hooks", path, repository)
        is_own = repository in self._made and repository != self._access.repository
        if is_own or (inner and path in self._made) or _TEMPORARY.fullmatch(inner):
            return None
        if manager:
            # git works from the top of its own tree, so one further down is being cleaned away.
            above = os.path.dirname(repository)
            is_nested = above != cwd and is_within(above, cwd) and os.path.isdir(repository)
            destroys = effect == "remove" and is_nested and repository != self._access.repository
        else:
            is_update = source == path + ".lock"
            rewrites = effect in ("overwrite", "replace") and not is_update
            destroys = effect == "remove" or (rewrites and bool(_HISTORY.fullmatch(inner)))
        return Need("history", repository, repository) if destroys else None

    def _runs_later(self, path: str, inner: str, effect: Effect, manager: str, source: str) -> bool:
        if effect in ("remove", "mkdir"):
            return False
        if not inner:  # A file or a link in its place can name any folder as the repository.
            return effect != "metadata" and not manager
        if _HOOK.fullmatch(inner):
            return not (effect == "metadata" and os.path.isdir(path))
        if not _CONFIG.fullmatch(inner) or effect == "metadata":
            return False
        if source and not os.path.islink(source) and not has_writer(source):
            new = _programs_in(source)
            return "commondir" in inner or new is None or not new <= (_programs_in(path) or set())
        return not (effect == "create" and manager)

    def _in_hooks_folder(self, path: str, effect: Effect) -> Need | None:
        """A link or `core.hooksPath` can put the hooks in the working tree, as husky does."""
        is_hook = effect not in ("remove", "mkdir") and os.path.basename(path) in _HOOK_NAMES
        if is_hook and self._hooks_folder and is_within(path, self._hooks_folder):
            return Need("hooks", path, self._access.repository)
        return None

    @cached_property
    def _hooks_folder(self) -> str:
        workspace = self._access.workspace
        home = {k: v for k, v in self._env.items() if k in ("HOME", "XDG_CONFIG_HOME")}
        named = (
            run_git("-C", workspace, "rev-parse", "--git-path", "hooks", env=home) or ""
        ).strip()
        # husky's own folder holds wrappers that run the scripts in the folder above.
        return named and os.path.realpath(os.path.join(workspace, named)).removesuffix("/_")


def _programs_in(config: str) -> set[str] | None:
    """The settings of a config file that name a program. None if git cannot read it."""
    listing = run_git("config", "--file", config, "--list", "-z")
    return None if listing is None else set(filter(_RUNS_A_PROGRAM.fullmatch, listing.split("\0")))


def run_git(*arguments: str, env: dict[str, str] | None = None) -> str | None:
    """None if it fails. It runs outside the sandbox, so no setting may start a program."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", *arguments],
            cwd="/",
            env={
                "PATH": os.environ.get("PATH", os.defpath),
                "GIT_ALLOW_PROTOCOL": "",
                **(env or {}),
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
            check=True,
        )
        return os.fsdecode(done.stdout)
    return None
