"""Which errors an agent's edits have brought in."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.buffers import Finding
from prime_lsp.protocol.public.editor import LanguageParams
from prime_lsp.text.lines import split_lines
from prime_lsp.workspace.editing.buffers import Editor
from prime_lsp.workspace.editing.files import Files
from prime_lsp.workspace.editing.view import plain_of
from prime_lsp.workspace.language.questions import Language

_WATCHED_FILES = 8
_REPORT_SECONDS = 1.5
_BASELINE_SECONDS = 2.0


@dataclass
class _Baseline:
    editor: Editor
    lines: list[str]
    errors: list[Finding] | None
    """None if the editor did not have the file. Then only errors on new lines count as new."""
    edited_at: float = 0

    def new_among(self, errors: list[Finding]) -> list[Finding]:
        if self.errors is None:
            old_lines = {line.strip() for line in self.lines if line.strip()}
            return [error for error in errors if error.text.strip() not in old_lines]
        # Errors on untouched lines use up the known ones first, which leaves the new ones.
        known = Counter(error.message for error in self.errors)
        known_lines = {error.text for error in self.errors}
        new = []
        for error in sorted(errors, key=lambda error: error.text not in known_lines):
            known[error.message] -= 1
            if known[error.message] < 0:
                new.append(error)
        return sorted(new, key=lambda error: error.line)


class ErrorWatch:
    """Errors are a courtesy: an editor that is slow or has no server never fails an edit."""

    def __init__(self, files: Files, language: Language) -> None:
        self._files = files
        self._language = language
        self._watched: dict[str, dict[Path, _Baseline]] = {}

    async def before_edit(self, session_id: str, path: Path) -> None:
        editor = self._files.buffers.plugin_for(path.parent, path)
        if editor is None:
            return
        watched = self._watched.setdefault(session_id, {})
        if path in watched or len(watched) >= _WATCHED_FILES:
            return
        baseline = watched[path] = _Baseline(editor, [], None)
        with anyio.move_on_after(_BASELINE_SECONDS), suppress(PrimeError):
            baseline.lines = split_lines(plain_of(await self._files.current(path)))
            if any(buffer.editor is editor for buffer in self._files.buffers.of(path)):
                baseline.errors = await self._errors(editor, path, 0)

    def after_edit(self, session_id: str, path: Path) -> None:
        if baseline := self._watched.get(session_id, {}).get(path):
            baseline.edited_at = time.monotonic()

    async def new_errors(self, session_id: str) -> list[Finding]:
        found: dict[Path, list[Finding]] = {}

        async def check(path: Path, baseline: _Baseline) -> None:
            # A server begins on an open file at the edit, and on any other only now.
            head_start = 0 if baseline.errors is None else time.monotonic() - baseline.edited_at
            with suppress(PrimeError):
                errors = await self._errors(baseline.editor, path, _REPORT_SECONDS - head_start)
                found[path] = baseline.new_among(errors)

        async with anyio.create_task_group() as tasks:
            for path, baseline in self._watched.pop(session_id, {}).items():
                if baseline.edited_at and path.exists():
                    tasks.start_soon(check, path, baseline)
        return [error for path in sorted(found) for error in found[path]]

    async def _errors(self, editor: Editor, path: Path, seconds: float) -> list[Finding]:
        uri, wait_ms = self._language.uri(editor, path), max(int(seconds * 1000), 0)
        params = LanguageParams(method="diagnostics", uri=uri, wait_ms=wait_ms)
        answer = await self._language.request(editor, params)
        return await self._language.findings(
            [found for found in answer.diagnostics if found.severity == "error"]
        )
