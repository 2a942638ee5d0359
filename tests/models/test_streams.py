"""What holds for the streams of all three APIs, and what is particular to the two newer ones."""

import pytest

from prime_lsp.llm.errors import ModelError
from prime_lsp.protocol.stored.messages import text_of
from support.model import Failure, Reply, Stream, Tokens, cell, cells
from support.model_lab import APIS, codes
from support.model_wires import messages_events, responses_events

pytestmark = [pytest.mark.anyio, pytest.mark.quick]
every_api = pytest.mark.parametrize("api", APIS)


def events_of(wire, reply):
    return list(wire(reply, Tokens(1, 1), 1))


@every_api
async def test_progress_adds_up_to_the_reply(lab, api):
    lab.use("lab/m", api=api)
    code = 'print("é\\n")\n' * 40
    reply = await lab.reply(cell(code, text="Looking.", reasoning="Think first.", pieces=50))
    assert [block.type for block in reply.content] == ["thinking", "text", "toolCall"]
    assert [lab.shown(kind) for kind in ("thinking", "text")] == ["Think first.", "Looking."]
    assert [lab.shown("code")] == codes(reply) == [code]


@every_api
async def test_raw_line_separators_in_a_delta_round_trip(lab, api):
    lab.use("lab/m", api=api)
    text = "a\u2028b\u2029c\x85d"
    assert text_of((await lab.reply(text)).content) == text


@every_api
@pytest.mark.parametrize("truncated", [False, True])
async def test_cut_off_arguments_are_never_repaired(lab, api, truncated):
    lab.use("lab/m", api=api)
    (call,) = (await lab.reply(Reply(calls=('{"code":"x = 12',), truncated=truncated))).calls
    assert call.arguments == {}
    assert "cut off" in call.defect


@every_api
@pytest.mark.parametrize("arguments", ["", "[]", '{"code": 1}', '{"cell": "x"}'])
async def test_call_without_a_string_of_code_is_defective(lab, api, arguments):
    lab.use("lab/m", api=api)
    assert 'string "code"' in (await lab.reply(Reply(calls=(arguments,)))).calls[0].defect


@every_api
async def test_end_of_stream_before_the_terminal_event_is_a_failure(lab, api):
    lab.use("lab/m", api=api, retries=0)
    with pytest.raises(ModelError, match="ended before the reply did"):
        await lab.reply(cells("a", cut=True))


@every_api
async def test_output_limit_is_reported_as_length(lab, api):
    lab.use("lab/m", api=api)
    assert (await lab.reply(Reply("half", truncated=True))).stop_reason == "length"


@every_api
async def test_web_page_in_place_of_a_stream_is_named(lab, api):
    lab.use("lab/m", api=api)
    with pytest.raises(ModelError, match="Sign in to the network"):
        await lab.reply(Failure(200, body="<html><title>Sign in to the network</title></html>"))


@pytest.mark.parametrize(
    ("api", "wire"), [("messages", messages_events), ("responses", responses_events)]
)
async def test_unknown_events_are_ignored(lab, api, wire):
    lab.use("lab/m", api=api)
    events = events_of(wire, Reply("hi"))
    mixed = [event for known in events for event in ({"type": "novelty", "index": 0}, known)]
    assert text_of((await lab.reply(Stream(mixed))).content) == "hi"


@pytest.mark.parametrize(
    ("api", "event"),
    [
        ("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "x"}}),
        ("messages", {"type": "error", "error": {"type": "api_error", "message": "x"}}),
        ("responses", {"type": "error", "code": "server_is_overloaded", "message": "x"}),
        ("responses", {"type": "error", "code": "rate_limit_exceeded", "message": "x"}),
        ("responses", {"type": "response.failed", "response": {"error": {"code": "server_error"}}}),
    ],
)
async def test_passing_error_inside_a_stream_is_retried(lab, api, event):
    lab.use("lab/m", api=api)
    lab.model.script(Stream([event]), "ok")
    assert text_of((await lab.ask()).content) == "ok"


@pytest.mark.parametrize(
    ("reason", "ours"),
    [("stop_sequence", "stop"), ("model_context_window_exceeded", "length")],
)
async def test_messages_stop_reasons(lab, reason, ours):
    lab.use("lab/m", api="messages")
    events = events_of(messages_events, Reply("hi"))
    events[-2]["delta"]["stop_reason"] = reason
    assert (await lab.reply(Stream(events))).stop_reason == ours


@pytest.mark.parametrize("api", ["messages", "responses"])
async def test_unknown_stop_reason_is_never_success(lab, api):
    lab.use("lab/m", api=api)
    if api == "messages":
        events = events_of(messages_events, cell("a"))
        events[-2]["delta"]["stop_reason"] = "novel"
    else:
        events = events_of(responses_events, cell("a", truncated=True))
        events[-1]["response"]["incomplete_details"]["reason"] = "novel"
    lab.model.respond(Stream(events))
    with pytest.raises(ModelError, match="ended with novel"):
        await lab.ask()


async def test_messages_refusal_is_an_error(lab):
    lab.use("lab/m", api="messages")
    events = events_of(messages_events, cell("a"))
    events[-2]["delta"]["stop_reason"] = "refusal"
    with pytest.raises(ModelError, match="content filter"):
        await lab.reply(Stream(events))


async def test_responses_arguments_that_come_only_when_done(lab):
    lab.use("lab/m", api="responses")
    created, added, *_, completed = events_of(responses_events, cell("a"))
    done = {"type": "response.function_call_arguments.done", "arguments": '{"code": "a"}'}
    reply = await lab.reply(Stream([created, added, done | {"output_index": 0}, completed]))
    assert (codes(reply), reply.stop_reason) == (["a"], "toolUse")


async def test_responses_items_that_come_only_when_done(lab):
    lab.use("lab/m", api="responses")
    events = events_of(responses_events, cell("a", text="hi"))
    reply = await lab.reply(Stream([e for e in events if not e["type"].endswith(".delta")]))
    assert (text_of(reply.content), codes(reply)) == ("hi", ["a"])
