"""Giving freed memory back to the system, which glibc does only when it is asked."""

import asyncio
import ctypes

from prime_lsp.protocol.public.agents import AgentInfo

_SETTLE_SECONDS = 1
"""The turn's result, which can be large, is sent meanwhile."""
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def trim_after_turn(info: AgentInfo) -> None:
    if _trim and info.parent_id is None and info.state != "running":
        asyncio.get_running_loop().call_later(_SETTLE_SECONDS, _trim, 0)
