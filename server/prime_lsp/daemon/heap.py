"""Giving freed memory back to the system, which glibc does only when it is asked."""

import asyncio
import ctypes

from prime_lsp.protocol.public.agents import AgentInfo

_SETTLE_SECONDS = 1
"""The turn's result, which can be large, is sent meanwhile."""
_M_ARENA_MAX = -8
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def use_one_arena() -> None:
    """Threads would get arenas of their own, whose free ends a trim does not give back."""
    if _trim:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def trim_after_turn(info: AgentInfo) -> None:
    if _trim and info.parent_id is None and info.state != "running":
        asyncio.get_running_loop().call_later(_SETTLE_SECONDS, _trim, 0)
