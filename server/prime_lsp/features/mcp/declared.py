"""The servers that the user's config and a repository's `.mcp.json` declare."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from prime_lsp.protocol.errors import PrimeError, explain_invalid
from prime_lsp.settings.config import McpServer

FILE_NAME = ".mcp.json"
_LARGEST_FILE = 2**20
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def read_file(file: Path) -> dict[str, McpServer]:
    """Other programs read this file too, so their fields are passed over."""
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise PrimeError(f"{file} is larger than 1 MB; shorten it.")
        entries = json.loads(file.read_bytes())["mcpServers"].items()
    except (OSError, ValueError, RecursionError) as error:
        raise PrimeError(f"{file} cannot be read as JSON ({error}); fix it.") from None
    except (KeyError, TypeError, AttributeError):
        raise PrimeError(f'{file} has no object named "mcpServers"; add one.') from None
    servers = {}
    for name, entry in entries:
        if isinstance(entry, dict):
            entry = {key: entry[key] for key in entry if key in McpServer.model_fields}
        try:
            servers[name] = McpServer.model_validate(entry)
        except ValidationError as error:
            problem = explain_invalid(error)
            raise PrimeError(f"{file}: `{name}` is wrong ({problem}); correct it.") from None
    return servers


def expanded(name: str, server: McpServer, env: Mapping[str, str]) -> McpServer:
    """With each `${VARIABLE}` and `${VARIABLE:-default}` filled in."""

    def lookup(found: re.Match[str]) -> str:
        value: str | None = env.get(found[1]) or found[2]
        if value is None:
            raise PrimeError(
                f"The MCP server `{name}` needs the variable {found[1]}, which is not set or is "
                "withheld as a provider's key; ask the user to set it."
            )
        return value

    def fill(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(fill, value))
        if isinstance(value, dict):
            return {key: fill(item) for key, item in value.items()}
        return _VARIABLE.sub(lookup, value) if isinstance(value, str) else value

    return server.model_copy(update=fill(server.model_dump(exclude={"description"})))
