"""Running cells in steps, and acting on them while they run."""

import base64
import re

from support.model import cell
from support.waiting import wait_for

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def begin(prime, code, session=None, **options):
    """Have the model start a cell, and give the session once the cell has called `ready()`."""
    marker = prime.project / "ready"
    marker.unlink(missing_ok=True)
    prime.model.script(cell(f"ready = __import__('pathlib').Path({str(marker)!r}).touch\n{code}"))
    session = prime.client.chat("Run it.", session, **options)
    wait_for(marker.exists, "the cell to start")
    return session


def printed(result):
    """A cell's result, without the notes on files that follow its output."""
    return re.split(r"\n?\[(?:Files changed|Changes in|Refused: )", result)[0]


def last_result(prime, session):
    return prime.client.entries(session, "toolResult")[-1]


def unload(prime):
    """End the kernel of the session in which `cells` last ran, after a snapshot."""
    prime.client("prime.stop", sessionId=prime.session)


def more(prime, *codes, **options):
    """Further cells in that session."""
    return prime.cells(*codes, session=prime.session, **options)
