"""Questions to the language servers that the user's editor runs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from prime_lsp.protocol.base import Model
from prime_lsp.protocol.errors import PrimeError, explain_invalid
from prime_lsp.protocol.internal.buffers import (
    ASK_LANGUAGE,
    FilePlan,
    Finding,
    Findings,
    Question,
    RenamePlan,
    RenameSymbolParams,
)
from prime_lsp.protocol.public.editor import Diagnostic, LanguageAnswer, LanguageParams, Range
from prime_lsp.text.lines import split_lines
from prime_lsp.text.positions import Point, TextEdit, apply_edits, column
from prime_lsp.text.style import plain
from prime_lsp.text.uris import path_of
from prime_lsp.workspace.editing.buffers import Editor
from prime_lsp.workspace.editing.files import Files
from prime_lsp.workspace.editing.text_edits import text_of
from prime_lsp.workspace.editing.view import plain_of
from prime_lsp.workspace.language.places import locate

_FIRST_REPORT_MS = 3000
_LISTING_SECONDS = 5.0
_SEARCH_SECONDS = 60.0
_SHOWN_WIDTH = 300
_RENAME_ATTEMPTS = 3
_SYMBOL_KINDS = dict(
    enumerate(
        re.findall(
            r"\w+",
            """file module namespace package class method property field constructor enum interface
            function variable constant string number boolean array object key null enum_member
            struct event operator type_parameter""",
        ),
        start=1,
    )
)


class _Located(Model):
    """A location, a symbol or an edit in an editor's answer."""

    uri: str
    range: Range
    name: str | None = None
    kind: int = 0
    container: str | None = None
    new_text: str = ""


class Language:
    def __init__(self, files: Files) -> None:
        self._files = files

    async def ask(self, question: Question) -> Findings:
        path = Path(question.path) if question.path else None
        editor = self._editor(Path(question.cwd), path)
        params = LanguageParams(method=question.method, query=question.query)
        if path:
            await self._files.disk_changed(path)  # The asking cell may have written it.
            lines = split_lines(await self._text(path))
            params.uri = self.uri(editor, path)
            params.position = locate(lines, question.place) if question.place else None
            if question.method == "diagnostics":
                params.wait_ms = _FIRST_REPORT_MS
        answer = await self.request(editor, params)
        found = answer.diagnostics or _located(answer.locations + answer.symbols)
        return Findings(findings=await self.findings(found), hover=answer.hover)

    async def plan_rename(self, rename: RenameSymbolParams) -> RenamePlan:
        """Edits carry no version, so they count only if their files stood still for the asking."""
        path = Path(rename.path)
        editor = self._editor(Path(rename.cwd), path)
        touched = [path]
        for _ in range(_RENAME_ATTEMPTS):
            for file in touched:
                await self._files.disk_changed(file)
            texts = {file: await self._text(file) for file in {path, *touched}}
            params = LanguageParams(
                method="rename",
                uri=self.uri(editor, path),
                position=locate(split_lines(texts[path]), rename.place),
                new_name=rename.new_name,
            )
            edits = _edits_by_file((await self.request(editor, params)).edits)
            if not edits:
                raise PrimeError("The language server finds nothing to rename at that position.")
            touched = list(edits)
            if all([texts.get(file) == await self._text(file) for file in touched]):
                return RenamePlan(files=[_plan(file, texts[file], edits[file]) for file in touched])
        raise PrimeError("The files kept changing, so nothing was renamed; try again.")

    def uri(self, editor: Editor, path: Path) -> str:
        """The editor's own name for the file, so that it does not load a second copy."""
        texts = (buffer for buffer in self._files.buffers.of(path) if not buffer.is_notebook)
        uris = (buffer.uri for buffer in texts if buffer.editor is editor)
        return next(uris, path.as_uri())

    async def request(self, editor: Editor, params: LanguageParams) -> LanguageAnswer:
        searching = params.method != "diagnostics"
        seconds = _SEARCH_SECONDS if searching else _LISTING_SECONDS + params.wait_ms / 1000
        answer = await editor.call(ASK_LANGUAGE, params, seconds)
        if answer.error:
            raise PrimeError(answer.error)
        return answer

    async def findings(self, found: Sequence[Diagnostic | _Located]) -> list[Finding]:
        lines: dict[str, list[str]] = {}
        for item in found:
            if item.uri not in lines:
                lines[item.uri] = await self._lines(path_of(item.uri))
        return [finding_in(lines[item.uri], item) for item in found]

    def _editor(self, cwd: Path, path: Path | None) -> Editor:
        if editor := self._files.buffers.plugin_for(cwd.resolve(), path):
            return editor
        raise PrimeError(
            "No editor with the Prime plugin (VS Code or Neovim) has this project open; "
            "use grep or the project's own tools instead."
        )

    async def _text(self, path: Path) -> str:
        return plain(text_of(path, await self._files.current(path)))

    async def _lines(self, path: Path | None) -> list[str]:
        """A finding in a file that cannot be read still has its place."""
        try:
            return split_lines(plain_of(await self._files.current(path))) if path else []
        except PrimeError:
            return []


def _located(items: list[dict[str, Any]]) -> list[_Located]:
    try:
        return [_Located.model_validate(item) for item in items]
    except ValidationError as error:
        raise PrimeError(
            f"The editor's answer is invalid ({explain_invalid(error)}); update its Prime plugin."
        ) from error


def finding_in(lines: list[str], item: Diagnostic | _Located) -> Finding:
    start = item.range.start
    line = "".join(lines[start.line : start.line + 1])
    finding = Finding(
        path=str(path_of(item.uri) or item.uri),
        line=start.line + 1,
        column=(column(line, start.character, "utf-16") if line else start.character) + 1,
        text=line.rstrip("\n")[:_SHOWN_WIDTH],
    )
    if isinstance(item, Diagnostic):
        finding.severity, finding.message = item.severity, item.message
        finding.source = item.source or ""
    elif item.name is not None:
        finding.name, finding.kind = item.name, _SYMBOL_KINDS.get(item.kind, "symbol")
        finding.container = item.container or ""
    return finding


def _edits_by_file(items: list[dict[str, Any]]) -> dict[Path, list[TextEdit]]:
    edits = defaultdict(list)
    for edit in _located(items):
        if (path := path_of(edit.uri)) is None:
            raise PrimeError(
                f"The rename reaches {edit.uri}, which is not a file; nothing changed."
            )
        start, end = (Point(p.line, p.character) for p in (edit.range.start, edit.range.end))
        edits[path.resolve()].append(TextEdit(start, end, edit.new_text))
    return edits


def _plan(path: Path, text: str, edits: list[TextEdit]) -> FilePlan:
    return FilePlan(path=str(path), before=text, after=plain(apply_edits(text, edits, "utf-16")))
