"""Send a message or a slash command to any agent, without waiting for its answer."""

import argparse

from prime_lsp.frontends.cli import link, options
from prime_lsp.protocol.public.chat import CHAT, ChatParams
from prime_lsp.text.terminal import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", help="its id, the start of its id, or its name")
    parser.add_argument("text", nargs="+", type=options.text)
    parser.add_argument(
        "--follow-up", action="store_true", help="wait until it would stop, instead of steering"
    )


async def run(args: argparse.Namespace) -> None:
    async with link.daemon() as client:
        agent = await link.find_session(client, args.session)
        params = ChatParams(
            session_id=agent.session_id,
            text=" ".join(args.text),
            mode="follow_up" if args.follow_up else "steer",
        )
        result = await client.call(CHAT, params)
    print(printable(result.reply or f"Sent to {agent.name}."))
