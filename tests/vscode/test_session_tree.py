"""`/tree`, and editing an earlier prompt."""

import re

import pytest
from playwright.sync_api import expect

from support.logs import install, install_in_a_crash, install_many, rounds
from support.model import Hold, cell


@pytest.fixture
def count(window, model, prime):
    """A file that two turns have written."""
    for word in ("one", "two"):
        model.script(cell(f"await write('count.txt', '{word}')"), f"Wrote {word}.")
        window.ask(f"Write {word}.", reply=f"Wrote {word}.")
    return prime.project / "count.txt"


def go(window, point, how):
    window.send("/tree")
    window.pick(point)
    window.pick(how)
    window.expect_reply(point)


def test_a_move_restores_the_files_only_when_asked_to(window, count):
    window.open(count.name)

    go(window, "Wrote one.", "Go here and restore the files")
    window.wait_for_text(count.name, "one")
    assert count.read_text() == "one"
    go(window, "Wrote two.", "Go here")

    assert count.read_text() == "one"
    window.type_into(count.name, "later ")
    window.save(count.name)


def test_an_edited_prompt_makes_a_branch_that_the_tree_shows(window, model, count):
    window.button("Edit this prompt").last.click()
    window.pick("Edit this prompt")
    expect(window.box).to_have_value("Write two.")
    model.script("Done.")
    window.ask("Write three.")
    assert "Write two." not in model.requests[-1].text
    expect(window.transcript).not_to_contain_text("Write two.")

    window.send("/tree")

    points = window.picker.get_by_role("option")
    expect(points.filter(has_text="Write two.")).to_contain_text(re.compile("├.*other branch"))
    expect(points.filter(has_text="Done.")).to_contain_text("you are here")


def test_a_move_can_bring_a_summary_of_the_branch_that_it_leaves(window, model, count):
    model.script(held := Hold("Two was written."), purpose="branch-summary")
    window.send("/tree")
    window.pick("Wrote one.")

    window.pick("Go here with a summary")

    expect(window.notifications).to_contain_text("Summarising")
    held.release()
    window.transcript.get_by_role("article", name="Branch summary").locator("summary").click()
    expect(window.transcript).to_contain_text("Two was written.")
    expect(window.transcript).not_to_contain_text("Wrote two.")


def test_a_prompt_is_edited_with_the_files_as_they_were_before_it(window, count):
    window.button("Edit this prompt").last.click()

    window.pick("Edit this prompt and restore the files")

    expect(window.box).to_have_value("Write two.")
    assert count.read_text() == "one"


def test_a_long_tree_and_a_long_list_of_sessions_come_in_pages(window, prime):
    sessions = [install(prime, rounds(200)), *install_many(prime, 230)]
    points = window.picker.get_by_role("option")
    try:
        window.command("primeLsp.openAgent", sessions[0])
        window.expect_reply("answer 199")
        window.send("/tree")
        expect(points.filter(has_text="you are here")).to_contain_text("answer 199")
        window.keys.press("ArrowDown")
        window.pick("100 earlier")
        expect(points.filter(has_text="100 earlier")).to_have_count(0)
        expect(points.filter(has_text="step(33)")).to_be_visible()
        expect(window.picker.locator(".quick-input-box input")).to_be_focused()
        window.keys.type("answer 177")
        window.keys.press("Enter")
        window.pick("Go here")
        expect(window.transcript).not_to_contain_text("answer 199")
        window.expect_reply("answer 177")

        sessions.append(install_in_a_crash(prime))
        window.last_row("Agents", "132 older sessions").click()
        expect(window.row("Agents", "Old 99")).to_be_visible()
        window.palette("Switch Session...")
        expect(points.first).to_contain_text("prompt 0")
        window.keys.press("ArrowUp")
        window.pick("32 older sessions")
        expect(points.filter(has_text="Old 198")).to_be_visible()
        window.keys.press("Escape")
    finally:
        for session in sessions[1:]:
            prime.log_path(session).unlink()
        for _ in range(2):
            window.command("primeLsp.toggleArchived")
