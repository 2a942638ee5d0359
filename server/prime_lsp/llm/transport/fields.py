"""The fields that a request can do without, and leaving fields out.

A path is dotted and passes through lists, so `tools.strict` is that field of every tool.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from prime_lsp.llm.adapters.base import Json
from prime_lsp.llm.faults import Fault
from prime_lsp.llm.providers.target import Target

Path = tuple[str, ...]

_EXTRAS = (
    "reasoning.summary",
    "thinking.display",
    "tools.eager_input_streaming",
    "tools.strict",
    "input.phase",
    "prompt_cache_key",
    "stream_options",
    "include",
    "cache_control",
    "system.cache_control",
    "messages.content.cache_control",
    "messages.reasoning_content",
    "messages.reasoning",
    "store",
)
"""What costs least to lose comes first."""
_THINKING = ("output_config", "reasoning_effort", "reasoning", "thinking", "chat_template_kwargs")
_PARAM = re.compile(r'"param": ?"([^"]*)"')


@dataclass(frozen=True)
class OptionalField:
    path: str
    key: str
    """Its name in `Target.refused_fields`."""

    @property
    def may_be_guessed(self) -> bool:
        """Without `store`, a server may keep the conversation."""
        return self.path != "store"

    def is_named_in(self, fault: Fault) -> bool:
        """A thinking setting never is, because a lower level may do."""
        if self.path in _THINKING:
            return False
        name = self.path.rpartition(".")[2]
        # An ordinary word names a field only in quotes, as part of a path or before a colon.
        pattern = rf"\b{name}\b" if "_" in name else rf"""['"`.]{name}(?![\w.])|^{name}:"""
        params = (f"'{param}'" for param in _PARAM.findall(fault.evidence))
        return re.search(pattern, " ".join([fault.said.lower(), *params])) is not None


def optional_fields(target: Target, body: Json) -> list[OptionalField]:
    """Those in `body`, apart from what the user's `extra_body` put there."""
    return [
        OptionalField(path, _key(path, body))
        for path in (*_EXTRAS, *_THINKING)
        if _has(body, _split(path)) and not _has(target.endpoint.table.extra_body, _split(path))
    ]


def omitted_paths(target: Target, fields: Json) -> list[Path]:
    """What the user's `omit` names, and what the target has refused."""
    refused = (
        path for path in (*_EXTRAS, *_THINKING) if _key(path, fields) in target.refused_fields
    )
    return [_split(path) for path in (*target.endpoint.table.omit, *refused)]


def without(value: Any, paths: Sequence[Path]) -> Any:
    """A copy, as far as it differs."""
    if paths and isinstance(value, list):
        return [without(item, paths) for item in value]
    if paths and isinstance(value, dict):
        return {
            name: without(inner, list(_below(name, paths)))
            for name, inner in value.items()
            if (name,) not in paths
        }
    return value


def _below(name: str, paths: Sequence[Path]) -> Iterator[Path]:
    return (path[1:] for path in paths if path[:1] == (name,))


def _key(path: str, fields: Json) -> str:
    """A thinking setting is given up only for the value that was refused."""
    if path not in _THINKING:
        return path
    value = without(fields.get(path), [("summary",), ("display",)])
    return f"{path}={json.dumps(value, default=str)}"


def _has(value: Any, path: Path) -> bool:
    if not path:
        return True
    if isinstance(value, list):
        return any(_has(item, path) for item in value)
    return isinstance(value, dict) and path[0] in value and _has(value[path[0]], path[1:])


def _split(path: str) -> Path:
    return tuple(path.split("."))
