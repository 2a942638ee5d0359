"""The Agents View: sessions grouped by state, with their subagents to any depth."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from prime_lsp.frontends.tui import wording
from prime_lsp.frontends.tui.drawing import MUTED, Line, row
from prime_lsp.frontends.tui.sheet import Block, row_block
from prime_lsp.frontends.tui.views.confirmation import ConfirmationView
from prime_lsp.frontends.tui.views.search import SearchView
from prime_lsp.frontends.tui.views.view import Key, View, ViewHost
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import (
    AGENTS,
    ARCHIVE,
    RENAME,
    SESSIONS_PAGE,
    AgentInfo,
    AgentsParams,
    ArchiveParams,
    RenameParams,
)
from prime_lsp.protocol.public.events import Event, ResetEvent
from prime_lsp.protocol.public.search import DELETE, DeleteParams

_GROUPS = ("running", "idle", "inactive")
_MORE = "more"


class AgentsView(View):
    def __init__(self, ui: ViewHost, parent_id: str | None = None) -> None:
        """Of every session, or of one agent's subagents."""
        super().__init__(ui)
        self._parent_id = parent_id
        self._with_archived = False
        self._limit, self._more = SESSIONS_PAGE, 0
        self._rank: dict[str, int] = {}
        lineage = ui.roster.lineage(ui.talk.agent) if ui.talk.agent else []
        self._expanded = {agent.session_id for agent in lineage}
        self.sheet.select(None if parent_id else ui.talk.id)

    async def load(self) -> None:
        for parent_id in {self._parent_id, *self._expanded}:
            await (self._load_level(parent_id) if parent_id else self._load_roots())

    def is_outdated_by(self, event: Event) -> bool:
        return isinstance(event, ResetEvent) and event.agents is not None

    def heading(self, width: int) -> Line:
        parent = self.ui.roster.get(self._parent_id)
        title = f" Subagents of {parent.name}" if parent else " Agents"
        return row(width, (title, "bold"), right=("with archived " * self._with_archived, MUTED))

    def blocks(self) -> list[Block]:
        level = self.ui.roster.children(self._parent_id, self._with_archived)
        # A row keeps its place in its group, so that none moves under the user's key.
        for agent in sorted(level, key=lambda agent: agent.last_activity):
            self._rank.setdefault(agent.session_id, len(self._rank))
        if self._parent_id is None:
            level.sort(key=lambda agent: -self._rank[agent.session_id])
        groups: dict[str, list[AgentInfo]] = {name: [] for name in _GROUPS}
        for agent in level:
            groups["running" if agent.can_stop else agent.state].append(agent)
        blocks: list[Block] = []
        for name, members in groups.items():
            if members:
                blocks += [row_block(f"before {name}", selectable=False)] * bool(blocks)
                title = (name.capitalize(), "bold"), (f" {len(members)}", MUTED)
                blocks.append(row_block(name, *title, selectable=False))
                blocks += [block for agent in members for block in self._rows(agent, 0)]
        if self._more:
            blocks.append(
                row_block(_MORE, (f"  ↓ {wording.count(self._more, 'older session')}", MUTED))
            )
        nothing = ("No sessions yet. Press n to start one.", MUTED)
        return blocks or [row_block("nothing", nothing, selectable=False)]

    def key_table(self) -> list[Key]:
        agent = self.ui.roster.get(self.sheet.cursor)
        ui = self.ui
        general = [
            Key("n", "n", "Start a new session", self._new, "new"),
            Key("slash", "/", "Search all sessions", lambda: ui.show(SearchView(ui)), "search"),
            Key("ctrl+n", "Ctrl+N", "Go to the next agent that needs you", ui.enter_next),
            Key("a", "a", "Show or hide what is archived", self._toggle_archived),
        ]
        if agent is None:
            is_on_more = self.sheet.cursor == _MORE
            more = Key("enter", "Enter", "Show older sessions", self._show_more, "more", is_on_more)
            return [more, *general, *super().key_table()]
        return [
            Key("enter", "Enter", "Go in", lambda: ui.enter(agent.session_id), "open"),
            Key("space", "Space", "Send it a message", lambda: self._message(agent), "message"),
            Key(
                "right",
                "→",
                "Show its subagents",
                lambda: self._expand(agent),
                "subagents" * bool(agent.child_count),
            ),
            Key("left", "←", "Hide them, or go to the parent", lambda: self._collapse(agent)),
            Key(
                "s",
                "s",
                "Stop it and its subagents",
                lambda: ui.start(ui.stop(agent.session_id)),
                "stop" * agent.can_stop,
            ),
            Key("r", "r", "Rename it", lambda: self._rename(agent)),
            Key("X", "X", "Stop it and archive it, or bring it back", lambda: self._archive(agent)),
            Key("D", "D", "Delete it and all that was stored for it", lambda: self._delete(agent)),
            *general,
            *super().key_table(),
        ]

    def _rows(self, agent: AgentInfo, depth: int) -> Iterator[Block]:
        children = self.ui.roster.children(agent.session_id, self._with_archived)
        known = agent.child_count + agent.archived_child_count * self._with_archived
        is_open, below = agent.session_id in self._expanded, max(known, len(children))
        arrow = "  " if not below else "▾ " if is_open else "▸ "
        room = self.sheet.width * 3 // 5
        is_plain = agent.label in _GROUPS
        facts = wording.dotted(*agent.badges) if is_plain else wording.state(agent, room)
        directory = agent.origin or agent.cwd
        elsewhere = agent.parent_id is None and directory != str(self.ui.client.cwd)
        for fact in (
            wording.count(below, "subagent") if arrow == "▸ " else None,
            f"{Path(directory).name}/" if elsewhere else None,
            wording.spending(agent.tree_usage),
            None if agent.state == "running" else wording.age(agent.last_activity),
        ):
            longer = wording.dotted(facts, fact)
            facts = longer if len(longer) <= room else facts
        yield row_block(
            agent.session_id,
            ("  " * depth + arrow, MUTED),
            wording.icon(agent),
            (agent.name, "bold" if agent.session_id == self.sheet.cursor else ""),
            right=(facts, wording.state_style(agent)),
        )
        for child in children if is_open else []:
            yield from self._rows(child, depth + 1)

    async def _toggle_archived(self) -> None:
        self._with_archived = not self._with_archived
        if self._parent_id is None:
            await self._load_roots()

    async def _show_more(self) -> None:
        known = set(self._rank)
        self._limit *= 2
        rows = await self._load_roots()
        self.sheet.select(next((a.session_id for a in rows if a.session_id not in known), None))

    async def _load_roots(self) -> list[AgentInfo]:
        """Others that the roster has may be out of date, so they go, but for the open one."""
        roster, current = self.ui.roster, self.ui.talk.agent
        params = AgentsParams(archived=self._with_archived, limit=self._limit)
        listed = await self.ui.client.call(AGENTS, params)
        for root in roster.children(None, archived=True):
            if not (current and root.session_id == current.root_id):
                roster.forget(root.session_id)
        roster.learn(listed.agents)
        self._more = listed.more
        self._rank.clear()
        return listed.agents

    async def _expand(self, agent: AgentInfo) -> None:
        self._expanded.add(agent.session_id)
        await self._load_level(agent.session_id)

    async def _load_level(self, parent_id: str) -> None:
        """With archived rows, which replace those that the roster had from before."""
        self.ui.roster.learn(await self.ui.client.agents(parent_id=parent_id, archived=True))

    def _collapse(self, agent: AgentInfo) -> None:
        children = self.ui.roster.children(agent.session_id, self._with_archived)
        if children and agent.session_id in self._expanded:
            self._expanded.remove(agent.session_id)
        elif agent.parent_id != self._parent_id:
            self.sheet.select(agent.parent_id)
        elif self._parent_id:
            self.close()

    def _new(self) -> None:
        self.ui.talk.leave()
        self.close()

    def _message(self, agent: AgentInfo) -> None:
        async def send(text: str) -> None:
            if not text.strip():
                raise PrimeError("The message is empty; write one, or press Esc.")
            result = await self.ui.outbox.send_to(agent.session_id, text)
            self.ui.keep_draft(agent.session_id, result)
            if confirm := result.confirm:
                agree = partial(send, confirm)
                await self.ui.show(ConfirmationView(self.ui, result.reply or "", agree))
            else:
                self.ui.say(result.reply or f"Sent to {agent.name}.")

        self.ui.ask(f"To {agent.name}", send)

    def _rename(self, agent: AgentInfo) -> None:
        async def rename(name: str) -> None:
            await self.ui.client.call(RENAME, RenameParams(session_id=agent.session_id, name=name))

        self.ui.ask("New name", rename, agent.name)

    async def _archive(self, agent: AgentInfo) -> None:
        params = ArchiveParams(session_id=agent.session_id, archived=not agent.archived)
        await self.ui.client.call(ARCHIVE, params)
        hint = "" if self._with_archived else " Press a to show what is archived."
        self.ui.say(f"Archived.{hint}" * params.archived)

    async def _delete(self, agent: AgentInfo) -> None:
        async def delete() -> None:
            done = await self.ui.client.call(DELETE, DeleteParams(session_id=agent.session_id))
            self.ui.say(done.reply)

        params = DeleteParams(session_id=agent.session_id, ask=True)
        asked = await self.ui.client.call(DELETE, params)
        await self.ui.show(ConfirmationView(self.ui, asked.reply or "", delete))
