import os
import signal

import pytest

from support.approvals import waiting_for
from support.lsp import LspError
from support.model import cell
from support.waiting import wait_for

ASK = "print(repr(await ask_user('Which database?', options=['Postgres', 'SQLite'])))"


def asked(prime, *replies, code=ASK, **options):
    prime.model.script(cell(code) if isinstance(code, str) else code, *replies)
    session = prime.client.chat("Set up the store.", **options)
    return session, waiting_for(prime, session, "question")


def output(prime, session):
    prime.client.wait(session)
    return prime.client.entries(session, "toolResult")[-1]["text"]


@pytest.mark.parametrize(
    ("answer", "printed", "told"),
    [
        ("SQLite", "'SQLite'", "SQLite"),
        ("Use DuckDB", "'Use DuckDB'", "DuckDB"),
        (None, "None", "declined"),
    ],
)
def test_the_cell_and_the_model_get_the_answer(warm, model, answer, printed, told):
    session, question = asked(warm, "Done.")
    assert (question["text"], question["options"]) == ("Which database?", ["Postgres", "SQLite"])
    row = warm.client.agent(session)
    assert (row["phase"], row["label"], row["needsUser"]) == ("needs_answer", "has a question", 1)
    with pytest.raises(LspError, match="no longer waiting"):
        warm.client("prime.answer", sessionId=session, questionId="stale", answer="Postgres")
    warm.client("prime.answer", sessionId=session, questionId=question["id"], answer=answer)
    assert output(warm, session) == printed
    assert told in model.requests[-1].last and len(model.requests) == 2
    assert [entry["fromUser"] for entry in warm.client.entries(session, "message")] == [True]
    assert warm.client.agent(session)["needsUser"] == 0


@pytest.mark.parametrize("typed", ["2", "sqlite", "/answer 2"])
def test_a_typed_number_or_name_chooses_the_option(warm, model, typed):
    session, _ = asked(warm, "Done.")
    warm.client.chat("Then commit.", session, mode="follow_up")
    model.script("Committed.")
    warm.client.chat(typed, session, context={"texts": [{"name": "log", "text": "LOGGED"}]})
    assert output(warm, session) == "'SQLite'"
    assert ("LOGGED" in model.requests[1].text) == (typed != "/answer 2")
    assert model.requests[2].last == "Then commit."


def test_waiting_does_not_count_against_the_time_limit_and_questions_come_one_by_one(warm):
    code = "import asyncio\nprint(await asyncio.gather(ask_user('One?'), ask_user('Two?')))"
    warm.cells("1")
    warm.model.script(cell(code, timeout=3), "Done.")
    session = warm.client.chat("Ask.", warm.session)
    first = waiting_for(warm, session, "question")
    warm.client.chat("!sleep 4", session)
    wait_for(lambda: warm.client.entries(session, "command")[0]["status"] == "ok")
    warm.client.chat("a", session)
    assert waiting_for(warm, session, "question", first)["text"] == "Two?"
    warm.client.chat("b", session)
    assert output(warm, session) == "['a', 'b']"


def test_a_question_outlasts_its_worker_and_the_daemon(prime, model):
    prime.expect_in_log("died")
    session, question = asked(prime, "Using it.")
    pid = prime.worker(session)
    prime.kill_daemon()
    os.kill(pid, signal.SIGKILL)
    prime.run("list")
    wait_for(lambda: prime.worker(session) not in (None, pid))
    assert waiting_for(prime, session, "question") == question and len(model.requests) == 1
    prime.client("prime.answer", sessionId=session, questionId=question["id"], answer="SQLite")
    assert prime.client.wait(session)["answer"] == "Using it."
    assert "Which database?" in model.requests[-1].last and "SQLite" in model.requests[-1].last


def test_stop_ends_a_question_for_good(warm, model):
    session, _ = asked(warm, "Something else.")
    warm.client("prime.abort", sessionId=session)
    assert warm.client.agent(session)["question"] is None
    warm.client("prime.stop", sessionId=session)
    assert warm.client.ask("Never mind.", session)["answer"] == "Something else."


@pytest.mark.parametrize("flags", [(), ("--autonomous",)])
def test_with_nobody_to_ask_the_cell_is_told_at_once(warm, model, flags):
    model.script(cell(ASK), "I assumed SQLite.")
    if flags:
        warm.client.ask("Go.", autonomous={"gates": ["true"]})
    else:
        warm.ask("Go.")
    assert "Nobody is there to answer" in model.requests[1].last


def test_a_grandchilds_question_shows_at_the_root_and_next_goes_to_it(warm, model):
    model.script(cell("await rlm('MIDDLE task', name='middle')"), "Waiting.", "All done.")
    model.script(cell("await rlm('LEAF task', name='leaf')"), "Waiting.", "Done.", when="MIDDLE")
    model.script(cell(ASK), "Done.", when="LEAF")
    root = warm.client.chat("Delegate.")
    wait_for(lambda: (row := warm.client.agent(root))["needsUser"] and row["phase"] == "waiting")
    row = warm.client.agent(root)
    assert row["badges"][0] == "1 needs you" and row["canStop"]
    leaf = warm.client("prime.chat", sessionId=root, text="/next")["sessionId"]
    assert warm.client.agent(leaf)["name"] == "leaf"
    assert warm.client("prime.next", sessionId=leaf)["sessionId"] == leaf
    warm.client.chat("1", leaf)
    assert warm.client.wait(root)["answer"] == "All done."
    assert warm.client("prime.next", sessionId=root)["reply"] == "No agent needs you."
    assert (row := warm.client.agent(root))["badges"] == [] and not row["canStop"]


@pytest.mark.parametrize(("typed", "sent"), [("/init", "AGENTS.md"), ("/plan Port it", "Port it")])
def test_a_command_is_no_answer_and_waits_behind_the_question(warm, model, typed, sent):
    session, question = asked(warm, "Done.")
    warm.client.chat(typed, session)
    assert warm.client.agent(session)["question"] == question
    warm.client.chat("2", session)
    assert output(warm, session) == "'SQLite'"
    assert sent in model.requests[-1].text
