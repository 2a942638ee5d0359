"""Giving freed memory back to the system, which glibc does only when it is asked."""

import ctypes

from prime_lsp.protocol.public.agents import AgentInfo

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def trim_after_turn(info: AgentInfo) -> None:
    if _trim and info.parent_id is None and info.state != "running":
        _trim(0)
