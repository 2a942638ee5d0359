"""Planning, applying and rolling back."""

import os
import signal

import pytest

from prime_lsp.features.learning.trajectory import read_trajectory
from prime_lsp.sessions.log import SessionLog
from support.harness import (
    edit,
    files,
    history,
    notices,
    plan,
    put,
    refine,
    retry_skill,
    start,
    system_prompt,
)
from support.logs import as_lines, rounds
from support.lsp import LspError
from support.model import Failure, Hold, Reply, cell
from support.waiting import PATIENCE, wait_for

LESSON = "The registry drops the first connection; retry it."
FLAKY = """\
import itertools
attempts = itertools.count()
def fetch():
    if next(attempts) < 2:
        raise ConnectionError("the registry reset the connection")
    return "fetched"
"""


@pytest.mark.quick
def test_a_lesson_reaches_the_next_session_and_a_rollback_takes_it_away(warm):
    warm.configure(refine={"auto": True})
    put(warm.project / "registry.py", FLAKY)
    warm.model.script(plan(edit("prompt", "flaky", LESSON), retry_skill()), purpose="refine")
    warm.cells(*["import registry; registry.fetch()"] * 2)
    first, [refinement] = warm.session, history(warm)
    failed = [entry["id"] for entry in warm.client.entries(first, "toolResult")]
    assert (refinement["trigger"], refinement["outcome"]) == ("repeated_failure", "applied")
    assert [evidence["entryId"] for evidence in refinement["evidence"]] == failed
    assert warm.model.of("refine")[0].last.count("the registry reset the connection") >= 2

    call = "import registry, retry_helper; print(retry_helper.retry(registry.fetch))"
    assert warm.cells(call) == ["fetched"]
    opening = next(r for r in warm.model.requests if r.session_id == warm.session)
    assert LESSON in opening.system and "import retry_helper" in opening.system
    [seen] = history(warm)
    assert (seen["sessions"], seen["uses"], seen["recurrences"]) == (1, 1, 0)

    second = warm.session
    warm.client("prime.refine.rollback", sessionId=first, refinementId=refinement["id"])
    for session in (None, second):
        assert "No module named 'retry_helper'" in warm.cells(call, session=session)[0]
    for session in (None, first):
        assert system_prompt(warm, session) == warm.model.requests[0].system
    undone, rollback = history(warm)
    assert undone["outcome"] == "rolled_back"
    assert (rollback["trigger"], rollback["reverts"]) == ("rollback", refinement["id"])


def test_the_history_has_the_whole_story(warm):
    warm.cells('rlm.harness.create_memory("ports", "Use 5432.")')
    [step] = warm.client.entries(warm.session, "toolResult")
    answer = plan(edit("memory", "ports", "Use 5433.", "update"), evidence=[step["id"], "made up"])
    warm.model.script(answer, purpose="refine")
    warm.client.chat("/refine the port is wrong", warm.session)
    warm.client.wait(warm.session)
    [refinement] = history(warm)
    assert "Instructions: the port is wrong" in warm.model.of("refine")[0].last
    assert (refinement["trigger"], refinement["instructions"]) == ("user", "the port is wrong")
    assert refinement["expectedOutcome"] == "It goes well"
    assert [evidence["entryId"] for evidence in refinement["evidence"]] == [step["id"]]
    [change] = refinement["edits"]
    assert change["before"].endswith("Use 5432.\n") and change["after"].endswith("Use 5433.\n")
    assert change["diff"].endswith("-Use 5432.\n+Use 5433.\n")
    assert f"`/rollback {refinement['id']}`" in notices(warm)[-1]
    assert warm.client.event(lambda event: event.get("topic") == "harness")
    reply = warm.client("prime.chat", text="/refinements", sessionId=warm.session)["reply"]
    assert "\n+Use 5433.\n```" in reply and refinement["id"] in reply


def test_later_planning_sees_what_came_of_a_refinement(warm):
    warm.cells("{}['port']", "{}['port']")
    kept = refine(warm, plan(edit("memory", "ports")))
    undone = refine(warm, plan(edit("memory", "unwanted")))
    warm.client("prime.refine.rollback", sessionId=warm.session, refinementId=undone["id"])
    refine(warm, plan(retry_skill(test="assert False, 'it is wrong'")))
    warm.cells("{}['port']", "{}['host']", *["rlm.harness.get('memory', 'ports')"] * 2)
    refine(warm, plan())
    question = warm.model.of("refine")[-1].last
    assert kept["error"] == "KeyError: 'port'"
    assert "Sessions started with it: 1. Uses: 2. Times the error came back: 1." in question
    assert "(create memory `unwanted`). The user rolled it back." in question
    assert "AssertionError: it is wrong" in question


def test_planning_never_blocks_the_conversation(warm):
    planner = Hold(plan(edit("prompt", "flaky", LESSON)))
    warm.model.script(planner, purpose="refine")
    warm.model.script(cell("await refine.run('be brief')"), "Asked.")
    session = warm.client.chat("Go.")
    assert planner.reached.wait(PATIENCE)
    wait_for(lambda: warm.client.agent(session)["state"] == "idle")
    warm.model.script(cell("print(await refine.status())"), "Still here.")
    warm.client.chat("Are you there?", session)
    wait_for(lambda: warm.client.entries(session)[-1]["text"] == "Still here.")
    assert warm.model.of("turn")[-1].last == "{'pending': True, 'in_flight': True}"
    planner.release()
    warm.client.wait(session)
    assert history(warm, session)[0]["trigger"] == "agent"
    status = warm.cells("print(await refine.status())", session=session)
    assert status == ["{'pending': False, 'in_flight': False}"]


def test_a_plan_is_applied_between_two_model_calls(warm):
    warm.model.script(plan(edit("prompt", "flaky", LESSON)), purpose="refine")
    waiting = """
import asyncio
await refine.run()
await asyncio.sleep(0.05)
while (await refine.status())["in_flight"]:
    await asyncio.sleep(0.02)
print(await refine.status(), rlm.harness.list())
"""
    assert warm.cells(waiting) == ["{'pending': True, 'in_flight': False} []"]
    before, after = warm.model.of("turn")
    assert after.system.startswith(before.system) and LESSON in after.system


def test_the_prompt_is_rebuilt_although_the_agent_was_unloaded_first(warm):
    refine(warm, plan(edit("prompt", "flaky", LESSON)))
    warm.client("prime.stop", sessionId=warm.session)
    assert LESSON in system_prompt(warm, warm.session)


def test_a_move_in_the_tree_does_not_bring_back_what_was_rolled_back(warm):
    refinement = refine(warm, plan(edit("prompt", "flaky", LESSON)))
    assert LESSON in system_prompt(warm)
    answer = warm.client.entries(warm.session, "assistant")[-1]
    warm.client.chat(f"/rollback {refinement['id']}", warm.session)
    start(warm, session=warm.session)
    warm.client("prime.tree.goto", sessionId=warm.session, entryId=answer["id"])
    assert LESSON not in system_prompt(warm, warm.session)


def test_a_refinement_outlives_its_worker(prime):
    session = start(prime)
    lost = Hold()
    prime.model.script(lost, plan(edit("memory", "ports")), purpose="refine")
    prime.client("prime.refine", sessionId=session)
    assert lost.reached.wait(PATIENCE)
    prime.expect_in_log("died")
    os.kill(prime.status()["workers"][0]["pid"], signal.SIGKILL)
    start(prime, session=session)
    assert [item["outcome"] for item in history(prime)] == ["applied"]


def test_a_session_scope_refinement_stays_in_its_session(warm):
    warm.model.script(plan(edit("prompt", "flaky", LESSON)), purpose="refine")
    warm.client.ask("/refine --session be brief", start(warm))
    assert [(r["scope"], r["instructions"]) for r in history(warm)] == [("session", "be brief")]
    assert LESSON in system_prompt(warm, warm.session)
    assert LESSON not in system_prompt(warm) and history(warm) == []


def test_no_edit_is_a_good_answer(warm):
    refinement = refine(warm, f"Here it is:\n```json\n{plan()}\n```\nThat is all.")
    assert (refinement["outcome"], refinement["edits"]) == ("unchanged", [])
    assert notices(warm) == ["The harness needs no change: A lesson."]


def test_a_bad_plan_applies_nothing_and_says_why(warm):
    good = edit("memory", "ports")
    warm.cells('rlm.harness.create_memory("torn", "x"); rlm.harness.create_memory("taken", "x")')
    corrupt = put(files(warm)["torn"], "---\ntitle: to")
    before = warm.model.requests[0].system
    for reply, outcome, reason in [
        (Reply(plan(good), truncated=True), "failed", "was cut off"),
        (plan(good)[:-3], "failed", "is not JSON"),
        ("I would add a note.", "failed", "is not JSON"),
        ('{"summary": "no edits"}', "failed", "is not a plan (edits: Field required)"),
        (Failure(400, "out of credit"), "failed", "out of credit"),
        (plan(good, edit("base", "prompt", action="update")), "failed", "edits.1.kind"),
        (plan(good, edit("prompt", "base", action="update")), "rejected", "no prompt note `base`"),
        (plan(good, good), "rejected", "edits the memory `ports` twice"),
        (plan(good, edit("memory", "taken")), "rejected", "`taken` exists already"),
        (plan(good, edit("memory", "torn")), "rejected", f"{corrupt} has no `---` line"),
    ]:
        refinement = refine(warm, reply)
        assert refinement["outcome"] == outcome and reason in refinement["reason"], refinement
        assert reason in notices(warm)[-1] and "nothing was applied" in notices(warm)[-1]
    assert list(files(warm)) == ["taken"] and corrupt.read_text() == "---\ntitle: to"
    assert system_prompt(warm, warm.session) == before


@pytest.mark.parametrize("action", ["update", "delete"])
def test_the_planner_cannot_replace_what_it_was_not_shown_whole(warm, action):
    warm.cells('rlm.harness.create_memory("long", "word " * 20_000 + "the" + " end")')
    refinement = refine(warm, plan(edit("memory", "long", "Short.", action)))
    assert "the end" not in warm.model.of("refine")[0].last
    assert refinement["reason"] == "The planner was not shown the whole memory `long`."
    assert files(warm)["long"].read_text().endswith("the end\n")


def test_the_planner_cannot_replace_what_changed_while_it_worked(warm):
    warm.cells('rlm.harness.create_memory("ports", "Use 5432.")')
    file = files(warm)["ports"]

    def answer(request):
        file.write_text("The user's own words.")
        return plan(edit("memory", "other"), edit("memory", "ports", "Use 5433.", "update"))

    assert refine(warm, answer)["reason"] == "The memory `ports` changed while the planner worked."
    assert files(warm) == {"ports": file} and file.read_text() == "The user's own words."


def test_the_planners_question_fits_a_small_window(warm):
    warm.configure(
        models={"refine": "tiny/planner"},
        providers={
            "tiny": {"api": "chat", "base_url": warm.model.base_url, "context_window": 8000}
        },
    )
    for number in range(300):
        put(warm.project / f".prime-lsp/harness/memories/m{number}.md", "words " * 100)
    warm.cells(*(f"print('step {n} ' * 900)" for n in range(20)))
    refine(warm, plan())
    [request] = warm.model.of("refine")
    assert request.body["model"] == "planner" and len(request.text) < 8000 * 2
    assert "step 19" in request.last and "Earlier steps are left out" in request.last


def test_a_rollback_refuses_by_name_an_entry_that_was_changed_later(warm):
    refinement = refine(warm, plan(edit("memory", "ports"), retry_skill(), edit("prompt", "tabs")))
    module = files(warm)["retry_helper"].with_name("retry_helper.py")
    module.write_text(module.read_text() + "# Mine.\n")
    with pytest.raises(LspError, match="because the skill `retry_helper` changed after"):
        warm.client.chat(f"/rollback {refinement['id']}", warm.session)
    assert len(files(warm)) == 3 and history(warm) == [refinement]
    with pytest.raises(LspError, match=r"There is no refinement \.\./x here"):
        warm.client.chat("/rollback ../x", warm.session)


def test_braces_in_a_sentence_before_the_plan_are_passed_over(warm):
    answer = f"The {{port}} placeholder misled it.\n```\n{plan(edit('memory', 'ports'))}\n```"
    assert refine(warm, answer)["outcome"] == "applied"


def test_a_key_in_the_instructions_is_not_stored(warm):
    warm.configure(providers={"lab": {"headers": {"X-Key": "sk-test-0123456789"}}})
    refinement = refine(warm, plan(), instructions="Log in with sk-test-0123456789")
    assert refinement["instructions"] == "Log in with [redacted]"
    assert "sk-test" not in warm.log_path(warm.session).read_text()


@pytest.mark.quick
def test_the_planner_reads_only_the_end_of_a_long_log(tmp_path):
    lines = as_lines(rounds(500))
    log = SessionLog.open(put(tmp_path / "log.jsonl", b"".join(lines)))
    # Reading any of these would now be an error.
    lines[10:1000] = [b" " * (len(line) - 1) + b"\n" for line in lines[10:1000]]
    put(log.path, b"".join(lines))
    steps = [step.id for step in read_trajectory(log, ["e2000", "e3"], 5_000).steps]
    assert steps[0] == "e3" and steps[-3:] == ["e1997", "e1999", "e2000"]
