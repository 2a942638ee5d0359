"""Pictures that a cell displays, gathered for the model."""

import base64
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_SIGNATURES = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}
MIME_TYPES = list(_SIGNATURES)
_MOST_IMAGES = 8
_LONGEST_SIDE = 8_000
_LARGEST_MB = 3.5
"""In base64 this is just under the 5 MB that the strictest provider takes."""


class Gallery:
    def __init__(self) -> None:
        self._images: list[dict[str, str]] = []

    def add(self, bundle: Mapping[str, Any]) -> str | None:
        """Keep the picture in a MIME bundle, if any, and return the line that stands for it."""
        mime_type = next((kind for kind in MIME_TYPES if kind in bundle), None)
        if mime_type is None:
            return None
        content = bundle[mime_type]
        data = base64.b64decode(content) if isinstance(content, str) else bytes(content)
        # A provider refuses the whole conversation over one bad image, and it stays in the log.
        actual = next((kind for kind, start in _SIGNATURES.items() if data.startswith(start)), None)
        if actual is None:
            return "[Image not shown: the data is not PNG, JPEG, GIF or WebP.]"
        if len(data) > _LARGEST_MB * 2**20:
            return f"[Image not shown: it is over {_LARGEST_MB} MB. Scale it down.]"
        # Plots and full-page screenshots, which are PNG, can be huge and yet compress well.
        sides = (int.from_bytes(data[at : at + 4]) for at in (16, 20))
        if actual == "image/png" and max(sides) > _LONGEST_SIDE:
            return f"[Image not shown: a side is over {_LONGEST_SIDE:,} pixels. Scale it down.]"
        if len(self._images) == _MOST_IMAGES:
            return f"[Image not shown: a cell shows at most {_MOST_IMAGES}.]"
        self._images.append({"mime_type": actual, "data": base64.b64encode(data).decode()})
        return f"[Image {len(self._images)}]"

    def take(self) -> list[dict[str, str]]:
        images, self._images = self._images, []
        return images


class InlinePlots:
    """An import hook that makes matplotlib draw into the cell's output.

    `MPLBACKEND` would do that too, but the project's own programs would inherit it and fail.
    """

    def __init__(self, cache: Path) -> None:
        self._cache = cache

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "matplotlib":
            os.environ.setdefault("MPLCONFIGDIR", str(self._cache))
        elif name == "matplotlib.pyplot":
            sys.modules["matplotlib"].rcParams["backend"] = (
                "module://matplotlib_inline.backend_inline"
            )
