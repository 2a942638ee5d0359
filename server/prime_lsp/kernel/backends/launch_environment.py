"""The surroundings that a session's code starts in: directories, environment and sandbox."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prime_lsp.kernel.launch import script
from prime_lsp.kernel.sandbox import places, policy, rules
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.protocol.errors import PrimeError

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


def prepare(spec: KernelSpec) -> LaunchEnvironment:
    rights, env = _rights_and_variables(spec)
    on_linux = sys.platform == "linux"
    request = {
        "cwd": str(spec.cwd),
        "env": env,
        "process": spec.process.wire(),
        "scratch": str(policy.scratch_dir(spec)),
        "audit_journal": str(policy.audit_journal(spec)),
        "packages": list(map(str, policy.package_dirs(spec))),
        "snapshots": str(policy.snapshot_dir(spec)),
        "context_file": str(spec.paths.session_dir(spec.session_id) / "context.pickle"),
        "snapshot_limit": spec.config.kernel.snapshot_max_mb * 2**20,
        "landlock": rules.landlock_rules(rights) if rights and on_linux else None,
    }
    return LaunchEnvironment(request, rules.wrapper(rights) if rights and not on_linux else [])


def confined(
    spec: KernelSpec, command: Sequence[str], variables: Mapping[str, str] | None = None
) -> tuple[list[str], dict[str, str]]:
    """The command line and the environment that run `command` with the rights of a cell.

    For whatever the host starts that a cell could have written. A missing program exits with 127.
    """
    rights, env = _rights_and_variables(spec)
    limited = [*script("limits"), spec.process.model_dump_json()]
    if rights is None:
        return [*limited, *command], {**env, **(variables or {})}
    if variables:
        # They take their names only inside the sandbox, since some, like LD_PRELOAD, run code.
        env |= {f"PRIME_LSP_SET_{n}": f"{k}={v}" for n, (k, v) in enumerate(variables.items())}
        exports = " ".join(f'"$PRIME_LSP_SET_{n}"' for n in range(len(variables)))
        command = ["/bin/sh", "-c", f'export {exports}; exec "$@"', "sh", *command]
    return [*limited, *rules.wrapper(rights), *command], env


def _rights_and_variables(spec: KernelSpec) -> tuple[policy.Rights | None, dict[str, str]]:
    """Make the directories, since only what exists can be granted."""
    if not spec.cwd.is_dir():
        raise PrimeError(f"The session's directory {spec.cwd} is gone; create it again.")
    rights = policy.rights(spec)
    if rights and (problem := policy.sandbox_problem()):
        if spec.permissions != "ask":
            raise PrimeError(f"{problem} Run `/permissions ask` or `/permissions full`.")
        rights = None
    scratch = policy.scratch_dir(spec)
    for directory in (scratch, policy.snapshot_dir(spec), spec.paths.project_dir(spec.cwd).parent):
        directory.mkdir(parents=True, exist_ok=True)
    env = {**spec.env, **_UNATTENDED, "PWD": str(spec.cwd)}
    if rights and not rights.may_write(places.temporary(spec.env)[0].resolve()):
        env["TMPDIR"] = str(scratch)
    if rights and spec.permissions != "plan":
        for cache in (policy.package_dirs(spec)[0], *places.caches_to_create(spec.env)):
            with suppress(OSError):  # A home that cannot be written has no caches.
                cache.mkdir(parents=True, exist_ok=True)
    return rights, env
