"""Print a shell's completion script."""

import argparse

import shtab

from prime_lsp.frontends.cli.main import whole_parser


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(args: argparse.Namespace) -> None:
    parser = whole_parser()
    _complete_paths(parser)
    print(shtab.complete(parser, args.shell))


def _complete_paths(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                _complete_paths(subparser)
        elif action.dest == "path" or action.metavar in ("FILE", "ID_OR_PATH"):
            vars(action)["complete"] = shtab.FILE
