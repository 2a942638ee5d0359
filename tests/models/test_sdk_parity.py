"""The vendors' own SDKs read the scripted server's streams as we do, and describe our requests."""

import json
import typing
from collections.abc import Iterable
from types import UnionType

import pytest
import typing_extensions

from prime_lsp.protocol.stored.messages import text_of
from support.model import Reply, Stream, Tokens, cells
from support.model_lab import APIS, IMAGE, answered, user
from support.model_wires import WIRES

pytestmark = [pytest.mark.anyio, pytest.mark.xdist_group("sdks")]

USAGE = Tokens(11, 7, 300, 40)
REPLIES = {
    "text": Reply("Déjà\u2028vu 😀", usage=USAGE, pieces=5),
    "reasoning": Reply("Yes.", reasoning="Let me see.", usage=USAGE),
    "calls": cells('print("é\\n")', "x = 1", text="Two.", reasoning="Hm.", usage=USAGE, pieces=7),
}
HELLO = [{"role": "user", "content": "Hello"}]


def by_anthropic(model):
    import anthropic

    client = anthropic.Anthropic(base_url=model.origin, api_key="none")
    with client, client.messages.stream(model="m", max_tokens=9, messages=HELLO) as stream:
        message = stream.get_final_message()
    blocks, usage = message.content, message.usage
    return (
        "".join(b.thinking for b in blocks if b.type == "thinking"),
        "".join(b.text for b in blocks if b.type == "text"),
        [(b.name, b.input) for b in blocks if b.type == "tool_use"],
        usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
        (usage.output_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens),
    )


def by_openai_responses(model):
    import openai

    client = openai.OpenAI(base_url=model.base_url, api_key="none")
    with client, client.responses.stream(model="m", input=HELLO) as stream:
        response = stream.get_final_response()
    items, usage = response.output, response.usage
    cache = usage.input_tokens_details
    return (
        "".join(part.text for i in items if i.type == "reasoning" for part in i.summary),
        response.output_text,
        [(i.name, json.loads(i.arguments)) for i in items if i.type == "function_call"],
        usage.input_tokens,
        (usage.output_tokens, cache.cached_tokens, cache.cache_write_tokens),
    )


def by_openai_chat(model):
    import openai

    client = openai.OpenAI(base_url=model.base_url, api_key="none")
    with client, client.chat.completions.stream(model="m", messages=HELLO) as stream:
        completion = stream.get_final_completion()
    message, usage = completion.choices[0].message, completion.usage
    cache = usage.prompt_tokens_details
    return (
        getattr(message, "reasoning_content", ""),
        message.content,
        [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()],
        usage.prompt_tokens,
        (usage.completion_tokens, cache.cached_tokens, cache.cache_write_tokens),
    )


SDKS = {"chat": by_openai_chat, "messages": by_anthropic, "responses": by_openai_responses}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("case", REPLIES)
async def test_official_sdk_reads_the_same_reply(lab, model, api, case):
    lab.use("lab/m", api=api)
    reply = await lab.reply(REPLIES[case])
    wire = WIRES["completions" if api == "chat" else api]
    model.script(Stream(list(wire(REPLIES[case], USAGE, 1))), purpose=None)
    usage = reply.usage
    assert SDKS[api](model) == (
        "".join(block.thinking for block in reply.content if block.type == "thinking"),
        text_of(reply.content),
        [(call.name, call.arguments) for call in reply.calls],
        usage.input + usage.cache_read + usage.cache_write,
        (usage.output, usage.cache_read, usage.cache_write),
    )


def departures(value, kind, path="body"):
    """Where a JSON value is not of that type of an SDK. Unknown and missing keys count."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return departures(value, arguments[0], path)
    if origin in (typing.Union, UnionType):
        return min((departures(value, option, path) for option in arguments), key=len)
    if origin is typing.Literal:
        return [] if value in arguments else [f"{path} is not one of {arguments}"] * 9
    if isinstance(value, list) and origin in (list, Iterable, typing.get_origin(typing.Sequence)):
        return [d for i, v in enumerate(value) for d in departures(v, arguments[0], f"{path}.{i}")]
    if isinstance(value, dict) and typing_extensions.is_typeddict(kind):
        fields = typing_extensions.get_type_hints(kind, include_extras=True)
        needed = (k for k, v in fields.items() if typing.get_origin(v) is typing.Required)
        found = [f"{path}.{key} is missing" for key in needed if key not in value]
        for key, inner in value.items():
            place = f"{path}.{key}"
            found += departures(inner, fields[key], place) if key in fields else [f"{place}?"]
        return found
    plain = origin or kind
    fits = plain in (object, typing.Any) or plain is type(value)
    return [] if fits else [f"{path} is not {kind}"] * 9


def request_type(api):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return {
        "chat": CompletionCreateParamsStreaming,
        "messages": MessageCreateParamsStreaming,
        "responses": ResponseCreateParamsStreaming,
    }[api]


@pytest.mark.parametrize(
    ("name", "api"),
    [
        ("anthropic/claude-sonnet-5-5", "messages"),
        ("anthropic/claude-haiku-4-5", "messages"),
        ("openai/gpt-6.2-sol", "responses"),
        ("openai/gpt-4.1", "chat"),
    ],
)
async def test_requests_fit_the_types_of_the_official_sdk(lab, name, api):
    lab.use(name, api=api)
    history = [user("Look", IMAGE)]
    history += answered(await lab.reply(REPLIES["calls"], *history), "out", IMAGE)
    history += [await lab.reply(REPLIES["reasoning"], *history), "Thanks"]
    for thinking in (None, "off", "low", "max"):
        body = await lab.sent(*history, thinking=thinking, max_output_tokens=9000)
        assert set(departures(body, request_type(api))) == set()
    assert departures(body | {"novel": 1}, request_type(api)) == ["body.novel?"]
