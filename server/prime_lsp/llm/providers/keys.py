"""Keeping providers' keys out of kernels, logs and errors."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from prime_lsp.llm.providers.catalog import ROWS
from prime_lsp.settings.config import Config
from prime_lsp.settings.credentials import stored_keys
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.paths import Paths

# Local servers are given words such as "ollama" or "EMPTY" for a key, and those are no secret.
_SHORTEST_SECRET = 8
_SECRET = re.compile("auth|key|token|secret", re.IGNORECASE)


def without_keys(env: Mapping[str, str], config: Config) -> dict[str, str]:
    """The environment of a kernel. A copy of a key under another name is left out as well."""
    withheld = _withheld_variables(config)
    secrets = _secrets(env.get(name, "") for name in withheld)
    return {
        name: value
        for name, value in env.items()
        if name in config.kernel.pass_env or not (name in withheld or value.strip() in secrets)
    }


def redact(text: str, paths: Paths, config: Config, env: Mapping[str, str]) -> str:
    keys = [env.get(name, "") for name in _withheld_variables(config)]
    for provider in config.providers.values():
        keys.extend(header_secrets(provider.headers))
    # A damaged file is reported where a key is needed, and must not stop a cell's output.
    with suppress(SettingsError):
        keys.extend(stored_keys(paths).values())
    return hide(text, keys)


def header_secrets(headers: Mapping[str, str]) -> list[str]:
    """The keys among a provider's own headers, without a scheme such as `Bearer`."""
    return [value.rpartition(" ")[2] for name, value in headers.items() if _SECRET.search(name)]


def hide(text: str, keys: Iterable[str]) -> str:
    for secret in sorted(_secrets(keys), key=len, reverse=True):
        text = text.replace(secret, "[redacted]")
    return text


def _withheld_variables(config: Config) -> set[str]:
    known = (row.key_variable for row in ROWS.values())
    configured = (provider.api_key_env for provider in config.providers.values())
    return {name for name in (*known, *configured) if name} - set(config.kernel.pass_env)


def _secrets(keys: Iterable[str]) -> set[str]:
    return {key for key in map(str.strip, keys) if len(key) >= _SHORTEST_SECRET}
