"""The `prime-lsp` command."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Coroutine
from pathlib import Path
from types import ModuleType
from typing import Any

from prime_lsp import __version__
from prime_lsp.frontends.cli import options
from prime_lsp.frontends.cli.outcome import FAILED, INTERRUPTED, complain
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.settings.errors import SettingsError


def main() -> int:
    _open_closed_streams()
    try:
        return _run(sys.argv[1:]) or 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (PrimeError, SettingsError, OSError) as error:
        complain(str(error))
        return FAILED


def whole_parser() -> argparse.ArgumentParser:
    """Every subcommand and option, for help and shell completion. It imports them all."""
    parser = _prompt_parser(with_prompt=False)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in _subcommands():
        summary = _summary(_module(name))
        _configure(name, subparsers.add_parser(name, help=summary, description=summary))
    return parser


def _open_closed_streams() -> None:
    """As after `<&-`. A socket or a lock would otherwise get that descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))


def _run(argv: list[str]) -> int | None:
    if argv and argv[0] in _subcommands():
        name, module = argv[0], _module(argv[0])
        parser = argparse.ArgumentParser(f"prime-lsp {name}", description=_summary(module))
        _configure(name, parser)
        return _finish(module.run(parser.parse_args(argv[1:])))
    if argv[:1] in (["-h"], ["--help"]):
        whole_parser().print_help()
        return 0
    parser = _prompt_parser(with_prompt=True)
    args = parser.parse_intermixed_args(argv)
    options.check(parser, args)
    from prime_lsp.frontends.cli import request

    fields, sent = request.prepare(parser, args)
    from prime_lsp.frontends.cli import prompt

    return _finish(prompt.run(args, fields, sent))


def _finish(result: int | Coroutine[Any, Any, int | None] | None) -> int | None:
    if isinstance(result, Coroutine):
        import asyncio

        return asyncio.run(result)
    return result


def _prompt_parser(with_prompt: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "prime-lsp",
        usage="prime-lsp [-p] [OPTIONS] [PROMPT]\n       prime-lsp COMMAND ...",
        description="A coding agent that lives in the editor. With no command it opens the "
        "terminal UI; with -p, or without a terminal, it runs PROMPT and prints the answer.",
    )
    parser.add_argument("--version", action="version", version=f"prime-lsp {__version__}")
    if with_prompt:
        parser.add_argument("prompt", nargs="*", metavar="PROMPT")
    options.add(parser)
    return parser


def _subcommands() -> list[str]:
    files = Path(__file__).with_name("commands").glob("[!_]*.py")
    return sorted(file.stem.rstrip("_") for file in files)


def _module(name: str) -> ModuleType:
    return importlib.import_module(
        f"prime_lsp.frontends.cli.commands.{name}{'_' * (name == 'import')}"
    )


def _summary(module: ModuleType) -> str:
    return (module.__doc__ or "").partition("\n")[0]


def _configure(name: str, parser: argparse.ArgumentParser) -> None:
    if configure := getattr(_module(name), "configure", None):
        configure(parser)
