"""A reply that neither answers nor runs a cell is asked for again, and then reported."""

import json
from dataclasses import replace

import pytest

from support.model import Reply, Tokens, cell

EMPTY = Reply(usage=Tokens(100, 10))
KINDS = [EMPTY, replace(EMPTY, text=" \n"), replace(EMPTY, reasoning="Hm.")]
every_mode = pytest.mark.parametrize(
    "table",
    [{"api": "chat"}, {"api": "messages"}, {"api": "responses"}, {"tool_calls": "fenced"}],
    ids=["chat", "messages", "responses", "fenced"],
)


@every_mode
def test_three_empty_replies_fail_the_run_and_are_counted(warm, model, table):
    warm.configure(providers={"lab": table})
    model.script(*KINDS)
    failed = warm.run("-p", "--mode", "json", "Hello")
    result = json.loads(failed.stdout.splitlines()[-1])
    assert (failed.returncode, result["tokens"]) == (1, 330)
    assert result["reason"].startswith("lab/scripted gave an empty reply (asked 3 times)")


@every_mode
def test_model_that_ends_in_silence_after_a_cell_is_asked_for_a_last_word(warm, model, table):
    warm.configure(providers={"lab": table})
    model.script(KINDS[2], EMPTY, cell("print(6 * 7)", reasoning="So."), EMPTY, "It is 42.")
    assert warm.client.ask("Multiply")["answer"] == "It is 42."
    assert "if it is done, say so" in model.requests[-1].last


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_call_that_is_announced_and_never_sent_is_reported(warm, model, api):
    warm.configure(providers={"lab": {"api": api}})
    model.script(Reply(announces_call=True), *[Reply("Let me look.", announces_call=True)] * 2)
    failed = warm.run("-p", "Hello")
    assert (failed.returncode, "announced a tool call and sent none" in failed.stderr) == (1, True)
    assert "did not arrive" in model.requests[-1].last


def test_reply_that_spends_its_output_limit_on_reasoning_is_asked_for_only_once_more(warm, model):
    model.respond(Reply(reasoning="Hm. " * 50, truncated=True))
    result = warm.client.ask("Hello")
    assert (result["outcome"], len(model.requests)) == ("error", 2)
    assert "lower `/thinking`" in result["reason"]


def test_side_request_is_asked_again_and_then_fails(warm, model):
    model.script(EMPTY, "Nothing.", *KINDS, purpose="llm")
    answered, failed = warm.cells("print(await llm('Any?'))", "await llm('More?')")
    assert (answered.strip(), "gave an empty reply" in failed) == ("Nothing.", True)
    assert model.of("llm")[1].last.startswith("Any?\n[No reply]")
    spent = [e["data"] for e in warm.log(warm.session) if e.get("customType") == "prime.spent"]
    assert len(spent) == 5
