"""One cell in a scratch kernel, for `doctor`: `python -m prime_lsp.kernel.check CONFIG STATE`.

Its input is the directory, `kernel.python` and the variables, as JSON. It prints a `Check`. It is a
process of its own so that the daemon never loads jupyter_client.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import anyio

from prime_lsp.kernel.guard import Guard
from prime_lsp.kernel.kernel import Kernel
from prime_lsp.kernel.python.finding import find_python
from prime_lsp.kernel.sandbox.policy import sandbox_problem
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.protocol.internal.daemon import Check
from prime_lsp.settings.config import Config, KernelSettings
from prime_lsp.settings.paths import Paths
from prime_lsp.supervision import seccomp

_CELL = """
import platform
from prime_lsp.runtime.bridge import call
print(platform.python_version())
try:
    open(await call("token_file")).close()
    print("open")
except PermissionError:
    print("confined")
"""


async def check(paths: Paths, cwd: str, python: str | None, env: dict[str, str]) -> Check:
    async def host(name: str, arguments: dict[str, Any]) -> str:
        return str(paths.token_file)

    problem = sandbox_problem()
    name = f"doctor-{os.getpid()}"
    spec = KernelSpec(
        name, Path(cwd), env, "plan", Config(kernel=KernelSettings(python=python)), paths
    )
    if problem:  # A project's Python must not run unconfined.
        spec = KernelSpec(name, Path("/"), os.environ, "ask", Config(), paths)
    async with anyio.create_task_group() as tasks:
        kernel = Kernel(spec, host, Guard(), tasks)
        try:
            ran = await kernel.execute(_CELL, timeout=60, stop=anyio.Event(), on_output=_ignore)
        finally:
            await kernel.close()
            shutil.rmtree(paths.session_dir(name), ignore_errors=True)
    if ran.status != "ok":
        cause = ran.text.rpartition("\n")[2].strip("[]")
        return Check(ok=False, detail=f"{cause} If that lasts, install prime-lsp again.")
    if kernel.python_problem:
        return Check(ok=False, detail=kernel.python_problem[1])
    *_, version, confinement = ran.text.split()
    works = f"Cells run on Python {version}"
    if found := find_python(spec):
        works += f" ({found.path})"
    if problem:
        return Check(ok=True, detail=f"{works}. {problem} So each cell needs your approval.")
    if confinement != "confined":
        return Check(ok=False, detail=f"{works}, but the sandbox does not hold; use `ask` mode.")
    return Check(ok=True, detail=f"{works}, in the sandbox. {_in_force()}")


def _in_force() -> str:
    if (why := seccomp.problem()) is None:
        return (
            "A supervisor knows who wrote each file, saves it first, and asks before a cell writes "
            "elsewhere, harms `.git`, or reaches credentials, a host or another program's socket."
        )
    lacks = "large ignored files cannot be restored"
    if sys.platform == "linux":
        lacks += ", `.git` is not protected, and ports from 1024 up can be reached directly"
    return (
        f"There is no supervisor ({why}). Credentials are hidden, a proxy asks for hosts, and a "
        f"watcher finds changes; {lacks}."
    )


def _ignore(text: str) -> None:
    """The outcome has all of the output."""


if __name__ == "__main__":
    _paths = Paths(*map(Path, sys.argv[1:]))
    print(anyio.run(check, _paths, *json.load(sys.stdin)).model_dump_json())
