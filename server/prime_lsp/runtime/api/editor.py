"""The language servers of the user's editor, as Python values."""

import os
from typing import Any

from prime_lsp.runtime.api.files import PathLike, absolute
from prime_lsp.runtime.bridge import call
from prime_lsp.runtime.fields import Fields

__all__ = ["editor"]


class Editor:
    """Ask the language servers that the user's editor runs. They see unsaved text.

    Name a position by the symbol that stands there, and add its line if the name has more than one
    meaning in the file. A line and a column work too. Both count from 1.

        await editor.references("shop/cart.py", "total")
        await editor.definition("shop/cart.py", "price", line=42)
        await editor.hover("shop/cart.py", line=42, column=17)

    Results are lists of dicts with `path`, `line`, `column` and `text` (that line), whose keys are
    also attributes. Each prints as one line.
    Without VS Code or Neovim on this project, each method raises at once.
    """

    async def diagnostics(self, path: PathLike | None = None) -> list[Fields]:
        """Problems in a file, or all that the editor knows; with `severity` and `message`."""
        return _found(await _ask("diagnostics", path))

    async def definition(
        self,
        path: PathLike,
        symbol: str | None = None,
        *,
        line: int | None = None,
        column: int | None = None,
    ) -> list[Fields]:
        """Where the symbol is defined."""
        return _found(await _ask("definition", path, place=_place(symbol, line, column)))

    async def references(
        self,
        path: PathLike,
        symbol: str | None = None,
        *,
        line: int | None = None,
        column: int | None = None,
    ) -> list[Fields]:
        """Every use of the symbol in the project, and its definition."""
        return _found(await _ask("references", path, place=_place(symbol, line, column)))

    async def hover(
        self,
        path: PathLike,
        symbol: str | None = None,
        *,
        line: int | None = None,
        column: int | None = None,
    ) -> str:
        """The symbol's type and documentation, or an empty string."""
        answer = await _ask("hover", path, place=_place(symbol, line, column))
        return str(answer.get("hover", ""))

    async def symbols(self, path: PathLike | None = None, query: str | None = None) -> list[Fields]:
        """A file's outline, or the project's symbols that match `query`; with `name` and `kind`."""
        return _found(await _ask("symbols", path, query=query))

    async def rename(
        self,
        path: PathLike,
        symbol: str | None = None,
        new_name: str | None = None,
        *,
        line: int | None = None,
        column: int | None = None,
    ) -> list[str]:
        """Rename the symbol everywhere and save. Returns the paths of the changed files."""
        if not new_name:
            raise TypeError('Give the new name: editor.rename(path, "old_name", "new_name").')
        place = _place(symbol, line, column)
        changed = await call("editor.rename", path=absolute(path), place=place, new_name=new_name)
        return [_short(name) for name in changed]

    def __repr__(self) -> str:
        return "<editor: diagnostics, definition, references, hover, symbols, rename>"


def _place(symbol: str | None, line: int | None, column: int | None) -> dict[str, Any]:
    if not isinstance(symbol, str | None) or (not symbol and line is None):
        raise TypeError('Name the position as (path, "symbol") or (path, line=3, column=5).')
    return {"symbol": symbol, "line": line, "column": column}


async def _ask(method: str, path: PathLike | None, **details: Any) -> dict[str, Any]:
    full = None if path is None else absolute(path)
    answer: dict[str, Any] = await call("editor.ask", method=method, path=full, **details)
    return answer


class Finding(Fields):
    def __repr__(self) -> str:
        words = (self.get(key) for key in ("severity", "kind", "name", "message"))
        label = " ".join(" ".join(map(str, filter(None, words))).split())
        return f"{self.path}:{self.line}:{self.column}: {label or self.text.strip()}"


class Findings(list[Fields]):
    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "[]"


def _found(answer: dict[str, Any]) -> list[Fields]:
    return Findings(Finding(found, path=_short(found["path"])) for found in answer["findings"])


def _short(path: str) -> str:
    return path.removeprefix(os.getcwd().rstrip(os.sep) + os.sep)


editor = Editor()
