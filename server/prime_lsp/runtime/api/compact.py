"""Freeing the context, and bringing back what the collector moved to disk."""

from typing import Any

from prime_lsp.runtime.bridge import call

__all__ = ["compact"]


class Compact:
    """Replaces the older part of the conversation by a summary. `history` keeps all of it."""

    async def run(self, instructions: str | None = None) -> None:
        """Compact before your next reply. `instructions` say what the summary should dwell on."""
        await call("compact.run", instructions=instructions)

    async def status(self) -> dict[str, Any]:
        """Return `tokens`, `context_window`, `percent`, and whether a compaction is `scheduled`."""
        status: dict[str, Any] = await call("compact.status")
        return status

    async def restore(self, *names: str) -> None:
        """Bring back variables that the collector moved to disk: `await compact.restore("df")`."""
        from prime_lsp.runtime.snapshots import collection

        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError('Give the names as strings, as in compact.restore("df").')
        collection.restore(names)


compact = Compact()
