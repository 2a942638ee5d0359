"""Speak the Agent Client Protocol on standard input and output."""

import argparse


async def run(args: argparse.Namespace) -> None:
    from prime_lsp.frontends.acp.server import serve

    await serve()
