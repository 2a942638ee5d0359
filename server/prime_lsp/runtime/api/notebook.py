"""Jupyter notebooks, by cell."""

import asyncio
import base64
import json
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from prime_lsp.runtime import interpreter
from prime_lsp.runtime.api.files import PathLike, absolute, edit, write
from prime_lsp.runtime.bridge import HostError, call
from prime_lsp.runtime.fields import Fields

__all__ = ["notebook"]

_SHOWN_OUTPUT = 1_000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class CellFailed(HostError):
    """A cell of the notebook raised. The outputs up to there are saved."""


class Cells(list[Fields]):
    def __repr__(self) -> str:
        return "\n".join(map(_shown, self)) or "(no cells)"


class Notebook:
    """Read, change and run a Jupyter notebook. Cells are numbered from 1.

    print(await notebook.read("a.ipynb"))
    await notebook.add("a.ipynb", "df.describe()", after=3)
    await notebook.run("a.ipynb")

    A change is refused if the user has changed the notebook since you read it.
    """

    CellFailed = CellFailed

    async def read(self, path: PathLike) -> list[Fields]:
        """Its cells, with `number`, `type`, `source` and `output`, which is text."""
        return _cells((await _load(path, renews=True))[1].cells)

    async def add(
        self, path: PathLike, source: str, after: int | None = None, type: str = "code"
    ) -> int:
        """Add a "code", "markdown" or "raw" cell, at the end by default. Returns its number.

        A notebook that does not exist is created.
        """
        from nbformat import v4

        if type not in ("code", "markdown", "raw"):
            raise ValueError('`type` is "code", "markdown" or "raw".')
        text, book = await _load(path) if os.path.exists(absolute(path)) else ("", _empty())
        at = len(book.cells) if after is None else after and _index(book, after) + 1
        book.cells.insert(at, cell := getattr(v4, f"new_{type}_cell")(source))
        if book.nbformat_minor < 5:
            del cell["id"]
        await write(path, _dumped(book, text))
        return at + 1

    async def edit(self, path: PathLike, number: int, source: str) -> None:
        """Give a cell a new source. Its output is cleared."""
        text, book = await _load(path)
        cell = book.cells[_index(book, number)]
        cell.source = source
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
        await write(path, _dumped(book, text))

    async def delete(self, path: PathLike, number: int) -> None:
        """Remove a cell. Those after it move up."""
        text, book = await _load(path)
        del book.cells[_index(book, number)]
        await write(path, _dumped(book, text))

    async def run(self, path: PathLike, until: int | None = None) -> list[Fields]:
        """Run the cells from the top, up to `until`, in a new kernel, and save their outputs.

        Returns the cells that ran, and shows their pictures. Raises notebook.CellFailed.
        """
        from IPython.display import display
        from nbclient.exceptions import CellExecutionError

        book, failure = (await _load(path))[1], None
        book.cells = book.cells[: None if until is None else _index(book, until) + 1]
        done: list[Any] = []
        try:
            await _execute(book, os.path.dirname(absolute(path)), done)
        except CellExecutionError:
            failure = f"Cell {book.cells.index(done[-1]) + 1} failed:\n{_output(done[-1])[-3000:]}"
        finally:
            await _save_outputs(path, done)
        for picture in _pictures(done):
            display({"image/png": picture}, raw=True)
        if failure:
            raise CellFailed(failure)
        return _cells(book.cells)

    def __repr__(self) -> str:
        return "<notebook: read, add, edit, delete, run>"


async def _load(path: PathLike, renews: bool = False) -> tuple[str, Any]:
    import nbformat

    text = await call("files.read", path=absolute(path), renews=renews)
    try:
        return text, nbformat.reads(text, as_version=4) if text.strip() else _empty()
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise HostError(f"{os.fspath(path)} is not a notebook ({str(error)[:200]}).") from None


def _empty() -> Any:
    from nbformat import v4

    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return v4.new_notebook(metadata={"kernelspec": kernel})


def _dumped(book: Any, like: str) -> str:
    """With the indentation that the file had, so that only what has changed differs."""
    import nbformat

    indent = re.match(r"\{\n([ \t]+)", like)
    text: str = nbformat.writes(book)
    if indent and indent[1] != " ":
        text = json.dumps(json.loads(text), indent=indent[1], ensure_ascii=False)
    return text + "\n" * (like.endswith("\n") or not like)


def _index(book: Any, number: int) -> int:
    if not 1 <= number <= len(book.cells):
        raise IndexError(f"There is no cell {number}; the notebook has {len(book.cells)}.")
    return number - 1


async def _execute(book: Any, folder: str, done: list[Any]) -> None:
    """A Python notebook runs on this kernel's Python, and any other on the kernel that it names."""
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient

    named = book.metadata.get("kernelspec", {})
    # A socket's path is short, and in `plan` mode the usual folder has a long one.
    is_long = len(tempfile.gettempdir()) > 60 and os.path.isdir("/dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm" if is_long else None) as temporary:
        manager = AsyncKernelManager(
            kernel_name=named.get("name", "python3"),
            connection_file=f"{temporary}/kernel.json",
            transport="ipc",
        )
        if named.get("language", "python").lower() == "python":
            boot = str(Path(__file__).parents[1] / "process" / "boot.py")
            given = [interpreter.overlay, interpreter.bytecode, "notebook", json.dumps(sys.path)]
            argv = [sys.executable, "-P", boot, *given, "-f", "{connection_file}"]
            manager._kernel_spec = KernelSpec(argv=argv, env={"IPYTHONDIR": temporary})
        client = NotebookClient(book, km=manager, record_timing=False)
        client.on_cell_execute = lambda cell, **_: done.append(cell)
        client.log = logging.Logger("notebook", logging.CRITICAL)
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        running = asyncio.ensure_future(client.async_execute(cwd=folder, cleanup_kc=True, **quiet))
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            # nbclient ends cleanly when its kernel dies, and not when it is cancelled.
            client.shutdown_kernel = "immediate"
            if manager.provisioner:
                await manager.provisioner.kill()
            running.add_done_callback(lambda task: task.cancelled() or task.exception())
            raise


async def _save_outputs(path: PathLike, ran: list[Any]) -> None:
    """Into the notebook as it is now: the user may have changed it meanwhile."""
    text, book = await _load(path)
    others = list(book.cells)
    for cell in ran:
        same = (c for c in others if (c.get("id"), c.source) == (cell.get("id"), cell.source))
        with suppress(StopIteration):
            others.remove(present := next(c for c in same if c.cell_type == "code"))
            present.outputs, present.execution_count = cell.outputs, cell.execution_count
    if ran:
        await edit(path, text, _dumped(book, text))


def _cells(cells: list[Any]) -> Cells:
    return Cells(
        Fields(number=number, type=cell.cell_type, source=cell.source, output=_output(cell))
        for number, cell in enumerate(cells, 1)
    )


def _output(cell: Any) -> str:
    parts = []
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        picture = "[picture]" * any(kind.startswith("image/") for kind in data)
        text = output.get("text") or picture or data.get("text/plain")
        parts.append((text or "\n".join(output.get("traceback", ()))).rstrip("\n"))
    return _COLOUR.sub("", "\n".join(filter(None, parts)))


def _pictures(cells: list[Any]) -> Iterator[bytes]:
    for output in (output for cell in cells for output in cell.outputs):
        if picture := output.get("data", {}).get("image/png"):
            yield base64.b64decode(picture)


def _shown(cell: Fields) -> str:
    output = cell.output
    if len(output) > _SHOWN_OUTPUT:
        output = f"{output[:_SHOWN_OUTPUT]}… (see .output)"
    heading = f"--- {cell.number} {cell.type}"
    return "\n".join([heading, cell.source, *(["--> " + output] if output else [])])


notebook = Notebook()
