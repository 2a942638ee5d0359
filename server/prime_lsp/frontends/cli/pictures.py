"""What `-p` writes to standard error for the pictures of cells."""

import sys
from collections.abc import Callable

from prime_lsp.frontends.cli.outcome import complain
from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.public.events import Entry, EntryEvent, Event, ResetEvent
from prime_lsp.text.terminal import printable


class Pictures:
    """Each picture's path, and above it the picture itself where the terminal can show one."""

    def __init__(self, clear_line: Callable[[], None]) -> None:
        self._clear_line = clear_line
        self._began = timestamp()
        self._shown: set[str] = set()

    def show(self, event: Event) -> None:
        if isinstance(event, EntryEvent):
            self._show(event.entry)
        elif isinstance(event, ResetEvent) and event.snapshot:  # In place of missed events.
            for entry in event.snapshot.entries:
                if entry.timestamp >= self._began:
                    self._show(entry)

    def _show(self, entry: Entry) -> None:
        if not entry.images or entry.id in self._shown:
            return
        from prime_lsp.frontends.pictures.files import pictures_of

        self._shown.add(entry.id)
        for picture in pictures_of(entry):
            self._clear_line()
            if sys.stderr.isatty():
                _draw(picture.data)
            try:
                print(f"Picture: {printable(str(picture.file()))}", file=sys.stderr, flush=True)
            except OSError as error:
                complain(f"A picture could not be saved: {error}")


def _draw(data: bytes) -> None:
    from prime_lsp.frontends.pictures import inline, pixels

    if picture := pixels.decode(data):
        inline.draw(picture, sys.stderr)
