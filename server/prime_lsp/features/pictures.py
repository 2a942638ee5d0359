"""Copies of the pictures that cells show, as files that the user can open."""

import base64
import hashlib
from contextlib import suppress

from prime_lsp.agent.cell_results import Cell
from prime_lsp.features.base import Feature
from prime_lsp.protocol.stored.messages import Image
from prime_lsp.settings.atomic import write_atomically

_SUFFIXES = {"image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}


class Pictures(Feature):
    async def after_cell(self, cell: Cell) -> None:
        if cell.outcome and cell.outcome.images:
            with suppress(OSError, ValueError):  # The log still has them.
                cell.pictures = list(map(self._store, cell.outcome.images))

    def _store(self, image: Image) -> str:
        data = base64.b64decode(image.data)
        name = f"{hashlib.sha256(data).hexdigest()[:8]}.{_SUFFIXES.get(image.mime_type, 'png')}"
        file = self.agent.paths.session_dir(self.agent.id) / "pictures" / name
        write_atomically(file, data)
        return str(file)
