"""How a command ends: its exit status, and its message to the user."""

import sys

from prime_lsp.text.terminal import printable

FAILED, LIMIT_REACHED, INTERRUPTED = 1, 3, 130


def complain(message: str) -> None:
    print(f"prime-lsp: {printable(message)}", file=sys.stderr)
