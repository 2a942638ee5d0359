"""Refinements that nobody asked for."""

import pytest

from prime_lsp.features.learning.triggers import is_correction
from support.harness import history, plan, start
from support.model import cell
from support.waiting import wait_for

FAILS = "!no-such-tool --version"


@pytest.fixture
def auto(warm):
    warm.configure(refine={"auto": True})
    warm.model.respond(plan(), purpose="refine")
    return warm


def triggers(prime):
    return [refinement["trigger"] for refinement in history(prime)]


def test_different_failures_trigger_nothing(auto):
    auto.cells(FAILS, "1 / 0", "!grep -q x /dev/null", "!grep -q x /dev/null")
    assert auto.model.of("refine") == []


def test_nothing_is_triggered_when_the_setting_is_off(warm):
    warm.cells(FAILS, FAILS)
    start(warm, "No, use uv.", warm.session)
    assert warm.model.of("refine") == []


def test_after_a_repeated_failure_the_planner_sees_the_remedy(auto):
    auto.cells(FAILS, FAILS, "print('the remedy')")
    assert triggers(auto) == ["repeated_failure"]
    assert "the remedy" in auto.model.of("refine")[0].last


def test_a_long_turn_does_not_hold_a_refinement_back(auto):
    def last_reply(request):
        wait_for(lambda: auto.model.of("refine"), "the planner's request")
        return "Done."

    auto.model.script(*map(cell, [FAILS, FAILS, *"12345"]), last_reply)
    assert auto.client.ask("Go.")["answer"] == "Done."


def test_a_correction_triggers_one_but_a_first_prompt_is_none(auto):
    session = start(auto, "Don't use pip; add requests.")
    assert triggers(auto) == []
    start(auto, "No, we use uv here.", session)
    [refinement] = history(auto)
    assert refinement["trigger"] == "correction"
    assert [evidence["preview"] for evidence in refinement["evidence"]] == ["No, we use uv here."]


def test_after_a_compaction_the_planner_still_reads_what_was_compacted(auto):
    auto.configure(compaction={"keep_recent_tokens": 1})
    auto.model.respond("A summary.", purpose="compaction")
    auto.cells("print('an early ' + 'detail')")
    start(auto, session=auto.session)
    auto.client("prime.compact", sessionId=auto.session)
    auto.client.wait(auto.session)
    assert triggers(auto) == ["compaction"]
    assert "an early detail" in auto.model.of("refine")[0].last


def test_the_cool_down_outlasts_a_restart_and_does_not_hold_back_the_user(auto):
    auto.cells(FAILS, FAILS)
    auto.client("prime.stop", sessionId=auto.session)
    auto.cells(FAILS, FAILS, session=auto.session)
    auto.client.ask("/refine", auto.session)
    assert triggers(auto) == ["repeated_failure", "user"]
    auto.configure(refine={"cooldown_seconds": 0})
    auto.cells(FAILS, session=auto.session)
    assert triggers(auto)[2:] == ["repeated_failure"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("prompt", "corrects"),
    [
        ("No, use pnpm.", True),
        ("no", True),
        ("That’s wrong: the tests are in spec/.", True),
        ("Don't touch the lock file", True),
        ("Actually we use tabs", True),
        ("I told you to run the linter first", True),
        ("you forgot the migration", True),
        ("Good. From now on, sign the commits.", True),
        ("Stop reformatting my files", True),
        ("Now add a test", False),
        ("No, thanks", False),
        ("No tests cover the parser; add some", False),
        ("Never mind", False),
        ("Don't forget the docs", False),
        ("Stop the server and run it again", False),
        ("What is wrong with this function?", False),
    ],
)
def test_a_correction_is_told_from_a_new_request(prompt, corrects):
    assert is_correction(prompt) == corrects
