"""A connection to an MCP server, through the official SDK."""

import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, ConnectionClosedError, Implementation, MCPError, Tool
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from prime_lsp import __version__
from prime_lsp.kernel.launch import script
from prime_lsp.llm.providers.connections import route_for
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.settings.config import McpServer

T = TypeVar("T")

_PROBE_SECONDS = 5
_MOST_TOOLS = 5_000

# What goes wrong is raised in the cell. The SDK would also log it, with a traceback.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


class Connection:
    def __init__(self, name: str, server: McpServer, cwd: Path, log: Path) -> None:
        """`server` is ready to run: its `env` is the whole environment."""
        self.tools: dict[str, Tool] = {}
        self.failure: str | None = None
        """Why the connection can no longer be used."""
        self._name = name
        self._server = server
        self._cwd = cwd
        self._log = log
        self._client: Client | None = None
        self._refusal = ""
        self._settled = anyio.Event()
        self._life = anyio.CancelScope()

    async def run(self) -> None:
        """Start the server, and keep it until it fails, is closed or this is cancelled."""
        self._life.deadline = anyio.current_time() + self._server.timeout_seconds
        us = Implementation(name="prime-lsp", version=__version__)
        try:
            with self._life:
                async with Client(self._transport(), client_info=us, cache=None) as client:
                    await self._list(client)
                    self._client, self._life.deadline = client, float("inf")
                    self._settled.set()
                    await anyio.sleep_forever()
            self.close(f"did not start within {self._server.timeout_seconds:g} s")
        except Exception as error:  # noqa: BLE001 - a server's fault is raised in the cell alone
            self.close(f"failed ({self._refusal or _cause(error)})")
        finally:
            self._settled.set()

    def close(self, why: str) -> None:
        self.failure = self.failure or why
        self._life.cancel()

    async def ready(self) -> Client:
        await self._settled.wait()
        if self.failure or self._client is None:
            raise self._error(self.failure or "was stopped")
        return self._client

    async def refresh(self) -> None:
        await self._request(self._list(await self.ready()))

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The result, as it is on the wire."""
        result = await self._request((await self.ready()).call_tool(tool, arguments))
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def _request(self, request: Awaitable[T]) -> T:
        seconds = self._server.timeout_seconds
        try:
            with anyio.move_on_after(seconds):
                return await request
            # A slow tool is no reason to end a server that other agents share. Silence is.
            with anyio.move_on_after(_PROBE_SECONDS) as probe:
                await self._list(await self.ready())
            if probe.cancelled_caught:
                self.close("hung")
        except (ConnectionClosedError, anyio.ClosedResourceError, anyio.BrokenResourceError):
            self.close("has ended")
            raise self._error("has ended, and starts again at its next use") from None
        except (MCPError, RuntimeError, ValueError) as error:
            raise self._error(f"refused the call ({_cause(error)})") from None
        raise self._error(f"gave no answer within its `timeout_seconds` of {seconds:g}")

    async def _list(self, client: Client) -> None:
        page = await client.list_tools()
        tools = page.tools
        while page.next_cursor and page.tools and len(tools) < _MOST_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        self.tools = {tool.name: tool for tool in tools}

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        server = self._server
        if server.url:
            proxy, tls = route_for(server.url, server.env)
            http = httpx2.AsyncClient(
                headers=server.headers,
                proxy=proxy,
                verify=tls,
                timeout=None,
                event_hooks={"response": [self._note_refusal]},
            )
            async with http, streamable_http_client(server.url, http_client=http) as streams:
                yield streams
            return
        command = [*script("tether"), server.command or "", *server.args]
        process = StdioServerParameters(
            command=command[0], args=command[1:], env=server.env, cwd=self._cwd
        )
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("w") as log:
            async with stdio_client(process, log) as streams:
                yield streams

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The SDK's own error leaves the status out."""
        if response.request.method == "POST":
            refused = response.is_error
            self._refusal = f"HTTP {response.status_code} {response.reason_phrase}" * refused

    def _error(self, what: str) -> PrimeError:
        message = f"The MCP server `{self._name}` {what}"
        if self._server.url:
            return PrimeError(f"{message}; check its `url` and `headers`.")
        return PrimeError(f"{message}; its messages are in {self._log}.{_last_words(self._log)}")


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join((str(error) or type(error).__name__).split())[:500].rstrip(".")


def _last_words(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 300))
            line = file.read().decode(errors="replace").strip().rpartition("\n")[2]
    except OSError:
        return ""
    return line and f" The last was: {line}"
