"""A picture as a file, and opening that in the system's viewer."""

import base64
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.events import Entry
from prime_lsp.protocol.stored.messages import Image

_SUFFIXES = {"image/png": ".png", "image/jpeg": ".jpg", "image/gif": ".gif", "image/webp": ".webp"}
_OPENERS = ("open",) if sys.platform == "darwin" else ("xdg-open", "wslview")
_FAILING_SECONDS = 3
"""An opener that lasts longer is the viewer itself."""


@dataclass(frozen=True)
class Picture:
    image: Image
    logged_path: str

    @property
    def data(self) -> bytes:
        return _decoded(self.image.data)

    def stored(self) -> Path | None:
        """An imported log can name any file, and the system would run a program that it opens."""
        path = Path(self.logged_path)
        is_picture = path.is_absolute() and path.suffix in _SUFFIXES.values()
        return path if is_picture and os.path.isfile(path) else None

    def file(self) -> Path:
        """The stored file, or else a temporary copy."""
        return self.stored() or _copy(self.image.data, _SUFFIXES.get(self.image.mime_type, ".png"))


def pictures_of(entry: Entry) -> list[Picture]:
    """Those that a cell showed. The user has seen the ones in a prompt."""
    paths = iter(entry.image_paths)
    images = entry.images if entry.kind == "toolResult" else []
    return [Picture(image, next(paths, "")) for image in images]


def open_in_viewer(file: Path) -> None:
    """Blocks for a few seconds at most. The viewer outlives this process."""
    opener = next(filter(shutil.which, _OPENERS), None)
    if opener is None:
        raise PrimeError(f"Install {_OPENERS[0]} to open pictures. This one is {file}")
    quiet = subprocess.DEVNULL
    try:
        viewer = subprocess.Popen(
            [opener, file], stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        )
    except OSError as error:
        raise PrimeError(f"{opener} did not start: {error}. The picture is {file}") from None
    with suppress(subprocess.TimeoutExpired):
        if status := viewer.wait(_FAILING_SECONDS):
            raise PrimeError(f"{opener} failed with status {status}. The picture is {file}")


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        return b""


@cache
def _copy(data: str, suffix: str) -> Path:
    with tempfile.NamedTemporaryFile(prefix="prime-picture-", suffix=suffix, delete=False) as file:
        file.write(_decoded(data))
    return Path(file.name)
