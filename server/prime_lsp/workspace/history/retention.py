"""Which versions pending work needs, so that they are not pruned for room."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.stored.changes import Delta
from prime_lsp.settings.paths import Paths
from prime_lsp.workspace.history.change_log import ChangeLog
from prime_lsp.workspace.history.forms import has_lines


def pending_digests(paths: Paths, since: datetime) -> set[str | None]:
    """Of all the sessions whose records have grown since then. It reads them from the disk."""
    digests: set[str | None] = set()
    for file in paths.change_log("any").parent.glob("*.jsonl"):
        with suppress(OSError, PrimeError):
            if file.stat().st_mtime > since.timestamp():
                digests.update(_needed(ChangeLog(paths, file.stem)))
    return digests


def _needed(log: ChangeLog) -> Iterator[str | None]:
    reviews = [line.review for line in log.others if line.review]
    marks = {part: review.mark for review in reviews for part in review.parts}
    deltas = log.deltas()
    deltas += (line.netted.delta for line in log.others if line.netted)
    last: dict[str, Delta] = {}
    for delta in sorted(deltas, key=lambda delta: delta.timestamp):
        if marks.get(delta.id, "pending") != "pending":
            continue
        versions = [version for version in (delta.before, delta.after) if version]
        earlier, last[delta.uri] = last.get(delta.uri), delta
        if not delta.ignored and all(has_lines(delta.uri, version.size) for version in versions):
            yield from (version.digest for version in versions)
        elif delta.before and not (earlier and earlier.after == delta.before):
            yield delta.before.digest  # A file that has no hunks is put back in one go.
    # The user's own text, which the last undo took out along with the agent's.
    yield from (digest for review in reviews[-1:] for digest in review.texts or ())
