"""Subagents, the Agents View, approvals, and a daemon that goes away."""

import os
import re
import signal

import pytest

from support import logs
from support.model import Hold, cell
from support.waiting import wait_for


def test_subagents_stand_below_the_prompt_and_open_to_any_depth(tui, model):
    hold = Hold("Leaf answer.")
    model.script(hold, when="Leaf task")
    model.script(cell("await rlm('Leaf task', name='leaf')"), "Hm.", "Told.", when="Middle task")
    model.script(cell("await rlm('Middle task', name='middle')"), "Waiting.", "All done.")
    screen = tui.run("Delegate", "● middle  waiting · 1 running", "Waiting.")
    assert screen.rindex("\n >") < screen.index("● middle")
    tui.press("Down")
    tui.see("Subagents of Delegate", "▌▸ ● middle")
    tui.press("Right")
    tui.see("● leaf")
    tui.press("Down", "Enter")
    tui.see("Delegate › middle › leaf")
    hold.release()
    tui.see("Leaf answer.")
    tui.press("Left")
    tui.see("Agents", "▌      ○ leaf")
    tui.press("Left", "Left", "Left", "Enter")
    tui.see("All done.", "○ middle  idle")


def test_sessions_are_grouped_and_space_reaches_one_in_any_state(alone, prime, model):
    hold = Hold("Released.")
    model.script("Rested.", "Idle answers.", when="Idle one")
    model.script(hold, "Running answers.", when="Running one")
    model.script("Inactive answers.", when="Inactive one")
    inactive = logs.install(prime, [logs.user("Inactive one"), logs.reply("Long ago.")])
    idle = prime.client.ask("Idle one")["sessionId"]
    running = prime.client.chat("Running one")
    wait_for(hold.reached.is_set)
    screen = alone.run("prime-lsp agents", "Running 1", "Idle 1", "Inactive 1")
    groups = r"Running 1\n.*Running one.*\n\n Idle 1\n.*Idle one.*\n\n Inactive 1\n.*Inactive one"
    assert re.search(groups, screen)
    for name, key in (("Running", "Home"), ("Idle", "Down"), ("Inactive", "End")):
        alone.press(key, "Space")
        alone.see(f"To {name} one")
        alone.run(f"Hello {name}", f"Sent to {name} one.")
        if name == "Idle":
            prime.client.wait(idle)
    hold.release()
    for session, name in ((running, "Running"), (idle, "Idle"), (inactive, "Inactive")):
        assert prime.client.wait(session)["answer"] == f"{name} answers."
        assert prime.client.entries(session, "user")[-1]["text"] == f"Hello {name}"
    alone.see("Idle 3")
    alone.press("Enter")
    alone.see("Long ago.", "Inactive answers.")


def test_a_stopped_session_counts_as_running_while_a_subagent_is(alone, prime, model):
    hold = Hold()
    model.script("Asleep.", hold, when="Leaf task")
    prime.cells("await (await rlm('Leaf task', name='leaf')).result()")
    prime.client("prime.stop", sessionId=prime.session)
    prime.client.chat("Wake up", prime.client.agent("leaf")["sessionId"])
    wait_for(hold.reached.is_set)
    alone.run("prime-lsp agents", "Running 1", "Run the cells.")


def test_a_session_is_stopped_renamed_and_archived_from_the_list(tui, model, warm):
    model.script(Hold())
    tui.run("Endless", "Ctrl+C stop")
    tui.press("Left")
    tui.see("▌  ● Endless")
    tui.press("s")
    tui.see("▌  ○ Endless", "stopped")
    tui.press("Space")
    tui.run("/nosuch words", "There is no command /nosuch", "To Endless", "> /nosuch words")
    tui.press("C-c", "r")
    tui.run(" no more", "▌  ○ Endless no more")
    tui.press("X")
    tui.see("Archived.", without=["Endless no more"])
    assert warm.client.agent("Endless no more")["archived"]


def test_a_cell_runs_only_when_approved(terminal, model, warm):
    first, second = (cell(f"open('{name}', 'w').close()") for name in ("first", "second"))
    model.script(first, second, "Understood.")
    terminal.run("prime-lsp --permissions ask Write", "? Run this cell?", "│ open('first'")
    terminal.type("yan")
    terminal.see("> yan")
    assert not (warm.project / "first").exists()
    terminal.press("C-u", "Enter")
    terminal.see("y run", "│ open('first'")
    terminal.press("y")
    terminal.see("? Run this cell?", "│ open('second'")
    terminal.press("Enter", "r")
    terminal.run("One is enough", "not run", "Understood.")
    assert (warm.project / "first").exists() and not (warm.project / "second").exists()
    assert "One is enough" in model.requests[-1].last


def test_a_request_for_access_names_the_program_and_can_hold_for_good(terminal, model, warm):
    model.script(*[cell("!touch ../outside")] * 2, "Understood.")
    terminal.run("prime-lsp Write", "? Allow this?", "│ touch wants to write")
    terminal.press("Enter")
    terminal.see("y allow once", "a always for this project")
    terminal.press("a")
    terminal.see("Understood.")
    assert (warm.project.parent / "outside").exists()


def test_attaching_finds_a_request_deep_in_the_tree(terminal, model, warm):
    model.script(cell("open('deep', 'w').close()"), cell("2"), "Written.", when="Leaf task")
    model.script(cell("await rlm('Leaf task', name='leaf')"), "Hm.", "Told.", when="Middle task")
    model.script(cell("await rlm('Middle task', name='middle')"), "Waiting.", "All done.")
    session = asker = warm.client.chat("Delegate", permissions="ask")
    for _ in range(2):
        approval = wait_for(lambda asker=asker: warm.client.agent(asker)["approval"])
        warm.client("prime.approve", sessionId=asker, approvalId=approval["id"], decision="once")
        [child] = wait_for(lambda id=asker: warm.client("prime.agents", parentId=id)["agents"])
        asker = child["sessionId"]
    wait_for(lambda: warm.client.agent(asker)["approval"])
    terminal.run(f"prime-lsp attach {session[:8]}", "? Run this cell for leaf?")
    terminal.press("Enter", "a")
    terminal.see("All done.")
    assert (warm.project / "deep").exists()


def test_it_reconnects_after_a_crash_and_after_a_shutdown(alone, prime, model):
    hold = Hold("Survived.")
    model.script(hold, "After the crash.", "After the shutdown.")
    alone.run("prime-lsp", "New session")
    alone.run("/help", "/undo")  # A command that needs no session.
    alone.run("Work", "Ctrl+C stop")
    wait_for(hold.reached.is_set)
    alone.type("A draft")
    alone.see("> A draft")
    prime.kill_daemon()
    alone.see("Reconnected", "> A draft")
    hold.release()
    alone.see("Survived.", "○ idle")
    alone.press("Enter")
    assert alone.see("After the crash.", "○ idle").count("Survived.") == 1
    prime.run("shutdown")
    alone.see("The daemon was shut down.")
    alone.run("Again", "After the shutdown.")


def test_a_prompt_on_its_way_when_the_daemon_dies_arrives_once(alone, prime, model):
    model.script("Ready.", "Arrived.")
    alone.run("prime-lsp Hello", "Ready.", "○ idle")
    daemon = prime.status()["daemon"]["pid"]
    os.kill(daemon, signal.SIGSTOP)
    try:
        alone.run("On its way", "↳ sending On its way", "No answer from the daemon for")
    finally:
        os.kill(daemon, signal.SIGKILL)
    alone.see("> On its way", "Arrived.", "○ idle", without=["No answer"])
    assert [request.last for request in model.requests] == ["Hello", "On its way"]


def test_attach_says_that_the_daemon_is_silent_and_goes_on_when_it_answers(alone, prime, model):
    model.script("Ready.")
    prime.ask("Hello")
    daemon = prime.status()["daemon"]["pid"]
    os.kill(daemon, signal.SIGSTOP)
    try:
        alone.run("prime-lsp attach", "No answer from the daemon yet")
    finally:
        os.kill(daemon, signal.SIGCONT)
    alone.see("> Hello", "Ready.")


def test_attach_and_agents_say_what_is_wrong(alone, prime):
    for command in ("attach", "agents"):
        done = prime.run(command)
        assert (done.returncode, "needs a terminal" in done.stderr) == (1, True)
    alone.run("prime-lsp attach", "There is no session yet")
    alone.run('prime-lsp attach nobody; echo "status $?"', "There is no session nobody", "status 1")
    alone.run("prime-lsp agents", "No sessions yet.")
    alone.press("n", "C-t")
    alone.see("New session", "There is no session yet")


def test_escape_run_together_with_a_letter_approves_nothing(terminal, model, warm):
    model.script(cell("open('made', 'w').close()"), "Understood.")
    terminal.run("prime-lsp --permissions ask Write", "? Run this cell?")
    terminal.press("Enter")
    terminal.see("y run")
    terminal.press("M-a", "n")  # A slow link delivers Esc and then `a` as Alt+A.
    assert "not run" in terminal.see("Understood.")
    assert not (warm.project / "made").exists()


@pytest.mark.parametrize("moment", ["2026-01-02T03:04:05", "yesterday"])
def test_a_log_with_another_kind_of_timestamp_is_listed(alone, prime, moment):
    session = logs.install(prime, [logs.user("From elsewhere") | {"timestamp": moment}])
    alone.run(f"prime-lsp attach {session}", "> From elsewhere")
    alone.run("/thinking low", "○ idle")  # It loads the log.
    alone.press("Left")
    alone.see("▌  ○ From elsewhere")
    listed = prime.run("list")
    assert (listed.returncode, "From elsewhere" in listed.stdout) == (0, True)


def test_redirected_errors_do_not_leave_a_blank_screen(terminal, model):
    terminal.run("prime-lsp agents 2>errors; cat errors", "needs a terminal")
    model.script("Said plainly.")
    terminal.run("prime-lsp Speak 2>errors; echo status $?", "Said plainly.", "status 0")
