"""Reading and changing files in step with the user's editor."""

import os

from prime_lsp.runtime.bridge import call

__all__ = ["edit", "read", "write"]

PathLike = str | os.PathLike[str]

_MOST_CHARACTERS = 32 * 2**20


def absolute(path: PathLike) -> str:
    """The host is another process, so it does not know this one's directory."""
    return os.path.realpath(os.path.expanduser(path))


async def read(path: PathLike) -> str:
    """Return a file's text, including what the user has typed in the editor and not saved.

    Lines end in "\\n" whatever the file uses, and a BOM is left out.
    """
    text: str = await call("files.read", path=absolute(path))
    return text


async def edit(path: PathLike, old_str: str, new_str: str) -> None:
    """Replace `old_str`, which must occur exactly once in the file, by `new_str`.

    It is on disk when this returns, along with any unsaved text of the user's. The file keeps its
    line endings, BOM and mode. If there is no match or several, nothing changes and the error
    shows the nearest text or each match.
    """
    await call("files.edit", path=absolute(path), old=_text(old_str), new=_text(new_str))


async def write(path: PathLike, text: str) -> None:
    """Create a file and its directories, or replace all of a file's text.

    An existing file keeps its line endings, BOM and mode. If someone else has changed it since you
    last read or wrote it, this is refused until you `read` it again. For part of a file use
    `edit`. For bytes, or an encoding other than UTF-8, use `open`.
    """
    await call("files.write", path=absolute(path), text=_text(text))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"Text must be a str, not {type(value).__name__}.")
    if len(value) > _MOST_CHARACTERS:
        raise ValueError(f"The text is larger than {_MOST_CHARACTERS >> 20} MB; use open() for it.")
    value.encode()  # A lone surrogate is refused here, where the traceback names it.
    return value
