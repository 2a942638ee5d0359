"""Which of the stored sessions a cell may read: those of its own project."""

import json
import os

from prime_lsp.supervision.access import Access, is_within

_BY_SESSION = ("sessions", "session-data", "worktrees")


def is_of_this_project(access: Access, path: str, root_id: str) -> bool:
    """Whether a path in the state directory belongs to such a session, or to this agent's tree."""
    kind, _, rest = os.path.relpath(path, access.state).partition("/")
    session_id = rest.partition("/")[0].removesuffix(".jsonl")
    if kind not in _BY_SESSION:
        return False
    try:
        with open(f"{access.state}/sessions/{session_id}.jsonl", "rb") as log:
            header = json.loads(log.readline())
        is_relative = root_id in (header["id"], header.get("rootSessionId"))
        is_here = is_within(header["cwd"], access.workspace) and access.workspace != access.home
    except (OSError, ValueError, KeyError):
        return False
    return is_relative or is_here
