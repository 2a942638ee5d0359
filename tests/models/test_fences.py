"""Fenced mode: the first Python block of a reply is the cell."""

import pytest

from prime_lsp.protocol.stored.messages import text_of
from support.model import Hold, Reply, cells
from support.model_lab import APIS, answered, codes

pytestmark = [pytest.mark.anyio, pytest.mark.quick]

CASES = {
    "plain": ("Look.\n```python\nx = 1\n```", "Look.", ["x = 1"]),
    "no block": ("Use `x`, or ``y``.", "Use `x`, or ``y``.", []),
    "crlf": ("Look.\r\n```python\r\nx = 1\r\n```\r\n", "Look.", ["x = 1"]),
    "letter case": ("```Py\nx = 1\n```", "", ["x = 1"]),
    "other language": ("```sh\nls\n```", "```sh\nls\n```", []),
    "no language": ("```\nx = 1\n```", "```\nx = 1\n```", []),
    "after another": ("```sh\nls\n```\n```python\nx\n```", "```sh\nls\n```", ["x"]),
    "quoted": ("````md\n```python\nx\n```\n````", "````md\n```python\nx\n```\n````", []),
    "holds a fence": ('````python\n"""\n```\n"""\n````', "", ['"""\n```\n"""']),
    "in a list": ("1. Run:\n   ```python\n   if x:\n     y\n   ```", "1. Run:", ["if x:\n  y"]),
    "inline": ("Say ```python x``` so.", "Say ```python x``` so.", []),
    "imagined output": ("```python\na\n```\nOutput: 4\n```python\nb\n```", "", ["a"]),
}


@pytest.mark.parametrize("case", CASES)
async def test_cell_is_found_however_the_reply_is_split(lab, case):
    lab.use("lab/m", tool_calls="fenced")
    said, text, sources = CASES[case]
    for pieces in (1, 4, len(said)):
        reply = await lab.reply(Reply(said, pieces=pieces))
        assert (text_of(reply.content), codes(reply)) == (text, sources)
        assert not any(call.defect for call in reply.calls)


async def test_block_that_is_never_closed_does_not_run(lab):
    lab.use("lab/m", tool_calls="fenced")
    reply = await lab.reply(Reply("```python\nshutil.rmtree(root", truncated=True))
    assert "cut off" in reply.calls[0].defect


async def test_model_that_rambles_after_its_cell_is_not_waited_for(lab):
    lab.use("lab/m", tool_calls="fenced")
    endless = Hold(Reply("```python\na\n```\n" + "Output " * 1000, pieces=10), after=4)
    assert codes(await lab.reply(endless)) == ["a"]


async def test_side_request_keeps_its_code_blocks(lab):
    lab.use("lab/m", tool_calls="fenced")
    reply = await lab.reply("```python\nx\n```", purpose="llm", tool=False)
    assert (text_of(reply.content), reply.calls) == ("```python\nx\n```", [])


@pytest.mark.parametrize("api", APIS)
async def test_history_of_native_calls_is_sent_as_fences_in_alternating_roles(lab, api):
    lab.use("lab/m", api=api)
    history = ["Hello", *answered(await lab.reply(cells("a", "'```'")), "out"), "Go on"]
    lab.use("lab/m", api=api, tool_calls="fenced")
    assert "tools" not in await lab.sent(*history)
    request = lab.model.requests[-1]
    assert [message["role"] for message in request.messages] == ["user", "assistant", "user"]
    assert "```python\na\n```\n\n````python\n'```'\n````" in request.text
    assert request.last == "Output of the cell:\nout\n\n" * 2 + "Go on"
    assert "```python block" in request.system


@pytest.mark.parametrize(("outputs", "runs"), [("aa", False), ("ab", True), ("a", True)])
async def test_cell_is_not_run_a_third_time_after_the_same_output_twice(lab, outputs, runs):
    lab.use("lab/m", tool_calls="fenced")
    history = ["Hello"]
    for output in outputs:
        history += answered(await lab.reply(cells("poll()"), *history), output)
    reply = await lab.reply(cells("poll()"), *history)
    assert bool(reply.calls) == runs
    assert ("poll()" in text_of(reply.content)) == ("third time" in lab.shown("notice")) != runs
