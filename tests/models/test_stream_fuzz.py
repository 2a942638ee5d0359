"""Seeded random streams: a good one is read exactly, and a bad one does no harm."""

import json
import random
from itertools import pairwise

import pytest

from prime_lsp.llm.errors import ModelError
from prime_lsp.protocol.stored.messages import text_of
from support.model import Stream, Tokens, cells
from support.model_lab import APIS, answered, codes
from support.model_wires import WIRES

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("api", APIS)]

ATOMS = ["a", " ", "\n", "\r\n", '"', "\\", "{", "}", "é", "😀", "\u2028", "data: ", "[DONE]", "\0"]
JUNK = [None, 0, -1, 1.5, 10**30, float("inf"), True, "", "x", "\ud800", [], [None], ["x"], {}]
JUNK += [{"type": "x"}, '{"code": "\\ud800", "timeout": 1e999, "\\udc00": NaN}']


def words(rng):
    return "x" + "".join(rng.choices(ATOMS, k=rng.randrange(30)))


def scripted(rng, api):
    sources = [words(rng) for _ in range(rng.randrange(3))]
    reply = cells(*sources, text=words(rng), reasoning=words(rng), pieces=rng.randint(1, 9))
    wire = WIRES["completions" if api == "chat" else api]
    return reply, sources, json.loads(json.dumps(list(wire(reply, Tokens(9, 5, 3, 1), 1))))


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def damage(rng, events):
    holder, key = rng.choice(list(places(events)))
    match rng.randrange(5):
        case 0:
            del holder[key]
        case 1:
            events.insert(rng.randrange(len(events)), rng.choice(events))
        case _:
            holder[key] = json.loads(json.dumps(rng.choice(JUNK)))


def framed(event):
    return event if event == "data: [DONE]\n\n" else f"data: {json.dumps(event)}\n\n"


def no_constant(name):
    raise AssertionError(f"{name} is not JSON")


async def test_stream_cut_into_arbitrary_chunks_is_read_exactly(lab, api):
    lab.use("lab/m", api=api)
    for seed in range(40):
        rng = random.Random(seed)
        expected, sources, events = scripted(rng, api)
        text = "".join(map(framed, events)).replace("\n", rng.choice(["\n", "\r\n"]))
        cuts = [0, *sorted(rng.sample(range(1, len(text)), 30)), len(text)]
        reply = await lab.reply(Stream([text[a:b] for a, b in pairwise(cuts)]))
        found = (reply.content[0].thinking, text_of(reply.content), codes(reply))
        assert found == (expected.reasoning, expected.text, sources), seed


async def test_damaged_stream_gives_an_error_or_a_reply_that_can_be_stored_and_sent(lab, api):
    lab.use("lab/m", api=api, retries=0)
    failures = 0
    for seed in range(300):
        rng = random.Random(seed)
        *_, events = scripted(rng, api)
        for _ in range(rng.randint(1, 6)):
            damage(rng, events)
        try:
            reply = await lab.reply(Stream(list(map(framed, events))))
        except ModelError as error:
            assert str(error).isprintable(), seed
            failures += 1
            continue
        assert all(call.defect or isinstance(call.arguments["code"], str) for call in reply.calls)
        assert min(reply.usage.input, reply.usage.output, reply.usage.cost.total) >= 0, seed
        "".join(progress.text for progress in lab.progress).encode()
        lab.progress.clear()
        await lab.reply("ok", "Hello", *answered(reply), "Go on")
        json.loads(lab.model.requests[-1].raw, parse_constant=no_constant)
    assert 20 < failures < 280
    # The server does not know the signatures in events that it was given as text.
    assert set(lab.model.take_violations()) <= {"signature"}
