"""Models as a session meets them, through the real daemon and kernel."""

import json

import pytest

from support.model import Failure, Hold, ModelServer, Reply, Tokens, cell
from support.model_lab import APIS, call_chunk, chat, refusal


def notices(prime, session):
    return [entry["text"] for entry in prime.client.entries(session, "notice")]


def test_cut_off_cell_is_not_run_and_the_model_is_told(warm, model):
    arguments = json.dumps({"code": "open('ran', 'w'); x = 123"})[:-3]
    (output,) = warm.cells(Reply(calls=(arguments,)))
    assert "cut off" in output
    assert model.requests[-1].last == output
    assert not (warm.project / "ran").exists()


def test_fenced_block_runs_in_the_kernel(warm, model):
    warm.configure(providers={"lab": {"tool_calls": "fenced"}})
    model.script("Adding.\n```python\nprint(6 * 7)\n```\nIt prints 41.", "It is 42.")
    assert warm.client.ask("Multiply.")["answer"] == "It is 42."
    assert "tools" not in model.requests[0].body
    assert model.requests[1].last.split() == ["Output", "of", "the", "cell:", "42"]


def test_fallback_is_a_notice_that_stays(warm, model):
    model.script(refusal("m does not support tools"), "Hello.")
    session = warm.client.ask("Hello")["sessionId"]
    assert notices(warm, session) == [
        "lab/scripted has no tool calling, so it writes fenced cells."
    ]


def test_raw_line_separator_round_trips_through_delta_daemon_and_log(warm, model):
    text = "a\u2028b"
    model.script(text, "Again.")
    result = warm.client.ask(text)
    warm.client("prime.stop", sessionId=result["sessionId"])
    warm.client.ask("Go on", result["sessionId"])
    assert result["answer"] == text
    assert [message["content"] for message in model.requests[1].messages[:2]] == [text, text]


GOOGLE = {"extra_content": {"google": {"thought_signature": "signature-1"}}}


@pytest.mark.parametrize(
    ("api", "reply", "kept"),
    [
        ("chat", cell("1", reasoning="Hm."), '"reasoning_content":"Hm."'),
        ("chat", chat(call_chunk("1", id="c", **GOOGLE)), '"thought_signature":"signature-1"'),
        ("messages", cell("1", reasoning="Hm."), '"signature":"signature-1"'),
        ("responses", cell("1", reasoning="Hm."), '"encrypted_content":"signature-1"'),
    ],
    ids=["reasoning_content", "thought signature", "thinking block", "reasoning item"],
)
def test_reasoning_is_sent_back_after_a_resume_too(warm, model, api, reply, kept):
    warm.configure(providers={"lab": {"api": api}})
    warm.cells(reply)
    warm.client("prime.stop", sessionId=warm.session)
    model.script("Again.")
    warm.client.ask("Go on", warm.session)
    _, live, resumed = (request.raw.decode() for request in model.requests)
    assert kept in live
    assert resumed.startswith(live.removesuffix("]}"))


PLAN = {
    "summary": "Remember the tabs",
    "rationale": "The user said so",
    "expectedOutcome": "Tabs",
    "edits": [{"action": "create", "kind": "prompt", "title": "Tabs", "content": "Use tabs."}],
}


@pytest.mark.parametrize("command", ["/compact", "/refine", "/model lab/other"])
def test_signed_reasoning_does_not_outlive_the_prefix_that_it_covers(warm, model, command):
    warm.configure(providers={"lab": {"api": "messages"}}, compaction={"keep_recent_tokens": 200})
    model.respond("Notes.", "compaction")
    model.respond(json.dumps(PLAN), "refine")
    model.script("Long. " * 2000, Reply("Kept.", reasoning="Hm."), Reply("New.", reasoning="So."))
    session = warm.client.ask("One")["sessionId"]
    for text in ("Two", command, "Three"):
        warm.client.ask(text, session)
    model.script("Done.")
    warm.client.ask("Four", session)
    last = model.of("turn")[-1]
    blocks = [block for message in last.messages for block in message["content"]]
    assert [block["thinking"] for block in blocks if block["type"] == "thinking"] == ["So."]
    assert "Kept." in last.text


def test_slow_first_byte_is_waited_for_beyond_the_usual_timeout(warm, model):
    """httpx gives up after five seconds unless it is told otherwise."""
    prefill = Hold("At last.")
    model.script(prefill)
    waiting = warm.client.begin("prime.wait", sessionId=warm.client.chat("Hello"))
    assert prefill.reached.wait(60)
    with pytest.raises(TimeoutError):
        waiting.result(6)
    prefill.release()
    assert (waiting.result(60)["answer"], len(model.requests)) == ("At last.", 1)


def test_abort_does_not_wait_for_the_first_byte(warm, model):
    prefill = Hold()
    model.script(prefill)
    session = warm.client.chat("Hello")
    assert prefill.reached.wait(60)
    warm.client("prime.abort", sessionId=session)
    assert warm.client.wait(session)["outcome"] == "aborted"


@pytest.mark.parametrize("api", APIS)
def test_tokens_cache_hits_and_cost_of_a_turn_an_agent_and_a_tree(warm, model, api):
    price = {"input": 1, "output": 10, "cache_read": 0.1}
    warm.configure(providers={"lab": {"api": api, "price": price}})
    usage = Tokens(1000, 100, 10_000)
    model.script(Reply("Child.", usage=usage), when="Help me")
    model.script(cell("await (await rlm('Help me')).result()", usage=usage))
    model.respond(Reply("Done.", usage=usage))
    session = warm.client.ask("Delegate")["sessionId"]
    turn = warm.client.ask("More", session)
    agent, own = warm.client.agent(session), len(model.requests) - 1
    assert (turn["tokens"], turn["cost"]) == (11_100, pytest.approx(0.003))
    assert (agent["usage"]["cacheRead"], agent["usage"]["tokens"]) == (own * 10_000, own * 11_100)
    assert agent["treeUsage"]["cost"] == pytest.approx((own + 1) * 0.003)


def test_unknown_price_is_shown_as_unknown(warm, model):
    model.script("Hello.")
    result = warm.client.ask("Hello")
    assert result["cost"] is None
    assert "cost unknown" in warm.client("prime.usage", sessionId=result["sessionId"])["reply"]


def test_side_requests_go_to_their_cheaper_models(warm, model):
    names = {name: f"lab/for-{name}" for name in ("llm", "compaction", "kernel_gc", "refine")}
    warm.configure(models=names, compaction={"keep_recent_tokens": 1, "collect_above_mb": 0.5})
    for purpose in ("llm", "compaction", "kernel-gc"):
        model.respond("Fine.", purpose)
    model.respond(json.dumps(PLAN), "refine")
    warm.cells("big = 'x' * 10**7; await llm('Hello')")
    for command in ("/compact", "/refine"):
        warm.client.ask(command, warm.session)
    assert {request.purpose: request.body["model"] for request in model.requests} == {
        "turn": "scripted",
        **{name.replace("_", "-"): f"for-{name}" for name in names},
    }


def no_model(prime):
    prime.configure(model=None, providers=None)
    return "No model is set up: export a key"


def wrong_key(prime):
    prime.env["LAB_KEY"] = "sk-wrong-0123456789"
    prime.configure(providers={"lab": {"api_key_env": "LAB_KEY"}})
    prime.model.script(Failure(401, "Incorrect key sk-wrong-0123456789."))
    return "lab refused LAB_KEY (HTTP 401: Incorrect key [redacted]); correct the key, or run"


def unreachable_server(prime):
    with ModelServer() as gone:
        prime.configure(providers={"lab": {"base_url": gone.base_url, "context_window": None}})
    return f"Cannot reach lab at {gone.origin.removeprefix('http://')}"


@pytest.mark.parametrize("spoil", [no_model, wrong_key, unreachable_server])
def test_bad_setup_gives_one_sentence_and_keeps_the_prompt(warm, model, spoil):
    told = spoil(warm)
    failed = warm.run("-p", "Mend the parser")
    complaint, how_to_go_on = failed.stderr.splitlines()
    assert (failed.returncode, failed.stdout) == (1, "")
    assert complaint.startswith(f"prime-lsp: {told}")
    lab = {"base_url": model.base_url, "context_window": 9999, "api_key_env": None}
    warm.configure(model="lab/scripted", providers={"lab": lab})
    model.script("Mended.")
    assert warm.ask(*how_to_go_on.split("`")[1].split()[2:]) == "Mended."
    assert model.requests[-1].last == "Mend the parser"
