"""The commands that must succeed before an autonomous run may end."""

import re
import shlex
import shutil
from dataclasses import replace
from typing import Any

import anyio

from prime_lsp.agent.agent import Agent
from prime_lsp.kernel.notes import timed_out
from prime_lsp.kernel.sandbox.policy import snapshot_dir
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.unattended import GateResult

_LONGEST_OUTPUT = 6_000
_RUN = """import subprocess
from prime_lsp.runtime.bridge import call
await call("gate.ended", status=subprocess.call({!r}))"""
_WHERE_IT_STOPPED = 'Stopped at:\n  File "<cell 1>"'
_ASSIGNMENT = re.compile(r"\w+=")
_PLAIN_WORD = re.compile(r"[\w./+@ -]+")


async def check_gate(agent: Agent, command: str) -> None:
    """Refuse a command that the shell cannot read, or whose program does not exist."""
    if not command.strip() or "\0" in command:
        raise PrimeError('A gate is a shell command, such as "npm run check"; give one.')
    if problem := await _bash(agent, "-n", "-c", command):
        raise PrimeError(f"The gate `{command}` is not a shell command ({problem}); correct it.")
    program = _first_program(command)
    lookup = 'command -v -- "$1" || ! echo missing >&2'
    if program and await _bash(agent, "-c", lookup, "bash", program):
        raise PrimeError(
            f"The gate `{command}` cannot run: {program} was not found; install it, or "
            "correct the command."
        )


def _first_program(command: str) -> str | None:
    """Past any `cd DIRECTORY &&`. None where only running the command could tell if it exists."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return None
    moved = False
    while words[:1] == ["cd"] and words[2:3] in (["&&"], [";"]):
        words, moved = words[3:], True
    for word in words:
        if word.startswith("PATH="):
            return None
        if not _ASSIGNMENT.match(word):
            is_relative = "/" in word[1:] and not word.startswith("/")
            return word if _PLAIN_WORD.fullmatch(word) and not (moved and is_relative) else None
    return None


async def run_gate(agent: Agent, command: str, seconds: float) -> GateResult:
    """A gate runs files that cells can write, so it has a cell's rights and no more.

    A kernel of its own gives that, and also ends its processes whatever becomes of the worker.
    """
    spec = agent.rights.kernel_spec()
    limits = spec.config.kernel.model_copy(update={"max_output_chars": _LONGEST_OUTPUT})
    config = spec.config.model_copy(update={"kernel": limits})
    spec = replace(spec, session_id=f"{agent.id}-gates", config=config, records_changes=False)
    exit_code: int | None = None

    async def host(name: str, arguments: dict[str, Any]) -> None:
        """The status comes apart from the output, to which the gate's servers may still add."""
        nonlocal exit_code
        exit_code = arguments["status"]

    kernel = agent.shared.kernels(spec, host, agent.guard)
    code = _RUN.format(["bash", "-c", command])
    with anyio.CancelScope(shield=True):
        try:
            ran = await kernel.execute(
                code, timeout=seconds, stop=agent.turn.stop, on_output=lambda _: None
            )
        finally:
            await kernel.close()
            shutil.rmtree(snapshot_dir(spec), ignore_errors=True)
    await anyio.lowlevel.checkpoint()
    output = ran.text
    if ran.status == "timeout":
        printed = output.removesuffix(timed_out(seconds)).partition(_WHERE_IT_STOPPED)[0].rstrip()
        output = f"{printed}\n[Ended at its time limit of {seconds:g} s.]".lstrip()
        exit_code = None
    return GateResult(
        command=command,
        passed=exit_code == 0,
        exit_code=exit_code,
        output=output,
    )


async def _bash(agent: Agent, *arguments: str) -> str:
    """What it complained of."""
    env = {"PATH": agent.shared.kernel_env.get("PATH", "/usr/bin:/bin")}
    done = await anyio.run_process(["bash", *arguments], cwd=agent.cwd, env=env, check=False)
    return done.stderr.decode(errors="replace").strip().partition("\n")[0]
