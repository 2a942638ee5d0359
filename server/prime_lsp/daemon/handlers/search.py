"""Finding sessions by their text. The index is read and written off the daemon's loop."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.roster import Brief
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import AgentInfo
from prime_lsp.protocol.public.chat import ChatResult
from prime_lsp.protocol.public.search import ResumeParams, SearchHit, SearchHits, SearchParams
from prime_lsp.sessions.search.terms import Term, folded, terms
from prime_lsp.sessions.search.text_index import TextIndex
from prime_lsp.settings.gil import at_leisure
from prime_lsp.settings.paths import Paths, project_root

_SETTLE_SECONDS = 10
"""From the end of a turn until it is indexed, unless a search comes first."""
_LEFT_FOR_A_SEARCH_BYTES = 64 * 1024
"""So little is quick to index when a search comes."""
_SHORTEST_ID = 8

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class SearchService:
    _paths: Paths
    _index: SessionIndex
    _tasks: TaskGroup

    def __post_init__(self) -> None:
        self._text = TextIndex(self._paths)
        self._lock = anyio.Lock(fast_acquire=True)
        self._is_due = False

    def start(self) -> None:
        self._index_soon()

    def agent_changed(self, info: AgentInfo) -> None:
        if info.state != "running":
            self._index_soon()

    async def search(self, params: SearchParams, caller: Caller) -> SearchHits:
        inside = f"{project_root((caller.cwd / (params.cwd or '')).resolve())}/"
        if wanted := terms(params.text):
            return await self._matching(wanted, inside, params.limit)
        self._index.scan()
        roots = [info for info in self._index.roster.recent_roots("") if not info.archived]
        roots.sort(key=lambda a: (f"{a.cwd}/".startswith(inside), a.last_activity), reverse=True)
        hits = [_hit(info, info) for info in roots[: params.limit]]
        return SearchHits(hits=hits, total=len(roots))

    async def resume(self, params: ResumeParams, caller: Caller) -> ChatResult:
        text = params.text.strip()
        if named := self._named(text):
            return ChatResult(session_id=named)
        found = await self.search(params, caller)
        if not found.hits:
            what = "matches that" if text else "has been stored yet"
            raise PrimeError(f"No session {what}; `/new` starts one.")
        if text and found.total == 1:
            return ChatResult(session_id=found.hits[0].session_id)
        shown = params.session_id or ""
        return ChatResult(session_id=shown, reply=found.markdown(), view="search", query=text)

    async def erase(self, session_ids: Collection[str]) -> None:
        """Their logs must be gone, or they would be indexed again."""
        async with self._lock:
            await run_sync(self._text.erase, session_ids)

    def _named(self, text: str) -> str | None:
        """A subagent's name is only text, and so is a word such as `add` that starts an id."""
        with suppress(PrimeError):
            info = self._index.find(text)
            if info.parent_id is None if info.name == text else len(text) >= _SHORTEST_ID:
                return info.session_id
        return None

    async def _matching(self, wanted: list[Term], inside: str, limit: int) -> SearchHits:
        async with self._lock:
            while not await run_sync(self._text.catch_up):
                pass
            matches = await run_sync(self._text.search, wanted)
            self._index.scan()
            known = {info.session_id: info for info in self._index.roster.briefs()}

            def rank(info: Brief) -> tuple[object, ...]:
                return (
                    f"{known.get(info.root_id, info).cwd}/".startswith(inside),
                    _has_all(folded(info.name), wanted),
                    info.parent_id is None,
                    matches.sessions[info.session_id],
                    info.last_activity,
                )

            attempt_at = cache(lambda cwd: self._paths.attempt_at(Path(cwd)))

            def is_the_users(info: Brief) -> bool:
                """Replays and attempts repeat one prompt many times."""
                return not attempt_at(known.get(info.root_id, info).cwd)

            matching = filter(None, map(known.get, matches.sessions))
            found = sorted(filter(is_the_users, matching), key=rank, reverse=True)
            shown = [info.session_id for info in found[:limit]]
            lines = await run_sync(self._text.best_lines, matches, shown)
        hits = [_hit(info, known.get(info.root_id, info)) for info in found[:limit]]
        for hit, (entry_id, snippet) in zip(hits, lines, strict=True):
            hit.entry_id, hit.snippet = entry_id or None, snippet
        return SearchHits(hits=hits, total=len(found))

    def _is_unwanted(self) -> bool:
        return not self._lock.statistics().tasks_waiting

    def _index_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._tasks.start_soon(self._index_in_background)

    async def _index_in_background(self) -> None:
        await anyio.sleep(_SETTLE_SECONDS)
        self._is_due = False
        try:
            async with self._lock:
                is_current = await run_sync(self._text.backlog) < _LEFT_FOR_A_SEARCH_BYTES
            while not is_current:
                async with self._lock:
                    is_current = await run_sync(at_leisure, self._text.catch_up, self._is_unwanted)
            async with self._lock:
                await run_sync(self._text.close)
        except PrimeError as error:
            logger.warning("Sessions were not indexed: %s", error)
        except Exception:
            logger.exception("Sessions were not indexed")


def _has_all(name: str, wanted: list[Term]) -> bool:
    return wanted[0].tokens[0] in name and all(term.find(name) is not None for term in wanted)


def _hit(info: Brief, root: Brief) -> SearchHit:
    return SearchHit(
        session_id=info.session_id,
        name=info.name,
        cwd=root.cwd,
        last_activity=info.last_activity,
        root_name=None if root is info else root.name,
    )
