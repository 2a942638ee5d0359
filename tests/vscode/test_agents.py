"""The Agents view, subagents in the chat, and notifications."""

import re

import pytest
from playwright.sync_api import expect

from support import logs
from support.family import start_asking_grandchild
from support.model import Hold, Reply, Tokens, cell
from support.waiting import wait_for


@pytest.fixture
def held(window, model):
    """A session `Lead.` with a child `api` and a grandchild `docs`, whose reply is held."""
    model.script(cell("await rlm('Build it', name='api')"), "Delegated.", when="Lead.")
    model.script(cell("await rlm('Describe it', name='docs')"), "Passed on.", when="Build it")
    model.script(held := Hold("Described."), when="Describe it")
    model.respond("Noted.")
    window.send("Lead.")
    wait_for(held.reached.is_set, "the grandchild's request")
    for row in ("Lead., waiting", "api, waiting", "docs"):
        expect(window.row("Agents", row)).to_be_visible()
    return held


def test_the_tree_follows_new_subagents_and_shows_their_state(window, held):
    docs = window.row("Agents", "docs")
    expect(docs).to_have_attribute("aria-level", "3")
    expect(docs.locator(".codicon-loading")).to_be_visible()
    expect(window.row("Agents", "Lead., waiting for subagents")).to_be_visible()
    expect(window.chat.get_by_label("Subagents")).to_contain_text("api")
    expect(window.box).to_be_focused()

    held.release()

    expect(docs).to_have_accessible_name(re.compile(r"docs, idle · .* tokens"))
    expect(window.transcript).to_contain_text("Subagent api finished")


def test_a_click_enters_an_agent_and_the_breadcrumb_and_left_arrow_lead_back(window, held):
    crumbs = window.chat.get_by_role("navigation")

    window.row("Agents", "docs").click()
    expect(crumbs).to_have_text("Lead.apidocs")
    expect(window.transcript).to_contain_text("Task from your parent")
    crumbs.get_by_role("button", name="api").click()
    window.expect_reply("Passed on.")
    expect(window.box).to_be_focused()
    window.keys.press("ArrowLeft")
    expect(window.view("Agents").get_by_role("tree")).to_be_focused()
    expect(window.row("Agents", "api")).to_have_class(re.compile(r"\bfocused\b"))
    window.keys.press("ArrowUp")
    window.keys.press("Enter")

    expect(crumbs).to_have_text("Lead.")
    window.chat.get_by_label("Subagents").get_by_role("button").click()
    expect(crumbs).to_have_text("Lead.api")


def test_a_subagent_is_renamed_stopped_messaged_and_archived_from_its_row(window, model, held):
    window.act(window.row("Agents", "docs"), "Rename Session...")
    window.answer("Rename", "manual")
    manual = window.row("Agents", "manual")
    window.act(manual, "Stop Agent")
    expect(manual).to_have_accessible_name(re.compile("stopped"))
    window.expect_reply("Noted.")
    expect(window.row("Agents", "Lead., idle")).to_be_visible()

    window.act(manual, "Message Agent...")
    window.answer("Message manual", "Be brief.")
    expect(manual).to_have_accessible_name(re.compile("idle"))
    assert any("Describe it" in r.first and "Be brief." in r.last for r in model.requests)
    expect(window.chat.get_by_role("navigation")).to_have_text("Lead.")

    window.act(manual, "Archive Session")
    expect(manual).to_have_count(0)


def test_a_new_window_shows_at_the_root_that_a_grandchild_needs_approval_or_runs(
    code, model, prime, repository
):
    folder = repository("deep")
    held = start_asking_grandchild(prime, model, cwd=str(folder))

    with code.window(folder) as window:
        expect(window.status).to_have_text("Prime: 1 needs you")
        window.command("primeLsp.agents.focus")
        root = window.row("Agents", "Lead., waiting for subagents · 1 needs you")
        expect(root).to_have_attribute("aria-expanded", "false")
        expect(root.locator(".codicon-bell-dot")).to_be_visible()
        root.click()
        expect(window.chat.get_by_label("Approval request")).to_contain_text("docs asks")
        window.status.click()
        expect(window.chat.get_by_role("navigation")).to_have_text("Lead.apidocs")
        window.button("Run").click()
        wait_for(held.reached.is_set, "the grandchild's next request")
        window.new_session()

        window.reload()

        expect(window.status).to_have_text("Prime: 1 running")
        expect(window.row("Agents", "Lead., waiting for subagents · 1 running")).to_be_visible()


def test_stopping_a_waiting_parent_stops_its_descendants(window, held):
    window.expect_reply("Delegated.")
    expect(window.row("Agents", "Lead., waiting")).to_be_visible()

    window.button("Stop (Escape)").click()

    expect(window.row("Agents", "docs, stopped")).to_be_visible()


def test_a_cell_that_changed_thousands_of_files_counts_them_all(window, prime):
    window.command("primeLsp.openAgent", logs.install(prime, logs.build(2500)))
    window.expect_reply("It is built.")
    expect(window.transcript.get_by_text("and 2494 more")).to_be_visible()


def test_a_session_is_compacted_from_its_row(window, model, prime):
    session = logs.install(prime, logs.rounds(40, size=4000))
    model.respond("What happened, in short.", purpose="compaction")
    model.respond("[]", purpose="kernel-gc")
    prime.client("prime.rename", sessionId=session, name="Long")
    window.row("Agents", "Long").click()
    window.expect_reply("answer 39")
    expect(window.box).to_be_focused()

    window.act(window.row("Agents", "Long"), "Compact Session")

    window.transcript.get_by_role("article", name="Compaction").locator("summary").click()
    expect(window.transcript).to_contain_text("What happened, in short.")


def test_the_tree_and_the_chat_show_the_cost(window, model, prime):
    prime.configure(providers={"lab": {"price": {"input": 10, "output": 50}}})
    model.script(Reply("Done.", usage=Tokens(100_000, 5_000)))

    window.ask("Spend.")

    expect(window.row("Agents", "Spend., idle · $1.25")).to_be_visible()
    expect(window.chat.get_by_label("Usage")).to_contain_text("$1.25")


def test_an_agent_out_of_sight_notifies_when_it_needs_approval_and_when_it_finishes(
    window, model, prime
):
    name = "[Click](command:workbench.action.terminal.new)"
    model.script("Done.", cell("1"), "Finished elsewhere.")
    window.ask("In sight.")

    session = prime.client.chat(name, permissions="ask")
    asking = window.notifications.filter(has_text="needs your approval")
    expect(asking).to_contain_text("[Click]")
    expect(asking.locator(".notification-list-item-message a")).to_have_text(["Open"])
    approval = prime.client.agent(session)["approval"]["id"]
    prime.client("prime.approve", sessionId=session, approvalId=approval, decision="once")
    expect(asking).to_have_count(0)
    finished = window.notifications.filter(has_text="has finished")
    expect(finished).to_contain_text("[Click]")
    finished.get_by_role("button", name="Open").click()

    window.expect_reply("Finished elsewhere.")


def test_a_subagents_approval_and_message_appear_in_its_parents_chat(window, model, prime):
    report = "await agent_message.send('The **lexer** is fine', receiver_role='parent')"
    model.script(cell("await rlm('Check it', name='review')"), "Delegated.", when="Lead.")
    model.script(cell(report), "Reported.", when="Check it")
    model.respond("Noted.")
    window.send("/permissions ask")
    expect(window.button("Permissions: ask")).to_be_visible()
    request = window.chat.get_by_label("Approval request")

    window.send("Lead.")
    window.button("Run").click()
    expect(request).to_contain_text("review asks to run this cell")
    window.button("Run").click()

    message = window.transcript.get_by_role("article", name="Message")
    expect(message.locator("strong")).to_have_text("lexer")
    window.expect_reply("Noted.")
    window.button("Open its chat").click()
    window.expect_reply("Reported.")


def test_a_refused_name_comes_back_with_the_reason(window, model, prime):
    model.script(cell("for n in 'ab': await rlm('Work', name=n * 3)"), "Delegated.", when="Lead.")
    model.respond("Noted.")
    window.send("Lead.")
    for name in ("aaa", "bbb", "Lead."):
        expect(window.row("Agents", f"{name}, idle")).to_be_visible()
    # The children's reports wake the parent again, and each change redraws the rows below it.
    session = prime.client("prime.agents")["agents"][0]["sessionId"]
    prime.client.wait(session)
    prime.client("prime.rename", sessionId=session, name="At rest")
    expect(window.row("Agents", "At rest, idle")).to_be_visible()

    window.act(window.row("Agents", "aaa"), "Rename Session...")
    window.answer("Rename", "bbb")

    expect(window.picker).to_contain_text("A sibling is called bbb already")
    expect(window.picker.locator(".quick-input-box input")).to_have_value("bbb")
    window.answer("Rename", "ccc")
    expect(window.row("Agents", "ccc")).to_be_visible()


def test_a_session_is_exported_archived_and_brought_back(window, model):
    model.script("Done.")
    window.ask("Shelve me.")
    row = window.row("Agents", "Shelve me.")
    window.act(row, "Export Transcript")
    expect(window.editor).to_contain_text("Done.")

    window.act(row, "Archive Session")
    expect(row).to_have_count(0)
    window.palette("Prime: Show or Hide Archived Sessions")
    try:
        window.act(window.row("Agents", "Shelve me., archived"), "Unarchive Session")
        expect(row).not_to_have_accessible_name(re.compile("archived"))
    finally:
        window.command("primeLsp.toggleArchived")

    row.click()
    window.expect_reply("Done.")


def test_an_archived_only_child_and_the_child_of_an_archived_root_have_rows(window, model, prime):
    model.script(cell("await rlm('Work', name='only')"), "Delegated.", when="Raise one.")
    model.respond("Noted.")
    root = prime.client.ask("Raise one.")["sessionId"]
    [child] = (a["sessionId"] for a in prime.client("prime.agents", parentId=root)["agents"])
    prime.client("prime.archive", sessionId=child)
    parent, only = window.row("Agents", "Raise one."), window.row("Agents", "only")
    expect(parent).to_be_visible()
    expect(parent).not_to_have_attribute("aria-expanded", re.compile("."))

    window.command("primeLsp.toggleArchived")
    try:
        window.expand(parent, only)
        expect(only).to_have_accessible_name(re.compile("archived"))
    finally:
        window.command("primeLsp.toggleArchived")
    prime.client("prime.archive", sessionId=child, archived=False)
    prime.client("prime.archive", sessionId=root)
    expect(parent).to_have_count(0)

    model.script(held := Hold(), when="Work")
    prime.client.chat("Once more.", child)
    expect(parent).to_have_accessible_name(re.compile("1 running"))
    expect(only).to_be_visible()
    held.release()


def test_a_long_name_leaves_room_for_the_state_and_what_goes_on_can_be_ended(window, model, prime):
    name = "Work out why the nightly export is slow on large accounts"
    model.script("Done.")
    window.ask(name)
    row = window.row("Agents", name)
    ongoing = window.chat.get_by_label("Goals and heartbeats")
    ends_inside = """(row, word) => {
        const text = row.querySelector(".label-description").firstChild;
        const start = text.data.indexOf(word);
        const range = new Range();
        range.setStart(text, start);
        range.setEnd(text, start + word.length);
        const edge = row.querySelector(".monaco-icon-label-container").getBoundingClientRect();
        return range.getBoundingClientRect().right <= edge.right;
    }"""

    window.send("/heartbeat every 1h Check the queue")
    expect(ongoing).to_contain_text("Check the queue")
    expect(row).to_have_accessible_name(re.compile("heartbeat"))
    assert row.evaluate(ends_inside, "heartbeat")
    model.script(Hold())
    window.send("/goal Make it fast")
    expect(row).to_have_accessible_name(re.compile("goal"))
    window.button("End this goal").click()
    expect(ongoing).not_to_contain_text("Make it fast")
    window.act(row, "End a Goal, Heartbeat or Job...")
    window.picker.get_by_role("option").filter(has_text="Check the queue").click()
    expect(ongoing).to_have_count(0)
    window.command("primeLsp.abort")
    window.expect_rest()

    model.script(Hold(), purpose="refine")
    window.send("/refine ")
    expect(row).to_have_accessible_name(re.compile("Refining"))
    window.button("Stop (Escape)").click()
    expect(row).not_to_have_accessible_name(re.compile("Refining"))

    expect(row).to_have_attribute("aria-selected", "true")
    window.new_session()
    expect(row).to_have_attribute("aria-selected", "false")
    assert row.evaluate(ends_inside, row.locator(".label-description").inner_text().split()[0])


def test_a_row_that_is_gone_does_not_stand_for_the_open_session(window, model, prime):
    model.script("Done.")
    window.ask("Keep me.")

    window.command("primeLsp.archive", None)

    expect(window.notifications).to_contain_text("try again")
    assert len(prime.client("prime.agents")["agents"]) == 1
    window.palette("Prime: Archive Session")
    expect(window.row("Agents", "Keep me.")).to_have_count(0)


def test_a_click_opens_a_row_that_is_being_redrawn(window, model, prime):
    model.script("Done.")
    prime.client.ask("Moving.")
    row = window.row("Agents", "Moving., idle")
    expect(row).to_be_visible()
    redraw_soon = """() => void setTimeout(() => {
        for (const _ of ["show", "hide"]) vscode.commands.executeCommand("primeLsp.toggleArchived");
    }, 500)"""
    # The window is kept too busy to hear of that, so the click is on the row as it was.
    click_late = """row => {
        for (const end = Date.now() + 2000; Date.now() < end; );
        row.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
    }"""

    window.api(redraw_soon)
    row.evaluate(click_late)

    window.expect_reply("Done.")
