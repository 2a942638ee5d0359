"""Whether a project's Python can run a kernel, and the command that has it do so."""

import asyncio
import hashlib
import platform
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
from anyio.to_thread import run_sync
from pydantic import Field, ValidationError

from prime_lsp.kernel.backends.command import run_command
from prime_lsp.kernel.guard import Guard
from prime_lsp.kernel.launch import script
from prime_lsp.kernel.python.finding import ProjectPython
from prime_lsp.kernel.python.overlay import Target, make_overlay, overlay_for
from prime_lsp.kernel.sandbox import policy
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.protocol.base import Model
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.settings.atomic import write_atomically

_OLDEST = (3, 11)
_PROBE_SECONDS = 30
_PROBE = """
import sys
sys.path = [entry for entry in sys.path if entry]
import json, platform, site
print("\\n" + json.dumps({
    "version": "%d.%d.%d" % sys.version_info[:3],
    "abi": "cp%d%d" % sys.version_info[:2] + getattr(sys, "abiflags", ""),
    "kind": platform.python_implementation() + " on " + platform.machine(),
    "sites": getattr(site, "getsitepackages", list)(),
}))
"""


class _Facts(Model):
    """The interpreter is not trusted, and these go into paths and commands."""

    version: Annotated[str, Field(pattern=r"^\d{1,2}\.\d{1,2}\.\d{1,3}$")]
    abi: Annotated[str, Field(pattern=r"^cp\d{2,3}[a-z]{0,3}$")]
    kind: Annotated[str, Field(max_length=50)]
    sites: Annotated[list[Annotated[str, Field(pattern=r"^[^\x00]*$")]], Field(max_length=9)]


@dataclass(frozen=True)
class Interpreter:
    python: ProjectPython
    version: str
    overlay: Path
    sites: list[str]

    def command(self, spec: KernelSpec, role: str) -> list[str]:
        """`runtime/process/boot.py` has the roles."""
        folder = policy.startup_dir(spec)
        is_like_ours = self.version.startswith("{}.{}.".format(*sys.version_info))
        bytecode = "" if is_like_ours else str(folder / "bytecode")
        arguments = [str(self.overlay), bytecode, role, str(folder / "ipython")]
        return [self.python.path, "-P", "-X", "utf8", script("boot")[-1], *arguments]


_preparing: dict[ProjectPython, "asyncio.Task[Interpreter]"] = {}


async def prepare_interpreter(spec: KernelSpec, python: ProjectPython) -> Interpreter:
    """Raises with the cause, as a clause, if it cannot run a kernel. Callers share the work."""
    if python not in _preparing:
        _preparing[python] = task = asyncio.create_task(_prepare(spec, python))
        task.add_done_callback(partial(_forget, python))
    return await asyncio.shield(_preparing[python])


def _forget(python: ProjectPython, task: "asyncio.Task[Interpreter]") -> None:
    del _preparing[python]
    if not task.cancelled():
        task.exception()  # Every caller may have left.


async def _prepare(spec: KernelSpec, python: ProjectPython) -> Interpreter:
    facts = await _facts(spec, python)
    if tuple(map(int, facts.version.split("."))) < _OLDEST:
        raise PrimeError("it is version {}, and cells need {}.{}".format(facts.version, *_OLDEST))
    if facts.kind != (ours := f"CPython on {platform.machine()}"):
        raise PrimeError(f"it is {facts.kind}, and cells need {ours}")
    target = Target(facts.version, facts.abi)
    overlay = overlay_for(target, spec.paths)
    if not overlay.exists():
        await run_sync(make_overlay, overlay, target, spec.env, abandon_on_cancel=True)
    return Interpreter(python, facts.version, overlay, facts.sites)


async def _facts(spec: KernelSpec, python: ProjectPython) -> _Facts:
    name = hashlib.sha256(ascii(python).encode()).hexdigest()[:16]
    file = policy.project_dir(spec) / "pythons-v1" / f"{name}.json"
    with suppress(OSError, ValidationError):
        return _Facts.model_validate_json(file.read_bytes())
    if not policy.sandbox_problem():
        spec = replace(spec, permissions="plan", grants=frozenset())
    command = [python.path, "-E", "-c", _PROBE]
    with anyio.move_on_after(_PROBE_SECONDS) as waited:
        status, output = await run_command(spec, Guard(), command)
    if waited.cancelled_caught:
        raise PrimeError(f"it gave no answer in {_PROBE_SECONDS} s")
    last = output.strip().rpartition("\n")[2]
    try:
        facts = _Facts.model_validate_json(last)
    except ValidationError:
        raise PrimeError(f"it does not run: {last[-300:] or f'exit status {status}'}") from None
    with suppress(OSError):
        write_atomically(file, facts.model_dump_json().encode())
    return facts
