"""The surroundings that a session's code starts in: directories, environment and sandbox."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from prime_lsp.kernel.launch import script
from prime_lsp.kernel.memory import readings
from prime_lsp.kernel.memory.watch import limit_of
from prime_lsp.kernel.network import proxies
from prime_lsp.kernel.python.finding import ProjectPython
from prime_lsp.kernel.sandbox import places, policy, rules
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.settings import shared_folders
from prime_lsp.supervision.access import Access, Trees, is_within

_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}
"""No program may wait for a person, or hold its output back."""


@dataclass(frozen=True)
class LaunchEnvironment:
    request: dict[str, Any]
    """The fields of `runtime.process.request.Request` that come from the session."""
    wrapper: list[str]
    """What goes before the kernel's command."""


def prepare(
    spec: KernelSpec, python: ProjectPython | None, proxy_url: str | None, entry_id: str = ""
) -> LaunchEnvironment:
    """Changes are recorded for the cell `entry_id`, until the supervisor is told of another."""
    access, env = _access_and_variables(spec, proxy_url)
    if spec.origin:
        env = _in_worktree(env, spec.origin, policy.workspace(spec), has_python=bool(python))
    if python:
        env = python.activated(env)
    if not spec.prefers_project_tools:
        project = Trees(map(str, filter(None, [policy.workspace(spec), spec.origin])))
        folders = env.get("PATH", os.defpath).split(os.pathsep)
        folders.sort(key=lambda f: not os.path.isabs(f) or os.path.realpath(f) in project)
        env["PATH"] = os.pathsep.join(folders)
    on_linux, is_supervised = sys.platform == "linux", policy.is_supervised(spec)
    rights = access and rules.Rights.of(access, spec.grants, is_supervised)
    request = {
        "cwd": str(spec.cwd),
        "env": env,
        "process": spec.process.wire(),
        "scratch": str(policy.scratch_dir(spec)),
        "audit_journal": None if is_supervised else str(policy.audit_journal(spec)),
        "packages": list(map(str, policy.package_dirs(spec))),
        "workspace": str(policy.workspace(spec)),
        "snapshots": str(policy.snapshot_dir(spec)),
        "context_file": str(spec.paths.session_dir(spec.session_id) / "context.pickle"),
        "snapshot_limits": snapshot_limits(spec),
        "landlock": rules.landlock_rules(rights, is_supervised) if rights and on_linux else None,
        "supervision": None,
    }
    if access and is_supervised:
        request["supervision"] = _supervision(spec, access, entry_id)
    return LaunchEnvironment(request, rules.wrapper(rights) if rights and not on_linux else [])


def snapshot_limits(spec: KernelSpec) -> tuple[float, float]:
    """In bytes, for one variable and for the kernel's memory."""
    return spec.config.kernel.snapshot_max_mb * 2**20, limit_of(spec, readings.machine())


def _in_worktree(env: dict[str, str], origin: Path, top: Path, has_python: bool) -> dict[str, str]:
    """No variable may lead to the original's code."""

    def moved(entry: str) -> str:
        return f"{top}{entry[len(str(origin)) :]}" if is_within(entry, str(origin)) else entry

    env = {name: value for name, value in env.items() if name != "VIRTUAL_ENV"}
    for name in ("PATH", "PYTHONPATH", "NODE_PATH", "UV_PROJECT_ENVIRONMENT"):
        if name in env:
            env[name] = os.pathsep.join(map(moved, env[name].split(os.pathsep)))
    if not has_python and any((top / name).exists() for name in ("pyproject.toml", "setup.py")):
        # The original may be installed, as editable, in a Python that is no environment.
        code = top / "src" if (top / "src").is_dir() else top
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(code), env.get("PYTHONPATH")]))
    return env


def _supervision(spec: KernelSpec, access: Access, entry_id: str) -> dict[str, Any]:
    limits = spec.config.changes
    if not spec.records_home:
        access = replace(access, disposable=[*access.disposable, access.home])
    recording = {
        "entry_id": entry_id,
        "spool": str(spec.paths.spool(spec.session_id)),
        "saver": {
            "outputs": str(policy.project_dir(spec) / "outputs-v1"),
            "max_file_bytes": int(limits.max_file_mb * 2**20),
            "max_store_bytes": int(limits.max_store_mb * 2**20),
        },
    }
    # The supervisor runs git outside the sandbox, so no cell or clone may have supplied it.
    untrusted = Trees([access.workspace, *access.writable, *access.own])
    folders = map(os.path.realpath, filter(os.path.isabs, spec.env.get("PATH", "").split(":")))
    return {
        "path": ":".join(["/usr/bin", *(folder for folder in folders if folder not in untrusted)]),
        "access": {field.name: getattr(access, field.name) for field in fields(access)},
        "holds_every_read": any(not rule.on_writing for rule in policy.path_rules(spec)),
        "root_id": spec.root_id or spec.session_id,
        "kept": sorted({*access.writable} - {*access.disposable}),
        "proxy_ports": proxies.local_ports(spec.env),
        "recording": recording if spec.records_changes and not access.read_only else None,
    }


def confined(
    spec: KernelSpec, command: Sequence[str], variables: Mapping[str, str], proxy_url: str
) -> tuple[list[str], dict[str, str]]:
    """The command line and the environment that run `command` with the rights of a cell.

    For whatever the host starts that a cell could have written. A missing program exits with 127.
    """
    access, env = _access_and_variables(spec, proxy_url)
    limited = [*script("limits"), spec.process.model_dump_json()]
    if access is None:
        return [*limited, *command], {**env, **variables}
    if variables:
        # They take their names only inside the sandbox, since some, like LD_PRELOAD, run code.
        env |= {f"PRIME_LSP_SET_{n}": f"{k}={v}" for n, (k, v) in enumerate(variables.items())}
        exports = " ".join(f'"$PRIME_LSP_SET_{n}"' for n in range(len(variables)))
        command = ["/bin/sh", "-c", f'export {exports}; exec "$@"', "sh", *command]
    return [*limited, *rules.wrapper(rules.Rights.of(access, spec.grants)), *command], env


def _access_and_variables(
    spec: KernelSpec, proxy_url: str | None
) -> tuple[Access | None, dict[str, str]]:
    """Make the directories, since only what exists can be granted."""
    if not spec.cwd.is_dir():
        raise PrimeError(f"The session's directory {spec.cwd} is gone; create it again.")
    access = policy.access(spec)
    if access and (problem := policy.sandbox_problem()):
        if spec.permissions != "ask":
            raise PrimeError(f"{problem} Run `/permissions ask` or `/permissions full`.")
        access = None
    scratch = policy.scratch_dir(spec)
    for directory in (scratch, policy.snapshot_dir(spec), policy.startup_dir(spec)):
        directory.mkdir(parents=True, exist_ok=True)
    env = {**spec.env, **_UNATTENDED, "PWD": str(spec.cwd)}
    if access is None:
        return None, env
    if os.path.realpath(shared_folders.temporary(spec.env)[0]) not in Trees(access.writable):
        env["TMPDIR"] = str(scratch)
    if sys.platform == "darwin":
        env |= places.macos_variables(env, scratch)
    if proxy_url:
        env |= proxies.variables(spec.env, proxy_url, policy.is_supervised(spec))
    if access.read_only:
        return access, env | _caches_in(scratch, env)
    if spec.confinement:
        policy.package_dirs(spec)[0].mkdir(parents=True, exist_ok=True)
        return access, env | shared_folders.private_caches(scratch / ".cache")
    for cache in (str(policy.package_dirs(spec)[0]), *shared_folders.caches_to_create(spec.env)):
        with suppress(OSError):  # A home that cannot be written has no caches.
            if not os.path.isdir(cache):
                os.makedirs(cache)
    return access, env


def _caches_in(scratch: Path, env: Mapping[str, str]) -> dict[str, str]:
    """These tools would fail to write their caches in a workspace that is read-only."""
    option = shlex.quote(f"cache_dir={scratch}/.pytest_cache")
    return {
        "PYTEST_ADDOPTS": f"-o {option} {env.get('PYTEST_ADDOPTS', '')}".rstrip(),
        "RUFF_CACHE_DIR": f"{scratch}/.ruff_cache",
        "MYPY_CACHE_DIR": f"{scratch}/.mypy_cache",
        "COVERAGE_FILE": f"{scratch}/.coverage",
    }
