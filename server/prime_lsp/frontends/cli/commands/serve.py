"""Run the language server on standard input and output."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="accepted; it is the only transport")


def run(args: argparse.Namespace) -> int:
    from prime_lsp.frontends.lsp.server import serve

    return serve()
