"""Standard input and output on threads, so that an editor that stalls never blocks the loop."""

import asyncio
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

_FLUSH_SECONDS = 2


def open_input() -> asyncio.StreamReader:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()

    def pump() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError):  # A reset connection is an end of input like any other.
                while chunk := os.read(0, 1 << 16):
                    loop.call_soon_threadsafe(reader.feed_data, chunk)
            loop.call_soon_threadsafe(reader.feed_eof)

    threading.Thread(target=pump, daemon=True).start()
    return reader


class Output:
    """Counts bytes as they are queued and as the editor takes them."""

    def __init__(self) -> None:
        self.queued = 0
        self.taken = 0
        self.on_drained: Callable[[], None] = lambda: None
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._pump, daemon=True)
        self._thread.start()

    def write(self, data: bytes) -> None:
        self.queued += len(data)
        self._queue.put(data)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(_FLUSH_SECONDS)

    def _pump(self) -> None:
        # Either the editor has gone, and the input ends too, or the loop has closed.
        with suppress(OSError, RuntimeError), open(1, "wb", closefd=False) as stream:
            while (data := self._queue.get()) is not None:
                stream.write(data)
                stream.flush()
                self.taken += len(data)
                if self._queue.empty():
                    self._loop.call_soon_threadsafe(self.on_drained)
