"""List sessions, the most recent first."""

import argparse
import json
from datetime import datetime

from prime_lsp.frontends.cli import link
from prime_lsp.protocol.public.agents import AGENTS, AgentsParams
from prime_lsp.text.terminal import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="subagents and archived sessions too")
    parser.add_argument("--json", action="store_true", help="every field, and whole ids")


async def run(args: argparse.Namespace) -> None:
    async with link.daemon() as client:
        if args.all:
            rows = await link.every_agent(client, archived=True)
        else:
            rows = [(0, agent) for agent in (await client.call(AGENTS, AgentsParams())).agents]
    if args.json:
        print(json.dumps({"agents": [agent.wire() for _, agent in rows]}))
    elif not rows:
        print('No sessions yet. Start one with: prime-lsp -p "Explain this project"')
    else:
        print(f"{'SESSION':8}  {'STATE':8}  {'LAST ACTIVE':16}  {'TOKENS':>10}  NAME")
        for depth, agent in rows:
            when = datetime.fromisoformat(agent.last_activity).astimezone()
            state = "archived" if agent.archived else agent.state
            figures = f"{state:8}  {when:%Y-%m-%d %H:%M}  {agent.tree_usage.tokens:10,}"
            print(printable(f"{agent.session_id[:8]}  {figures}  {'  ' * depth}{agent.name}"))
