"""What the agent and its subagents did to files, as diffs to keep or undo."""

from functools import partial
from pathlib import Path

from prime_lsp.frontends.tui import wording
from prime_lsp.frontends.tui.drawing import (
    ACCENT,
    BAD,
    GOOD,
    MUTED,
    WARNING,
    Line,
    behind,
    plain,
    row,
)
from prime_lsp.frontends.tui.sheet import Block, row_block
from prime_lsp.frontends.tui.views.view import Key, View, ViewHost
from prime_lsp.protocol.command import Command
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.changes import (
    CHANGES,
    COMMENT,
    KEEP,
    REDO,
    UNDO,
    Change,
    ChangesParams,
    CommentParams,
    FileChange,
    Hunk,
    Reviewed,
    ReviewParams,
)
from prime_lsp.protocol.public.events import Event
from prime_lsp.text.uris import path_of

_MOST_LINES = 1000


class ChangesView(View):
    def __init__(self, ui: ViewHost) -> None:
        super().__init__(ui)
        self._all = ReviewParams(session_id=ui.talk.session().session_id)
        self._cwd = Path(ui.talk.agent.cwd) if ui.talk.agent else ui.client.cwd
        self._rows: list[Block] = []
        self._targets: dict[str | None, ReviewParams] = {}
        self._pending: list[str] = []

    async def load(self) -> None:
        params = ChangesParams(session_id=self._all.session_id)
        below = {"parent_id": params.session_id, "archived": True, "descendants": True}
        self.ui.roster.learn(await self.ui.client.agents(**below))  # An author may be archived.
        changes = (await self.ui.client.call(CHANGES, params)).changes
        self._rows, self._targets, self._pending = [], {}, []
        for change in changes:
            for file in change.files:
                self._add(change, file)
        if self.sheet.cursor is None and self._pending:
            self.sheet.select(self._pending[0])

    def is_outdated_by(self, event: Event) -> bool:
        return event.type in ("reset", "changed")

    def heading(self, width: int) -> Line:
        left = f"{len(self._pending) or 'nothing'} to review "
        return row(width, (" Changes", "bold"), right=(left, MUTED))

    def blocks(self) -> list[Block]:
        nothing = ("No file has been changed.", MUTED)
        return self._rows or [row_block("nothing", nothing, selectable=False)]

    def key_table(self) -> list[Key]:
        target = self._targets.get(self.sheet.cursor)
        if target is None:
            return super().key_table()
        review = self._review
        return [
            Key("k", "k", "Keep this hunk or file", partial(review, KEEP, target), "keep"),
            Key("u", "u", "Undo it", partial(review, UNDO, target), "undo"),
            Key("r", "r", "Redo it", partial(review, REDO, target), "redo"),
            Key("K", "K", "Keep all", partial(review, KEEP, self._all), "keep all"),
            Key("U", "U", "Undo all", partial(review, UNDO, self._all), "undo all"),
            Key("c", "c", "Send the agent a remark on this hunk", partial(self._comment, target)),
            *super().key_table(),
        ]

    def _add(self, change: Change, file: FileChange) -> None:
        key = f"{change.id} {file.uri}"
        whole = self._all.model_copy(update={"change_id": change.id, "uri": file.uri})
        self._targets[key] = whole
        if file.state == "pending" and not file.hunks:
            self._pending.append(key)
        draw = partial(self._draw_file, change, file, bool(self._rows))
        self._rows.append(Block(key, draw, (file, bool(self._rows))))
        for hunk in file.hunks:
            self._targets[hunk.id] = self._all.model_copy(update={"hunk_id": hunk.id})
            self._pending += [hunk.id] * (hunk.state == "pending")
            self._rows.append(Block(hunk.id, partial(_draw_hunk, hunk), hunk))

    def _draw_file(self, change: Change, file: FileChange, gap: bool, width: int) -> list[Line]:
        author = self.ui.roster.get(change.session_id)
        facts = wording.dotted(
            f"renamed from {self._name(file.old_uri)}" if file.old_uri else file.kind,
            f"by {author.name}" if author and change.session_id != self._all.session_id else None,
            "perhaps not by the agent" * file.ambiguous,
            None if file.state == "pending" else file.state,
        )
        lines = [row(width, (self._name(file.uri), "bold"), (f"  {facts}", MUTED))]
        lines += behind("  ", plain(width - 2, file.note, WARNING)) if file.note else []
        return [[], *lines] if gap else lines

    def _name(self, uri: str) -> str:
        path = path_of(uri)
        return wording.short_path(path, self._cwd) if path else uri

    async def _review(self, command: Command[ReviewParams, Reviewed], target: ReviewParams) -> None:
        reviewed = await self.ui.client.call(command, target)
        await self.load()
        self.ui.say(reviewed.reply, WARNING if reviewed.refused else "")

    def _comment(self, target: ReviewParams) -> None:
        hunk_id = target.hunk_id
        if hunk_id is None:
            raise PrimeError("A remark is about one hunk; move to it with ↓.")

        async def send(text: str) -> None:
            if not text.strip():
                raise PrimeError("The remark is empty; write one, or press Esc.")
            params = CommentParams(session_id=target.session_id, hunk_id=hunk_id, text=text)
            self.ui.say((await self.ui.client.call(COMMENT, params)).reply)

        self.ui.ask("Remark on this hunk", send)


def _draw_hunk(hunk: Hunk, width: int) -> list[Line]:
    is_pending = hunk.state == "pending"
    facts = wording.dotted(
        f"line {hunk.line + 1}",
        None if is_pending else hunk.state,
        "edited since" * hunk.overlapped,
    )
    lines = [row(width, (f"  @@ {facts}", ACCENT if is_pending else MUTED))]
    for sign, colour, texts in (("-", BAD, hunk.removed), ("+", GOOD, hunk.added)):
        style = colour if is_pending else MUTED
        for text in texts[:_MOST_LINES]:
            lines += behind("    ", plain(width - 4, text, style) or [[]], (f"  {sign} ", style))
        if rest := len(texts[_MOST_LINES:]):
            lines.append(row(width, (f"  {sign} … and {wording.count(rest, 'more line')}", MUTED)))
    return lines
