"""The rules of Anthropic's Messages API."""

import hashlib
import json
import re
from dataclasses import dataclass
from itertools import groupby

from support.model_rules import claude
from support.model_rules.violation import Calls, require

_THINKING = ("thinking", "redacted_thinking")
_ALWAYS_THINK = ("claude-fable", "claude-opus-5-5", "claude-opus-5-6", "claude-sonnet-5-6")
_BETWEEN_TOOLS = "claude-sonnet-5-5"
_BUDGET_ONLY = re.compile(r"claude-\w+-4-[015]")
_MODIFIED = "`thinking` or `redacted_thinking` blocks in an assistant message cannot be modified"


@dataclass
class _Thought:
    text: str
    prefix: bytes
    """The digest of the system prompt, the tools and the messages before its reply."""
    previous: str | None
    """The signature of the thinking block before it."""


class MessagesRules:
    def __init__(self):
        self._thoughts = {}
        self._thought_before_call = {}

    def check(self, body, headers, provider):
        _check_fields(body, headers)
        system = _blocks(body.get("system", []))
        turns = [
            (role, [block for message in run for block in _content(message)])
            for role, run in groupby(body["messages"], lambda message: message["role"])
        ]
        _check_turns(turns)
        blocks = [*system, *(b for _, content in turns for top in content for b in _within(top))]
        for block in blocks:
            if block["type"] == "text":
                claude.check_text(block["text"])
        sources = [block["source"] for block in blocks if block["type"] == "image"]
        claude.check_pictures([(source["media_type"], source["data"]) for source in sources])
        claude.check_cache_marks([*body.get("tools", []), *blocks, body])
        return self._listener(*self._check_thinking([*body.get("tools", []), *system], turns))

    def _check_thinking(self, opening, turns):
        """Thinking may be left out up to some point, and from there on must be whole."""
        digest, previous = hashlib.sha256(_canonical(opening)), None
        for role, content in turns:
            prefix = digest.digest()
            for block in content:
                if block["type"] not in _THINKING:
                    owed = self._thought_before_call.get(block.get("id"))
                    kept = None in (owed, previous) or owed == previous
                    require(kept, "thinking kept", _MODIFIED)
                    digest.update(role.encode() + _canonical([block]))
                    continue
                signature = block.get("signature") or block.get("data")
                thought = self._thoughts.get(signature)
                require(thought, "signature", "Invalid `signature` in `thinking` block")
                require(block.get("thinking", "") == thought.text, "thinking unmodified", _MODIFIED)
                bound = thought.prefix == prefix and previous in (None, thought.previous)
                require(bound, "prefix binding", "The block is bound to a different conversation")
                previous = signature
        return digest.digest(), previous

    def _listener(self, prefix, previous):
        thought, signed = None, None

        def hear(event):
            nonlocal thought, previous, signed
            part = event.get("content_block") or event.get("delta") or {}
            if part.get("type") in _THINKING:
                thought = _Thought("", prefix, previous)
            if thought:
                thought.text += part.get("thinking", "")
                if signature := part.get("signature") or part.get("data"):
                    self._thoughts[signature] = thought
                    previous = signed = signature
            if part.get("type") == "tool_use":
                self._thought_before_call[part["id"]] = signed

        return hear


def _check_fields(body, headers):
    version = headers.get("anthropic-version")
    require(version in ("2023-06-01", "2026-10-21"), "version", "anthropic-version is required")
    sampled = version == "2026-10-21" and {"temperature", "top_p", "top_k"} & set(body)
    require(not sampled, "sampling", f"{sampled} is not supported in this API version")
    model, cap = body["model"], body["max_tokens"]
    most = 64_000 if _BUDGET_ONLY.match(model) else 128_000
    require(0 < cap <= most, "output cap", f"max_tokens: {cap} > {most}, the maximum allowed")
    for tool in body.get("tools", []):
        require(tool["name"] and tool["input_schema"], "required field", "tools: Field required")
    thinking = body.get("thinking", {})
    kind = thinking.get("type")
    unsupported = {
        "disabled": model.startswith((*_ALWAYS_THINK, _BETWEEN_TOOLS)),
        "between_tools": not model.startswith(_BETWEEN_TOOLS),
        "adaptive": _BUDGET_ONLY.match(model),
    }.get(kind)
    require(not unsupported, "thinking type", f"thinking.type.{kind} is not supported by {model}")
    if kind == "enabled":
        message = "thinking.budget_tokens must be at least 1024 and less than max_tokens"
        require(1024 <= thinking["budget_tokens"] < cap, "thinking budget", message)
    effort = body.get("output_config", {}).get("effort", "high")
    require(effort in ("low", "medium", "high", "xhigh", "max"), "effort", f"No effort {effort}")


def _check_turns(turns):
    roles = [role for role, _ in turns]
    require(set(roles) <= {"user", "assistant"}, "role", f"Unexpected role among {set(roles)}")
    require(roles[:1] == roles[-1:] == ["user"], "user's turn", "The user must begin and end")
    calls = Calls(longest_id=64)
    for role, content in turns:
        for block in content:
            if block["type"] == "tool_result":
                calls.result(block["tool_use_id"])
                kinds = {inner["type"] for inner in _blocks(block.get("content", []))}
                message = "all content must be type `text`, and not empty, if `is_error` is true"
                require(kinds == {"text"} or not block.get("is_error"), "error result", message)
            elif block["type"] == "tool_use":
                calls.call(block["id"], block["name"])
                require(isinstance(block["input"], dict), "arguments", "input must be an object")
            elif role == "user":
                calls.require_answered()
        if role == "assistant":
            message = "The final block in an assistant message cannot be `thinking`"
            require(content[-1]["type"] not in _THINKING, "thinking last", message)


def _content(message):
    require(message["content"], "empty message", "all messages must have non-empty content")
    return _blocks(message["content"])


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _within(block):
    return [*_blocks(block.get("content", [])), block]


def _canonical(blocks):
    """Cache marks may move."""
    bare = [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks]
    return json.dumps(bare, sort_keys=True).encode()
