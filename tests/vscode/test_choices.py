"""The model, thinking and permissions that are picked before a session exists."""

import psutil
import pytest
from playwright.sync_api import expect

from support.model import cell
from support.waiting import wait_for

WRITE = cell("open('unasked', 'w')")


def the_agent(prime):
    [agent] = wait_for(lambda: prime.client("prime.agents")["agents"], "the session")
    return agent


def asks_before_writing(window, model, prime):
    wait_for(lambda: model.requests, "the request")
    assert the_agent(prime)["permissions"] == "ask"
    expect(window.chat.get_by_label("Approval request")).to_contain_text("unasked")
    expect(window.button("Permissions: ask")).to_be_visible()
    assert not (prime.project / "unasked").exists()


@pytest.mark.parametrize(
    ("first", "answer"),
    [("/help", "status"), ("/name x", "status"), ("/new", "navigation"), ("/nosuch", "alert")],
)
def test_the_mode_holds_when_the_first_message_is_a_command(window, model, prime, first, answer):
    model.script(WRITE)
    window.choose("Permissions", "ask")

    window.send(f"{first} ")
    expect(window.chat.get_by_role(answer)).to_be_visible()
    window.send("Write.")

    asks_before_writing(window, model, prime)


def test_the_mode_holds_for_a_goal(window, model, prime):
    model.script(WRITE)
    window.choose("Permissions", "ask")

    window.send("/goal Write a file")

    asks_before_writing(window, model, prime)


def test_the_mode_holds_for_an_action_in_the_editor_and_for_that_session_only(window, model, prime):
    (prime.project / "a.txt").write_text("alpha\n")
    model.script(WRITE)
    window.choose("Permissions", "ask")
    window.open("a.txt")

    window.palette("Prime: Fix")

    asks_before_writing(window, model, prime)
    window.palette("Prime: New Session")
    expect(window.button("Permissions: default")).to_be_visible()


def test_a_mode_that_is_picked_while_the_session_is_being_made_goes_to_it(window, prime):
    daemon = psutil.Process(prime.status()["daemon"]["pid"])
    daemon.suspend()
    try:
        window.send("/name slow")
        window.button("Permissions: default").click()
        window.pick("plan")
        expect(window.picker).to_be_hidden()
        window.api("() => {}")
    finally:
        daemon.resume()

    expect(window.chat.get_by_role("navigation")).to_have_text("slow")
    expect(window.button("Permissions: plan")).to_be_visible()
    assert the_agent(prime)["permissions"] == "plan"


def test_all_three_hold_through_a_reload_and_a_command(code, model, prime, repository):
    """In a window of its own, because a workspace remembers the model and the thinking level."""
    model.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "other"}]}
    model.script("Done.")
    chosen = {"Model": "lab/other", "Thinking": "high", "Permissions": "plan"}
    with code.window(repository("chosen")) as window:
        window.palette("Prime: Chat")
        for picker, choice in chosen.items():
            window.choose(picker, choice)

        window.reload()

        pickers = window.chat.locator(".picker")
        expect(pickers).to_have_count(3)
        shown = [picker.get_attribute("aria-label") for picker in pickers.all()]
        assert shown == [f"{picker}: {choice}" for picker, choice in chosen.items()]
        window.send("/name x")
        window.ask("Go.")

    agent = the_agent(prime)
    assert (agent["model"], agent["thinking"], agent["permissions"]) == tuple(chosen.values())
    assert model.requests[0].body["model"] == "other"
