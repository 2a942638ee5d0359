"""Refusals that say what a model does not accept, so that the request can be sent without it."""

import re
from dataclasses import replace

from prime_lsp.llm.faults import Fault
from prime_lsp.llm.providers.target import Target
from prime_lsp.protocol.public.models import ModelRequest
from prime_lsp.protocol.stored.messages import Image, Reasoning

_STALE = re.compile(
    r"bound to a different conversation|invalid `?signature|invalid_encrypted_content"
    r"|thinking`? blocks .* cannot be modified"
)
_NO_TOOLS = re.compile(
    r"not support (tools|function.calling)|support tool use|enable-auto-tool-choice"
    r"|requires --jinja|tool.calling\W+ is not supported"
)
_NO_IMAGES = re.compile(r"image|multi-?modal|\bvision")
_OUTPUT_LIMIT = re.compile(r"max_tokens: \d+ > ([1-9]\d{0,8})\b")
_NO_EFFORT = re.compile(r"reasoning|thinking|effort")


def fall_back(target: Target, request: ModelRequest, fault: Fault) -> tuple[Target, str] | None:
    """The target that avoids this fault, and what to tell the user. Each fallback applies once."""
    said = fault.evidence
    blocks = [block for message in request.messages for block in message.content]
    if fault.kind not in ("refused", "passing"):
        return None
    if _NO_TOOLS.search(said) and not target.fenced and target.endpoint.table.tool_calls is None:
        return replace(target, fenced=True), "has no tool calling, so it writes fenced cells"
    # llama.cpp answers 500 to an image that it has no projector for.
    blind = fault.kind == "refused" or "image input is not supported" in said
    if blind and _NO_IMAGES.search(said) and target.sees_images:
        if any(isinstance(block, Image) for block in blocks):
            return replace(target, sees_images=False), "refused an image, so it is sent none"
        return None
    if fault.kind != "refused":
        return None
    if _STALE.search(said):
        signed = {b.thinking_signature or "" for b in blocks if isinstance(b, Reasoning)}
        if signed <= target.stale_signatures:
            return None
        stale = target.stale_signatures | signed
        return replace(target, stale_signatures=stale), "refused its earlier reasoning back"
    if (limit := _OUTPUT_LIMIT.search(said)) and int(limit[1]) != target.max_output_tokens:
        return replace(target, max_output_tokens=int(limit[1])), f"writes {limit[1]} tokens at most"
    if "max_completion_tokens" in said and target.dialect.output_cap == "max_tokens":
        dialect = replace(target.dialect, output_cap="max_completion_tokens")
        return replace(target, dialect=dialect), "takes its output limit as max_completion_tokens"
    if "reasoning_content" in said:
        return _about_reasoning_content(target, said)
    if _NO_EFFORT.search(said):
        return _about_effort(target, request)
    return None


def _about_reasoning_content(target: Target, said: str) -> tuple[Target, str] | None:
    if target.dialect.reasoning_back != "received":
        return None
    if re.search("missing|must be passed|required", said):
        dialect = replace(target.dialect, reasoning_back="always")
        return replace(target, dialect=dialect), "needs its reasoning back"
    dialect = replace(target.dialect, reasoning_back="never")
    return replace(target, dialect=dialect), "does not take its reasoning back"


def _about_effort(target: Target, request: ModelRequest) -> tuple[Target, str] | None:
    effort = target.effort(request.thinking)
    if effort in ("xhigh", "max"):
        return replace(target, top_effort="high"), f"has no thinking level {effort}; using high"
    if effort == "off":
        dialect = replace(target.dialect, can_stop_thinking=False)
        return replace(target, dialect=dialect), "cannot stop thinking; using low"
    if target.top_effort is None:
        return None
    return replace(target, top_effort=None), "takes no thinking settings"
