"""A self-improving coding agent that lives in the editor."""

TYPE_CHECKING = False  # Every process imports this module, so it does not even import `typing`.
if TYPE_CHECKING:
    from prime_lsp.client.session import Prime

__version__ = "0.1.0"


def connect() -> "Prime":
    """A client for `async with`. It starts the daemon if none is running. See docs/python.md."""
    from prime_lsp.client import session

    return session.connect()
