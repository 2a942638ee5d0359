"""The workspace's pending work, as one diff for each file."""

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
    COMMENT,
    KEEP,
    PENDING,
    REDO,
    UNDO,
    CommentParams,
    Hunk,
    PendingFile,
    PendingParams,
    Reviewed,
    ReviewParams,
)
from prime_lsp.protocol.public.events import Event
from prime_lsp.text.uris import path_of

_MOST_LINES = 1000


class ChangesView(View):
    def __init__(self, ui: ViewHost, folder: str | None = None) -> None:
        super().__init__(ui)
        self._all = ReviewParams(session_id=ui.talk.id, workspace=True, uri=folder, warn=True)
        self._cwd = Path(ui.talk.agent.cwd) if ui.talk.agent else ui.client.cwd
        self._rows: list[Block] = []
        self._targets: dict[str | None, ReviewParams] = {}
        self._folders: set[str] = set()
        self._stops: list[str] = []
        """The hunks, and the files that have none."""
        self._pages: list[str | None] = [None]
        """Where each starts, up to the one on show."""
        self._next: str | None = None
        self._count = 0

    async def load(self) -> None:
        own, folder, after = self._all.session_id, self._all.uri, self._pages[-1]
        params = PendingParams(
            session_id=own, workspace=True, uri=folder, after=after, context=True
        )
        found = await self.ui.client.call(PENDING, params)
        for session in found.sessions:  # An author may be archived.
            below = {"parent_id": session.session_id, "archived": True, "descendants": True}
            self.ui.roster.learn(await self.ui.client.agents(**below))
        keys, cursor = [block.key for block in self._rows], self.sheet.cursor
        self._rows, self._targets, self._folders, self._stops = [], {}, set(), []
        self._next, self._count = found.next, found.count
        for session in found.sessions:
            if session.session_id != self._all.session_id or len(found.sessions) > 1:
                self._rows.append(
                    row_block(session.session_id, (session.name, ACCENT), selectable=False)
                )
            for file in (file for file in found.files if file.session_id == session.session_id):
                self._add(file)
        if cursor not in self._targets and self._targets:
            later = keys[keys.index(cursor) :] if cursor in keys else []
            self.sheet.select(next(key for key in (*later, *self._stops) if key in self._stops))

    def is_outdated_by(self, event: Event) -> bool:
        return event.type in ("reset", "changed")

    def heading(self, width: int) -> Line:
        files = wording.count(self._count, "file") if self._count else "nothing"
        place = f" in {self._name(self._all.uri)}" if self._all.uri else ""
        return row(width, (f" Changes{place}", "bold"), right=(f"{files} to review ", MUTED))

    def blocks(self) -> list[Block]:
        nothing = ("There is nothing to review.", MUTED)
        return self._rows or [row_block("nothing", nothing, selectable=False)]

    def key_table(self) -> list[Key]:
        review, target = self._review, self._targets.get(self.sheet.cursor)
        keys = [Key("r", "r", "Redo the last undo", partial(review, REDO, self._all), "redo")]
        if target:
            keys = [
                Key("k", "k", "Keep this hunk or file", partial(review, KEEP, target), "keep"),
                Key("u", "u", "Undo it", partial(review, UNDO, target), "undo"),
                *keys,
                Key("K", "K", "Keep all", partial(review, KEEP, self._all), "keep all"),
                Key("U", "U", "Undo all", partial(review, UNDO, self._all), "undo all"),
                Key(
                    "c", "c", "Send the agent a remark on this hunk", partial(self._comment, target)
                ),
            ]
        if target and self.sheet.cursor in self._folders:
            opened = partial(self.ui.show, ChangesView(self.ui, target.uri))
            keys.insert(0, Key("enter", "Enter", "Open this folder", opened, "open"))
        if self._next:
            keys.append(
                Key("n", "n", "The next page", partial(self._turn, self._next), "next page")
            )
        if len(self._pages) > 1:
            keys.append(Key("p", "p", "The page before", partial(self._turn, None)))
        return [*keys, *super().key_table()]

    def _add(self, file: PendingFile) -> None:
        key = f"{file.session_id} {file.uri}"
        self._targets[key] = ReviewParams(session_id=file.session_id, uri=file.uri, warn=True)
        self._folders |= {key} if file.files else set()
        self._stops += [hunk.id for hunk in file.hunks] or [key]
        draw = partial(self._draw_file, file, bool(self._rows))
        self._rows.append(Block(key, draw, (file, bool(self._rows))))
        for hunk in file.hunks:
            author = self.ui.roster.get(hunk.session_id)
            name = author.name if author and hunk.session_id != file.session_id else None
            self._targets[hunk.id] = ReviewParams(session_id=file.session_id, hunk_id=hunk.id)
            self._rows.append(Block(hunk.id, partial(_draw_hunk, hunk, name), (hunk, name)))

    def _draw_file(self, file: PendingFile, gap: bool, width: int) -> list[Line]:
        kind = wording.count(file.files, "file") if file.files else file.kind
        facts = f"renamed from {self._name(file.old_uri)}" if file.old_uri else kind
        name = self._name(file.uri) + "/" * bool(file.files)
        lines = [row(width, (name, "bold"), (f"  {facts}", MUTED))]
        lines += behind("  ", plain(width - 2, file.note, WARNING)) if file.note else []
        return [[], *lines] if gap else lines

    def _name(self, uri: str) -> str:
        path = path_of(uri)
        return wording.short_path(path, self._cwd) if path else uri

    async def _turn(self, start: str | None) -> None:
        self._pages = [*self._pages, start] if start else self._pages[:-1]
        await self.load()

    async def _review(self, command: Command[ReviewParams, Reviewed], target: ReviewParams) -> None:
        reviewed = await self.ui.client.call(command, target)
        await self.load()
        self.ui.say(reviewed.reply, WARNING if reviewed.refused else "")

    def _comment(self, target: ReviewParams) -> None:
        session_id, hunk_id = target.session_id, target.hunk_id
        if hunk_id is None or session_id is None:
            raise PrimeError("A remark is about one hunk; move to it with ↓.")

        async def send(text: str) -> None:
            if not text.strip():
                raise PrimeError("The remark is empty; write one, or press Esc.")
            params = CommentParams(session_id=session_id, hunk_id=hunk_id, text=text)
            self.ui.say((await self.ui.client.call(COMMENT, params)).reply)

        self.ui.ask("Remark on this hunk", send)


def _draw_hunk(hunk: Hunk, author: str | None, width: int) -> list[Line]:
    facts = wording.dotted(hunk.place, author and f"by {author}", "edited since" * hunk.overlapped)
    lines = [row(width, (f"  @@ {facts}", ACCENT))]
    sides = ((" ", MUTED, hunk.above), ("-", BAD, hunk.removed), ("+", GOOD, hunk.added))
    for sign, style, texts in (*sides, (" ", MUTED, hunk.below)):
        for text in texts[:_MOST_LINES]:
            lines += behind("    ", plain(width - 4, text, style) or [[]], (f"  {sign} ", style))
        if rest := len(texts[_MOST_LINES:]):
            lines.append(row(width, (f"  {sign} … and {wording.count(rest, 'more line')}", MUTED)))
    return lines
