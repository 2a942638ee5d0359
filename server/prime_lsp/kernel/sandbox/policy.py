"""What each permission mode lets a cell read and write.

The sandbox and the host's own checks both come from `rights`, so they cannot disagree.
"""

import functools
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from prime_lsp.kernel.sandbox import places
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.settings.paths import project_root

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_LANDLOCK_CREATE_RULESET = 444


@dataclass(frozen=True)
class Rights:
    writable: tuple[Path, ...]
    protected: tuple[Path, ...]
    """Not writable, even inside a writable directory."""
    own: tuple[Path, ...]
    """Writable, even inside a protected directory."""
    hidden: Path
    """Not readable."""

    def may_write(self, path: Path) -> bool:
        if _within(path, self.own):
            return True
        return _within(path, self.writable) and not _within(path, self.protected)


def scratch_dir(spec: KernelSpec) -> Path:
    """Writable in every mode, and kept across restarts."""
    return spec.paths.session_dir(spec.session_id) / "scratch"


def audit_journal(spec: KernelSpec) -> Path:
    """Where the kernel notes the files that it writes and the programs that it starts."""
    return scratch_dir(spec) / ".prime-audit"


def snapshot_dir(spec: KernelSpec) -> Path:
    return spec.paths.session_dir(spec.session_id) / "kernel"


def package_dirs(spec: KernelSpec) -> list[Path]:
    """Cells import from all of them, and `%pip` fills the first.

    A project's kernels share one, so a kernel that only plans fills one of its own.
    """
    root = workspace(spec)
    repository = places.git_directory(root)
    main_tree = repository.parent if repository and repository.name == ".git" else root
    shared, own = spec.paths.project_dir(main_tree) / "packages", scratch_dir(spec) / "packages"
    return [own, shared] if spec.permissions == "plan" else [shared, own]


def workspace(spec: KernelSpec) -> Path:
    """The repository that holds the session's directory, unless that is all of the user's home."""
    cwd = spec.cwd.resolve()
    root = project_root(cwd)
    return cwd if places.home(spec.env).resolve().is_relative_to(root) else root


def rights(spec: KernelSpec) -> Rights | None:
    """None in `full` mode."""
    if spec.permissions == "full":
        return None
    paths, root = spec.paths, workspace(spec)
    if spec.permissions != "plan" and spec.cwd.resolve() != spec.cwd:
        raise PrimeError(
            f"The session's directory {spec.cwd} has become a link to {spec.cwd.resolve()}; "
            "put it back, or start a new session there."
        )
    protected = _resolved([paths.state_dir, paths.config_dir, paths.config_file, paths.run])
    own = [scratch_dir(spec), snapshot_dir(spec)]
    writable = places.devices()
    shared = [Path("/dev/shm")]
    off_limits = [*protected, root] if spec.permissions == "plan" else protected
    if spec.permissions != "plan":
        own.append(package_dirs(spec)[0])
        shared += places.temporary(spec.env)
        writable += [root, *places.package_caches(spec.env), *_added_by_user(spec, root)]
        if repository := places.git_directory(root):
            writable.append(repository)
        if _is_work_tree_in_state(root, spec):
            own.append(root)
    # Landlock grants whole trees, so a shared directory that holds what is off limits is left out.
    writable += [d for d in shared if not any(_within(p, _resolved([d])) for p in off_limits)]
    return Rights(_unplanted(writable), protected, _resolved(own), paths.private.resolve())


def _added_by_user(spec: KernelSpec, root: Path) -> list[Path]:
    home = places.home(spec.env)
    named = (Path(entry) for entry in spec.config.kernel.writable)
    return [home.joinpath(*p.parts[1:]) if p.parts[:1] == ("~",) else root / p for p in named]


def _unplanted(paths: list[Path]) -> tuple[Path, ...]:
    """Their real paths, but for those reached through a link that a cell could have made."""
    real = {path: os.path.realpath(path) for path in paths}
    linked = [path for path, target in real.items() if target != str(path)]
    granted = {path: Path(real[path]) if path in linked else path for path in real}
    planted = [p for p in linked if any(_within(x.parent, granted.values()) for x in _links(p))]
    return tuple(target for path, target in granted.items() if path not in planted)


def _links(path: Path, most: int = 40) -> Iterator[Path]:
    """Where each symbolic link on the way to `path` really is."""
    if most:
        for step in filter(os.path.islink, (path, *path.parents)):
            directory = Path(os.path.realpath(step.parent))
            yield directory / step.name
            yield from _links(directory / os.readlink(step), most - 1)


def _is_work_tree_in_state(root: Path, spec: KernelSpec) -> bool:
    state = spec.paths.state_dir.resolve()
    if root == state or not root.is_relative_to(state):
        return False
    ours = _resolved([spec.paths.private, spec.paths.sessions, spec.paths.run])
    return not _within(root, ours) and not scratch_dir(spec).resolve().is_relative_to(root)


def check_write(spec: KernelSpec, path: Path | str) -> None:
    """Refuse a write that the host would make for a cell which could not make it itself."""
    allowed, target = rights(spec), _real(spec, path)
    if allowed is None or (allowed.may_write(target) and not _is_device(target)):
        return
    if _within(target, allowed.protected) and spec.permissions != "plan":
        raise PrimeError(
            f"{target} is part of prime-lsp's own settings or state, which cells may change "
            "only after the user runs `/permissions full`."
        )
    raise PrimeError(f"{target} cannot be written: {how_to_allow(spec)}")


def check_read(spec: KernelSpec, path: Path | str) -> None:
    """Refuse a read that the host would make for a cell which could not make it itself."""
    if spec.permissions == "full":
        return
    target = _real(spec, path)
    if _within(target, [spec.paths.private.resolve()]):
        raise PrimeError(f"{target} is among the stored keys, which cells may not read.")
    if _within(target, [Path("/proc")]) or _is_device(target):
        raise PrimeError(f"{target} is not an ordinary file; use open() in the cell.")


def how_to_allow(spec: KernelSpec) -> str:
    if spec.permissions == "plan":
        return (
            f"in `plan` mode cells write only in {scratch_dir(spec)}, "
            "and the user can allow more with `/permissions workspace`."
        )
    return (
        f"in `{spec.permissions}` mode cells write only in {workspace(spec)}, $TMPDIR and package "
        f"caches, and the user can add a path to `writable` under [kernel] in "
        f"{spec.paths.config_file} or run `/permissions full`."
    )


@functools.cache
def sandbox_problem() -> str | None:
    """Why this machine cannot confine cells, or None if it can."""
    if sys.platform == "darwin":
        return None if os.access(SANDBOX_EXEC, os.X_OK) else f"{SANDBOX_EXEC} is missing."
    if sys.platform == "linux":
        import ctypes

        # Version 1 forbids every move between directories, which breaks ordinary work.
        if ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1) >= 2:
            return None
    return "This system has no Landlock, which needs Linux 5.19 or later with Landlock enabled."


def _real(spec: KernelSpec, path: Path | str) -> Path:
    return Path(os.path.realpath(spec.cwd / path))


def _is_device(path: Path) -> bool:
    return path.is_relative_to("/dev") and not path.is_relative_to("/dev/shm")


def _resolved(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def _within(path: Path, roots: Iterable[Path]) -> bool:
    # The usual file system of macOS ignores letter case.
    fold = str.casefold if sys.platform == "darwin" else str
    return any(fold(f"{path}/").startswith(fold(f"{root}/".replace("//", "/"))) for root in roots)
