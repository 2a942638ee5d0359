"""Fetching a model's file. The hub's own library starts afresh after an interruption."""

import hashlib
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from prime_lsp.llm.errors import ModelError
from prime_lsp.llm.local.server import find_server
from prime_lsp.llm.local.weights import Weights
from prime_lsp.llm.providers.catalog import LOCAL
from prime_lsp.llm.providers.endpoint import Setup
from prime_lsp.protocol.public.models import Download, size_in_words

_SECONDS_BETWEEN_REPORTS = 0.1


def download(setup: Setup, weights: Weights, fetch: bool) -> Iterator[Download]:
    """The download's state. With `fetch`, its progress until it is done."""
    state = Download(model=f"{LOCAL}/{weights.name}", file=str(weights.file), state="done")
    if weights.url is None or weights.file.is_file():
        weights.require()
        state.size = state.received = weights.file.stat().st_size
        yield state
        return
    find_server(setup)  # Nobody should wait for gigabytes that nothing here can run.
    state.source = httpx.URL(weights.url).host
    with _hub(setup, state) as hub:
        state.size, digest = _facts(hub.head(weights.url), state)
        kept = weights.partial.stat().st_size if weights.partial.exists() else 0
        state.received = kept if kept <= state.size else 0
        state.state = "running" if fetch else "absent"
        if fetch:
            _make_room(weights, state)
        yield state
        if fetch:
            if state.received < state.size:
                yield from _receive(hub, weights, state)
            _accept(weights, digest)
            state.state = "done"
            yield state


@contextmanager
def _hub(setup: Setup, state: Download) -> Iterator[httpx.Client]:
    """httpx leaves the token behind when a redirect leads to another host."""
    headers = {"accept-encoding": "identity"}
    if token := setup.env.get("HF_TOKEN", "").strip():
        headers["authorization"] = f"Bearer {token}"
    try:
        with httpx.Client(headers=headers, follow_redirects=True, timeout=60) as hub:
            yield hub
    except httpx.HTTPError as error:
        # The text of a protocol error may quote the token.
        cause = type(error).__name__ if isinstance(error, httpx.ProtocolError) else error
        raise ModelError(
            f"The download from {state.source} failed ({cause}); "
            "check your network and try again, which goes on from where it stopped."
        ) from None


def _facts(response: httpx.Response, state: Download) -> tuple[int, str | None]:
    """The file's size, and its SHA-256 where the hub gives it."""
    _require_success(response, state)

    def stated(name: str) -> str:
        # A renamed repository redirects within the hub before the hop that describes the file.
        hops = (*response.history, response)
        return next((hop.headers[name] for hop in hops if name in hop.headers), "")

    size = stated("x-linked-size") or response.headers.get("content-length", "")
    if not size.isdigit():
        raise ModelError(f"{state.source} does not give the file's size; check HF_ENDPOINT.")
    digest = re.search(r"\b[0-9a-f]{64}\b", stated("x-linked-etag"))
    return int(size), digest[0] if digest else None


def _require_success(response: httpx.Response, state: Download) -> None:
    if not response.is_success:
        raise ModelError(
            f"{state.source} does not give {state.model} (HTTP {response.status_code}); "
            "check the name, and export HF_TOKEN if the repository is gated or private."
        )


def _make_room(weights: Weights, state: Download) -> None:
    folder, needed = weights.file.parent, state.size - state.received
    folder.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(folder).free < needed:
        raise ModelError(f"The model needs {size_in_words(needed)} in {folder}; free some space.")


def _receive(hub: httpx.Client, weights: Weights, state: Download) -> Iterator[Download]:
    rest = {"range": f"bytes={state.received}-"} if state.received else {}
    with hub.stream("GET", weights.url or "", headers=rest) as response:
        _require_success(response, state)
        if response.status_code != httpx.codes.PARTIAL_CONTENT:
            state.received = 0
        reported = 0.0
        with weights.partial.open("ab" if state.received else "wb", buffering=0) as file:
            for data in response.iter_bytes():
                state.received += file.write(data)
                if time.monotonic() > reported + _SECONDS_BETWEEN_REPORTS:
                    reported = time.monotonic()
                    yield state
    if state.received < state.size:
        raise httpx.ReadError("it ended early")


def _accept(weights: Weights, digest: str | None) -> None:
    with weights.partial.open("rb") as file:
        whole = digest is None or hashlib.file_digest(file, "sha256").hexdigest() == digest
    if not whole:
        weights.partial.unlink()
        raise ModelError(f"{weights.file.name} arrived damaged and was removed; download it again.")
    weights.partial.replace(weights.file)
