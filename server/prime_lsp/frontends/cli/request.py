"""A prompt given on the command line, as a request. It imports little, for a fast start."""

import argparse
import re
import select
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from prime_lsp.client import fast_start
from prime_lsp.client.launch import start_daemon_if_absent
from prime_lsp.frontends.cli import options
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.limits import MAX_PROMPT_CHARS
from prime_lsp.settings.paths import Paths

MAX_INPUT_BYTES = 64 * 1024 * 1024

_LONGEST_SENT_AHEAD = 1_000_000


def prepare(
    parser: argparse.ArgumentParser, args: argparse.Namespace
) -> tuple[dict[str, Any], socket.socket | None]:
    """The fields of `ChatParams`, and the connection on which they have been sent, if they have."""
    paths = Paths.find()
    with suppress(OSError):  # It is reported when the client connects.
        start_daemon_if_absent(paths)
    interactive = on_terminal() and not args.print and args.mode == "text"
    text, piped = options.text(" ".join(args.prompt)), _read_input()
    if not text.strip() and len(piped) <= MAX_PROMPT_CHARS:
        text, piped = piped, ""
    if not (interactive or text.strip() or piped or args.latest or args.resume or args.goal):
        parser.error('give a prompt, as in: prime-lsp -p "Fix the failing test"')
    fields = {
        "text": text,
        "context": {"input": piped} if piped.strip() else None,
        "model": args.model,
        "thinking": args.thinking,
        "permissions": args.permissions,
        "allow_hosts": args.allow_host,
        "allow_paths": args.allow_path,
        "autonomous": options.autonomous(args),
        "goal": args.goal and {"objective": args.goal, "token_budget": args.goal_token_budget},
        "interactive": interactive,
        "end_jobs": not interactive,
    }
    if interactive or args.latest or args.resume is not None or may_be_local(paths, args.model):
        return fields, None
    link = fast_start.greet(paths) if len(text) + len(piped) <= _LONGEST_SENT_AHEAD else None
    if link:
        # From here Control-C must stop the agent too, so it waits until `Run` can do that.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        fast_start.send(link, "prime.chat", fields)
    return fields, link


def on_terminal() -> bool:
    """Whether the terminal UI can run. Textual draws on standard error."""
    return all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def may_be_local(paths: Paths, flag: str | None) -> bool:
    """Whether the model may need a download. Loading the settings would slow every run."""
    if flag is not None:
        return flag.lower().partition("/")[0] == "local"
    with suppress(OSError):  # The daemon reads the file too, and reports it.
        return bool(re.search(rb"""["']local["'/]""", paths.config_file.read_bytes().lower()))
    return False


def _read_input() -> str:
    if sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], 3)[0]:
        print("prime-lsp: waiting for piped input; add </dev/null if none.", file=sys.stderr)
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise PrimeError(
            f"Piped input is limited to {MAX_INPUT_BYTES >> 20} MiB; "
            "save it to a file and name that in the prompt."
        )
    return data.decode("utf-8-sig", errors="replace")
