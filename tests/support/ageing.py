"""Making a session's work older than `changes.keep_days`, while the store keeps its versions."""

import json
import re

from prime_lsp.protocol.base import timestamp
from support.changes import review
from support.waiting import wait_for

NEVER_EXPIRED = 200


def _expiries(log):
    return log.read_text().count('{"expired"')


def grow_old(prime):
    """Four years pass, in which the last session changes nothing that matters."""
    prime.cells("!touch passing", "!rm passing", session=prime.session)
    prime.run("shutdown")
    for path in (*prime.home.glob("changes/*.jsonl"), *prime.home.glob("sessions/*.jsonl")):
        year = r'(?<=")\d{4}(?=-\d\d-\d\dT)'
        path.write_text(re.sub(year, lambda found: str(int(found[0]) - 4), path.read_text()))
    (prime.project / ".git/logs/HEAD").unlink(missing_ok=True)  # Or commits would seem later.
    log = prime.home / "changes" / f"{prime.session}.jsonl"
    with log.open("a") as file:
        for _ in range(NEVER_EXPIRED):
            change = {"entryId": "none", "timestamp": timestamp(), "root": str(prime.project)}
            file.write("\n" + json.dumps({"change": change}))
    before = _expiries(log)
    prime.cells("!touch passing", "!rm passing", session=prime.session)
    wait_for(lambda: _expiries(log) > before, "old changes to expire")
    review(prime, "keep", "passing")  # This waits until all of them have.
