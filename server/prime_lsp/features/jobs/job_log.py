"""The end of a job's output, redacted, in bounded memory."""

import codecs

import anyio

from prime_lsp.kernel.output import plain_output
from prime_lsp.settings.secrets import Secrets

KEPT_CHARS = 1_000_000


class JobLog:
    def __init__(self, secrets: Secrets, text: str = "") -> None:
        self.length = len(text)
        """Of all the output so far, kept or not."""
        self._text = text
        self._secrets = secrets
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._grown = anyio.Event()

    def add(self, data: bytes, final: bool = False) -> None:
        text = self._held + self._decoder.decode(data, final)
        text, self._held = self._secrets.redact_stream(text, final)
        self.length += len(text)
        kept, self._text = self._text, ""  # With one reference, Python appends in place.
        kept += text
        self._text = kept[-KEPT_CHARS:] if len(kept) > 2 * KEPT_CHARS else kept
        self.wake()

    def wake(self) -> None:
        self._grown.set()
        self._grown = anyio.Event()

    async def woken(self) -> None:
        await self._grown.wait()

    def since(self, offset: int) -> str:
        """What is kept of the output from that offset on, as it was written."""
        wanted = min(self.length - offset, KEPT_CHARS)
        return self._text[-wanted:] if wanted > 0 else ""

    def tail(self, chars: int = KEPT_CHARS) -> str:
        """As plain text. If there was more, a first line says so."""
        text = self._text[-chars:]
        if len(text) == self.length:
            return plain_output(text)
        whole_lines = text.partition("\n")[2] or text
        left_out = self.length - len(whole_lines)
        return f"[{left_out:,} earlier characters left out]\n{plain_output(whole_lines)}"
