"""Each rule of the scripted server rejects a request that breaks it, and no other."""

import base64
import copy
import json

import httpx
import pytest

from support.model import ModelServer, cell
from support.model_lab import IMAGE, picture

pytestmark = pytest.mark.quick

PATHS = {"chat": "chat/completions", "messages": "messages", "responses": "responses"}
HEADERS = {"content-type": "application/json", "anthropic-version": "2023-06-01"}
GONE = object()
HELLO = {"role": "user", "content": "Hello"}
MARKED = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}
URL = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE.data}"}}


def image(data=IMAGE.data, kind="image/png"):
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}


def messages_exchange(n):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": f"signature-{n}"}
    call = {"type": "tool_use", "id": f"call_{n}_0", "name": "ipython", "input": {}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "out", "is_error": True}
    return [
        {"role": "assistant", "content": [thought, call]},
        {"role": "user", "content": [result, {"type": "text", "text": "More"}]},
    ]


def responses_exchange(n):
    return [
        {"type": "reasoning", "id": f"rs_{n}", "encrypted_content": f"signature-{n}"},
        {"type": "function_call", "call_id": f"c{n}", "name": "ipython", "arguments": "{}"},
        {"type": "function_call_output", "call_id": f"c{n}", "output": "out"},
    ]


def chat_exchange(n):
    call = {"id": f"c{n}", "function": {"name": "ipython", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{n}", "content": "out"},
    ]


TOOL = {"name": "ipython", "input_schema": {"type": "object"}, "parameters": {"type": "object"}}
VALID = {
    "messages": ({"max_tokens": 2000, "tools": [TOOL]}, "messages", messages_exchange),
    "responses": ({"tools": [TOOL]}, "input", responses_exchange),
    "chat": ({"tools": [{"function": TOOL}]}, "messages", chat_exchange),
}
SIGNED = {"google": {"thought_signature": "made up"}}
CLAUDE = {"model": "anthropic/claude"}

# By API, and after a slash the provider: a rule, and changes to a valid request that break it.
CASES = {
    "messages": [
        ("content type", {"headers.content-type": "text/plain"}),
        ("version", {"headers.anthropic-version": GONE}),
        ("sampling", {"headers.anthropic-version": "2026-10-21", "temperature": 1}),
        ("required field", {"max_tokens": GONE}),
        ("valid JSON", {"system": "\udcff"}),
        ("valid JSON", {"temperature": float("inf")}),
        ("output cap", {"model": "claude-haiku-4-5", "max_tokens": 64_001}),
        ("thinking type", {"model": "claude-opus-5-6", "thinking": {"type": "disabled"}}),
        ("thinking type", {"model": "claude-haiku-4-5", "thinking": {"type": "adaptive"}}),
        ("thinking budget", {"thinking": {"type": "enabled", "budget_tokens": 1023}}),
        ("thinking budget", {"thinking": {"type": "enabled", "budget_tokens": 2000}}),
        ("effort", {"output_config": {"effort": "none"}}),
        ("role", {"messages.0.role": "system"}),
        ("user's turn", {"messages.6": GONE}),
        ("empty message", {"messages.1.content": []}),
        ("blank text", {"messages.6.content.0.content": "\n"}),
        ("call id", {"messages.1.content.1.id": "a|b"}),
        ("unique id", {"messages.3.content.1.id": "call_1_0"}),
        ("tool name", {"messages.1.content.1.name": "a.b"}),
        ("arguments", {"messages.1.content.1.input": "{}"}),
        ("missing result", {"messages.6.content.0": GONE}),
        ("missing result", {"messages.6.content": lambda blocks: blocks[::-1]}),
        ("stray result", {"messages.6.content": lambda blocks: blocks[:1] * 2}),
        ("error result", {"messages.6.content.0.content": [image()]}),
        ("thinking last", {"messages.5.content.1": GONE}),
        ("signature", {"messages.1.content.0.signature": "made up"}),
        ("thinking unmodified", {"messages.1.content.0.thinking": "Hm"}),
        ("thinking kept", {"messages.3.content.0": GONE}),
        ("prefix binding", {"system": "New"}),
        ("prefix binding", {"messages.2.content.0.content": "shorter"}),
        (None, {"messages.1.content.0": GONE, "messages.0.content": [MARKED | {"text": "Hello"}]}),
        ("cache marks", {"messages.0.content": [MARKED] * 4, "cache_control": {}}),
        ("cache lifetimes", {"messages.0.content": [MARKED], "cache_control": {"ttl": "1h"}}),
        ("picture count", {"messages.0.content": [image()] * 101}),
        ("picture bytes", {"messages.0.content": [image("A" * (5 * 2**20 + 4))]}),
        ("picture type", {"messages.0.content": [image(kind="image/jpeg")]}),
        ("picture type", {"messages.0.content": [image(base64.b64encode(b"\x89PNG").decode())]}),
        ("picture size", {"messages.0.content": [image(picture(8001, 1).data)]}),
        ("picture size", {"messages.0.content": [image(picture(2001, 1).data)] * 21}),
    ],
    "responses": [
        ("unknown field", {"max_tokens": 50}),
        ("output cap", {"max_output_tokens": 15}),
        ("effort", {"model": "gpt-4.1", "reasoning": {"effort": "low"}}),
        ("required field", {"tools.0": {"function": TOOL}}),
        ("empty message", {"input.0.content": ""}),
        ("part type", {"input.0.content": [{"type": "output_text", "text": "a"}]}),
        ("arguments", {"input.2.arguments": {}}),
        ("call id", {"input.2.call_id": "c" * 65}),
        ("unique id", {"input.4.id": "rs_1"}),
        ("missing result", {"input.9": GONE}),
        ("missing result", {"input.3": HELLO}),
        ("stray result", {"input.3.call_id": "other"}),
        ("signature", {"input.1.encrypted_content": GONE}),
        ("signature", {"model": "another"}),
        ("thinking last", {"input.2": HELLO}),
        ("item id", {"input.2.id": "fc_1_0", "input.1": GONE}),
    ],
    "chat": [
        ("unknown field", {"store": False}),
        ("unknown field", {"tools.0.function.strict": True}),
        ("role", {"messages.0.role": "developer"}),
        ("empty message", {"messages.1.tool_calls": GONE}),
        ("part type", {"messages.2.content": [URL]}),
        ("part type", {"messages.1.content": [MARKED]}),
        ("arguments", {"messages.1.tool_calls.0.function.arguments": "{"}),
        ("call id", {"messages.1.tool_calls.0.id": "c" * 41}),
        ("missing result", {"messages.2": HELLO}),
        ("stray result", {"messages.1": HELLO}),
        ("user's turn", {"messages": [HELLO, HELLO | {"role": "assistant"}]}),
        ("signature", {"messages.1.tool_calls.0.extra_content": SIGNED}),
    ],
    "chat/openai": [
        ("output cap", {"max_tokens": 50}),
        ("tools with reasoning", {"model": "gpt-6.2-sol"}),
        ("tools with reasoning", {"model": "gpt-5.4", "reasoning_effort": "low"}),
    ],
    "chat/ollama": [("output cap", {"max_completion_tokens": 50})],
    "chat/deepseek": [("reasoning back", {}), (None, {"thinking": {"type": "disabled"}})],
    "chat/gemini": [("thought signature", {})],
    "chat/groq": [
        ("no reasoning back", {"messages.1.reasoning_content": ""}),
        ("effort", {"reasoning_effort": "max"}),
    ],
    "chat/openrouter": [
        ("blank text", CLAUDE | {"messages.2.content": "\n"}),
        ("cache marks", CLAUDE | {"messages.0.content": [MARKED] * 5}),
        ("picture count", CLAUDE | {"messages.0.content": [URL] * 101}),
    ],
}


def changed(request, changes):
    """Keys are dotted paths. A value replaces what is there, or is a function of it."""
    request = copy.deepcopy(request)
    for path, value in changes.items():
        *above, last = (int(step) if step.isdigit() else step for step in path.split("."))
        holder = request
        for step in above:
            holder = holder[step]
        if value is GONE:
            del holder[last]
        else:
            holder[last] = value(holder[last]) if callable(value) else value
    return request


def post(client, model, api, request):
    body = {key: value for key, value in request.items() if key != "headers"}
    url = f"{model.base_url}/{PATHS[api]}"
    return client.post(url, content=json.dumps(body), headers=request["headers"]).status_code


@pytest.fixture
def client():
    with httpx.Client(trust_env=False, verify=False) as client:
        yield client


@pytest.mark.parametrize("place", CASES)
def test_each_rule_rejects_what_breaks_it(model, client, place):
    api, _, provider = place.partition("/")
    fields, history, exchange = VALID[api]
    valid = {"headers": HEADERS, "model": "m", **fields, history: [dict(HELLO)]}
    model.respond(cell("1", reasoning="Hm."), purpose=None)
    for number in (1, 2, 3):
        assert post(client, model, api, valid) == 200
        valid[history] += exchange(number)
    assert post(client, model, api, valid) == 200
    model.provider = provider
    for rule, changes in CASES[place]:
        status = post(client, model, api, changed(valid, changes))
        assert (status, model.take_violations()) == ((400, [rule]) if rule else (200, [])), changes


def test_violation_that_the_test_does_not_take_fails_it(client):
    with pytest.raises(AssertionError, match="required field"), ModelServer() as model:
        post(client, model, "chat", {"headers": HEADERS})
