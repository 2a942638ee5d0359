"""Code actions, and the one command that carries them out."""

from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Literal

import anyio
from anyio.abc import TaskGroup
from lsprotocol import types

from prime_lsp.client.daemon import DaemonClient
from prime_lsp.frontends.lsp.documents import Document
from prime_lsp.frontends.lsp.editor import Editor
from prime_lsp.frontends.lsp.plain.chosen import ChosenSession
from prime_lsp.frontends.lsp.plain.markdown import SESSION_IN_ROW, one_line
from prime_lsp.frontends.lsp.plain.offers import Action, comment_at, prompts, rows_of
from prime_lsp.frontends.lsp.plain.pages import Pages
from prime_lsp.frontends.lsp.plain.turns import Ending, Turns
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import AGENTS, AgentsParams
from prime_lsp.protocol.public.changes import (
    COMMENT,
    KEEP,
    PENDING,
    REDO,
    UNDO,
    CommentParams,
    Hunk,
    PendingParams,
    ReviewParams,
)
from prime_lsp.protocol.public.chat import CHAT, ChatParams, ChatResult
from prime_lsp.protocol.public.events import Event
from prime_lsp.protocol.public.permissions import choices
from prime_lsp.protocol.public.unattended import RunResult

ACTION_COMMAND = "prime.action"

# An editor waits for every server before it shows any code action.
_REVIEW_SECONDS = 2
_REVIEWS: tuple[Literal["keep", "undo"], ...] = ("keep", "undo")
_COMMANDS = {"keep": KEEP, "undo": UNDO, "redo": REDO}
_CHOICES = ("/model ", "/thinking ", "/permissions ", "/new")
"""The commands that decide how the prompts after them run."""

Offer = tuple[str, Action]


class Actions:
    def __init__(
        self,
        editor: Editor,
        daemon: DaemonClient,
        documents: Mapping[str, Document],
        tasks: TaskGroup,
    ) -> None:
        self.turns = Turns(editor, daemon, tasks)
        self._chosen = ChosenSession(editor, daemon)
        self._in_order = anyio.Lock()
        """Held while a session is made or set up, since an editor need not wait for answers."""
        self._editor = editor
        self._daemon = daemon
        self._documents = documents
        self._has_undone = False
        self._pages = Pages(editor, daemon)
        tasks.start_soon(self._pages.keep_current)

    def on_event(self, event: Event) -> None:
        self.turns.on_event(event)
        self._pages.on_event(event)

    async def chatted(self, result: ChatResult) -> None:
        """The editor sent a prompt by `prime.chat`, so it draws the answer itself."""
        self._chosen.choose(result.session_id or self._chosen.id)
        await self._follow(result, None)

    async def offer(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        document = self._documents.get(params.text_document.uri)
        if document is None:
            return []
        rows = rows_of(params.range)
        if self._pages.holds(document.path):
            offers = list(self._on_row(document, rows))
        else:
            offers = [*await self._on_hunks(document, rows)]
            offers += prompts(document, params, self._editor.encoding)
        actions = [
            _code_action(*offer) for offer in (*self._approvals(), *offers, *self._anywhere())
        ]
        only = params.context.only
        return [action for action in actions if not only or action.kind in only]

    async def run(self, action: Action) -> None:
        match action.do:
            case "ask" | "explain":
                await self._prompt(action)
            case "keep" | "undo" | "redo":
                own = action.session_id or self._chosen.id
                params = ReviewParams(session_id=own, hunk_id=action.hunk_id, warn=True)
                params.workspace = action.session_id is None
                reviewed = await self._daemon.call(_COMMANDS[action.do], params)
                self._has_undone = action.do == "undo" or (self._has_undone and action.do == "keep")
                self._editor.tell(" ".join((reviewed.reply or "Done.").splitlines()))
            case "comment":
                session_id, hunk_id = await self._session(action), action.hunk_id or ""
                remark = CommentParams(session_id=session_id, hunk_id=hunk_id, text=action.text)
                self._editor.tell((await self._daemon.call(COMMENT, remark)).reply or "Sent.")
            case "changes":
                await self._pages.show_changes(self._chosen.id)
            case "transcript":
                await self._pages.show_transcript(await self._session(action))
            case "agents":
                await self._pages.show_agents()
            case "resume":
                session_id = await self._session(action)
                await self.turns.take_up(session_id, self._tell_answer)
                self._chosen.choose(session_id)
                self._editor.tell("The next prompt goes to that session.")
            case "new":
                self._chosen.choose(None)
                self._editor.tell("The next prompt starts a new session.")
            case "stop":
                await self.turns.abort(await self._session(action))
            case "approve":
                session_id = await self._session(action)
                await self.turns.approve(session_id, action.approval_id, action.decision)

    async def _session(self, action: Action | None = None) -> str:
        """The one that is named, or else the present one, or else the folder's latest."""
        if found := (action and action.session_id) or self._chosen.id:
            return found
        latest = await self._daemon.call(AGENTS, AgentsParams(cwd=str(self._editor.folders[0])))
        if not latest.agents:
            raise PrimeError("This folder has no session yet; send a prompt first.")
        return latest.agents[0].session_id

    async def _prompt(self, action: Action) -> None:
        async with AsyncExitStack() as turn:
            await turn.enter_async_context(self._in_order)
            session_id = action.session_id or await self._chosen.for_prompt()
            if session_id and not action.text.lower().startswith(_CHOICES):
                await turn.aclose()  # A command such as /compact takes its time.
            params = ChatParams(text=action.text, session_id=session_id, context=action.context)
            result = await self._daemon.call(CHAT, params)
            self._chosen.choose(result.session_id or self._chosen.id)
        if result.reply:
            self._editor.tell(result.reply)
        await self._follow(
            result, self._show_answer if action.do == "explain" else self._tell_answer
        )

    async def _follow(self, result: ChatResult, ending: Ending | None) -> None:
        """A command that replies can start a turn too, as `/goal` does."""
        if result.session_id and not result.reply:
            self.turns.follow(result.session_id, ending)
        elif result.session_id and result.session_id not in self.turns.running:
            await self.turns.take_up(result.session_id, ending)

    async def _show_answer(self, session_id: str, result: RunResult) -> None:
        await self._pages.show_transcript(session_id)

    async def _tell_answer(self, session_id: str, result: RunResult) -> None:
        if result.outcome == "done":
            self._editor.tell(one_line(result.answer) or "Done.")
        else:
            level = types.MessageType.Error if result.outcome == "error" else types.MessageType.Info
            self._editor.tell(result.reason or "Stopped.", level)

    async def _on_hunks(self, document: Document, rows: range) -> list[Offer]:
        # While the daemon starts, the other actions still stand.
        with anyio.move_on_after(_REVIEW_SECONDS), suppress(PrimeError):
            params = PendingParams(session_id=self._chosen.id, workspace=True, uri=document.uri)
            files = (await self._daemon.call(PENDING, params)).files
            return [
                offer
                for file in files
                for hunk in file.hunks
                for offer in _on_hunk(hunk, file.session_id, document, rows)
            ]
        return []

    def _on_row(self, page: Document, rows: range) -> Iterator[Offer]:
        line = "".join(page.lines[rows.start : rows.start + 1]).rstrip()
        if row := SESSION_IN_ROW.search(line):
            yield "open this agent's transcript", Action(do="transcript", session_id=row[1])
            yield "send prompts to this agent", Action(do="resume", session_id=row[1])
            yield "stop this agent", Action(do="stop", session_id=row[1])

    def _approvals(self) -> Iterator[Offer]:
        for session_id, agent in self.turns.waiting.items():
            assert agent.approval
            cell = Action(do="approve", session_id=session_id, approval_id=agent.approval.id)
            what = "cell" if agent.approval.kind == "cell" else "request"
            yield f"read the {what} that waits", Action(do="transcript", session_id=session_id)
            for decision, label in choices(agent.approval).items():
                title = f"{label.lower()}: “{one_line(agent.approval.code, 50)}”"
                yield title, cell.model_copy(update={"decision": decision})

    def _anywhere(self) -> Iterator[Offer]:
        if self._chosen.id in self.turns.running:
            yield "stop", Action(do="stop")
        if self._has_undone:
            yield "redo", Action(do="redo")
        yield "show the changes", Action(do="changes")
        yield "show the transcript", Action(do="transcript")
        yield "show the agents", Action(do="agents")
        if self._chosen.id:
            yield "start a new session", Action(do="new")


def _code_action(title: str, action: Action) -> types.CodeAction:
    title = f"Prime: {title}"
    fixes = action.context is not None and bool(action.context.diagnostics)
    argument = action.model_dump(mode="json", exclude_none=True)
    return types.CodeAction(
        title,
        kind=types.CodeActionKind.QuickFix if fixes else None,
        command=types.Command(title, ACTION_COMMAND, arguments=[argument]),
    )


def _on_hunk(hunk: Hunk, session_id: str, document: Document, rows: range) -> Iterator[Offer]:
    """LSP has no way to ask for text, so a remark is a comment that is typed in or above it."""
    action = Action(do="keep", session_id=session_id, hunk_id=hunk.id)
    end = hunk.line + max(hunk.line_count, 1)
    if hunk.line < rows.stop and rows.start < end:
        for do in _REVIEWS:
            yield f"{do} the change at {hunk.place}", action.model_copy(update={"do": do})
    comment = comment_at(document.lines, rows)
    if comment and hunk.line <= comment[0].stop and comment[0].start < end:
        title = f"send “{one_line(comment[1], 50)}” about the change at {hunk.place}"
        yield title, action.model_copy(update={"do": "comment", "text": comment[1]})
