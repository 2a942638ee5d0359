"""Nothing that the user has written or attached is lost."""

import psutil
from playwright.sync_api import expect

from support.model import Hold, cell
from support.vscode_window import PIXEL
from support.waiting import wait_for


def select_beta(window, prime):
    (prime.project / "a.txt").write_text("alpha\nbeta\ngamma\n")
    window.open("a.txt", 1)
    window.keys.press("Shift+End")
    chip = window.button("Send a.txt:2 with the message")
    expect(chip).to_be_visible()
    return chip


def test_a_queued_stopped_or_sent_prompt_comes_back_whole(window, model, prime):
    image = window.chat.get_by_alt_text("Pasted image")
    selection = window.chat.get_by_role("button", name="Remove a.txt")
    queue = window.chat.get_by_label("Queued messages")
    window.held_turn(model, "Never seen.", "Done.")
    select_beta(window, prime)
    window.paste()
    expect(image).to_be_visible()
    window.send("Commit and push.", "Alt+Enter")
    expect(image).to_have_count(0)
    window.command("workbench.action.closeAllEditors")

    window.button("Edit queued message").click()
    expect(window.box).to_have_value("Commit and push.")
    expect(image).to_be_visible()
    expect(selection).to_be_visible()

    window.box.press("Alt+Enter")
    expect(queue).to_contain_text("Commit and push.")
    window.box.fill("Do not push.")
    window.button("Stop (Escape)").click()
    expect(window.box).to_have_value("Commit and push.\n\nDo not push.")
    expect(queue).to_have_count(0)

    window.ask("Only commit.")
    sent = model.requests[-1]
    assert "beta" in sent.last
    assert PIXEL.encode() in sent.raw
    assert "push" not in sent.last

    window.button("Edit this prompt").last.click()
    window.pick("Edit this prompt")
    expect(window.box).to_have_value("Only commit.")
    expect(image).to_be_visible()
    selection.click()
    expect(selection).to_have_count(0)


def test_a_double_click_acts_once(window, model, prime):
    place = window.button("Send (Enter)").bounding_box()
    held = window.held_turn(model, cell("1"), "Steered.")
    queue = window.chat.get_by_label("Queued messages").get_by_role("listitem")
    window.box.fill("Go left.")
    assert window.button("Steer (Enter)").bounding_box() == place

    window.button("Steer (Enter)").dblclick(delay=60)

    expect(queue).to_have_text(["NextGo left."])
    for text in ("One.", "Two."):
        window.send(text, "Alt+Enter")
    expect(queue).to_have_count(3)
    queue.last.get_by_role("button", name="Remove").dblclick(delay=150)
    expect(queue).to_have_text(["NextGo left.", "QueuedOne."])
    model.script("Followed.")
    held.release()
    window.expect_reply("Followed.")
    assert [request.last for request in model.requests] == ["Begin.", "Go left.", "One."]


def test_a_reload_keeps_the_session_the_draft_and_a_selection_left_out(window, model, prime):
    model.script("Done.", "Done.")
    window.ask("Remember me.")
    chip = select_beta(window, prime)
    chip.click()
    window.paste()
    expect(window.chat.get_by_alt_text("Pasted image")).to_be_visible()
    window.box.press_sequentially("Half a thought")

    window.reload()

    window.expect_reply("Done.")
    expect(window.box).to_have_value("Half a thought")
    expect(window.chat.get_by_alt_text("Pasted image")).to_be_visible()
    expect(chip).to_have_attribute("aria-pressed", "false")
    window.ask("A whole thought")
    chip.click()
    assert "beta" not in model.requests[-1].text
    assert PIXEL.encode() in model.requests[-1].raw


def test_what_is_sent_to_a_hung_daemon_survives_a_reload_and_arrives_once(window, model, prime):
    model.script(held := Hold("Heard."))
    model.respond("Noted.")
    unsent = window.chat.get_by_label("Unsent message")
    daemon = psutil.Process(prime.status()["daemon"]["pid"])
    daemon.suspend()
    try:
        window.send("Are you there?")
        window.send("/name Patient")
        expect(unsent).to_have_count(2)

        window.reload()

        expect(window.chat.get_by_label("Setup")).to_contain_text("The daemon does not answer")
        expect(unsent).to_contain_text(["Are you there?", "did not confirm"])
    finally:
        daemon.resume()

    wait_for(held.reached.is_set, "the request")
    held.release()
    window.expect_reply("Heard.")
    expect(window.chat.get_by_label("Setup")).to_have_count(0)
    window.button("Send Again").click()
    expect(window.chat.get_by_role("navigation")).to_have_text("Patient")
    expect(unsent).to_have_count(0)
    assert [request.last for request in model.requests] == ["Are you there?"]
    assert len(prime.client("prime.agents")["agents"]) == 1
