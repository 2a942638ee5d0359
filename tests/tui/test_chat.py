"""The chat, through its keys in tmux."""

import os
import signal
import sys

import pytest

from support import logs
from support.model import Failure, Hold, Reply, cell
from support.terminal import open_terminal
from support.waiting import wait_for


def only_session(prime):
    [agent] = prime.client("prime.agents", cwd=str(prime.project))["agents"]
    return agent["sessionId"]


def test_a_reply_is_shown_while_it_streams(tui, model):
    hold = Hold(Reply("**First** half. Second half!", pieces=2), after=2)
    model.script(hold)
    tui.run("Say something", "> Say something", "First", "Ctrl+C stop")
    assert "Second half!" not in tui.screen()
    hold.release()
    tui.see("First half. Second half!", "○ idle", "lab/scripted", without=["Ctrl+C stop"])


def test_cells_are_condensed_and_expand_one_or_all(tui, model):
    model.script(cell("# Multiply\nprint(111 * 3)"), cell("# Divide\nprint(4 * 111)\n1/0"), "Done.")
    screen = tui.run("Compute", "✓ Multiply", "✗ Divide", "ZeroDivisionError", "Done.")
    assert "    333" not in screen and "print(" not in screen
    tui.press("Tab", "Up", "Up", "Enter")
    tui.see("▌✓ Multiply", "│ print(111 * 3)", "    333", without=["4 * 111"])
    tui.press("Enter")
    tui.see("▌✓ Multiply", without=["print("])
    tui.tmux("resize-window", "-x100", "-y50")
    tui.type("typing returns", "C-o")
    tui.see("> typing returns", "print(111 * 3)", "print(4 * 111)", without=["▌"])


def test_a_click_expands_a_cell(tui, model):
    model.script(cell("# Multiply\nprint(111 * 3)"), "Done.")
    rows = tui.run("Compute", "✓ Multiply", "Done.").splitlines()
    y = next(number for number, line in enumerate(rows, 1) if "✓ Multiply" in line)
    tui.type(f"\x1b[<0;5;{y}M\x1b[<0;5;{y}m")
    tui.see("│ print(111 * 3)")


def test_a_running_cell_shows_its_last_lines_and_control_c_stops_it(tui, model, warm):
    model.script(cell("# Count\nimport time\nfor n in range(9): print('line', n)\ntime.sleep(600)"))
    tui.type("Count", "Enter")
    tui.see("● Count", "line 6", "line 8", without=["line 5"])
    tui.press("C-c")
    tui.see("■ Count", "○ stopped")
    assert warm.client.wait(only_session(warm))["outcome"] == "aborted"


def test_control_c_stops_a_hook_that_holds_up_the_first_prompt(tui, warm):
    with (warm.home / "config.toml").open("a") as config:
        config.write('[[hooks]]\non = "prompt"\ncommand = "sleep 600"\ntimeout_seconds = 600\n')
    tui.run("Held up", "Ctrl+C stop")
    tui.press("C-c")
    tui.see("stopped", "> Held up")


def test_enter_steers_tab_queues_and_up_takes_back(tui, model):
    hold = Hold(cell("1"))
    model.script(hold, "Steered.", "Followed up.")
    tui.run("Start", "Ctrl+C stop")
    wait_for(hold.reached.is_set)
    tui.type("Afterwards", "Tab")
    tui.see("↳ queued Afterwards")
    tui.type("Turn left", "Enter", "Enter")
    tui.see("↳ steer Turn left")
    tui.type("A mistake", "Tab")
    tui.see("↳ queued A mistake")
    tui.press("Up")
    tui.see("> A mistake", without=["queued A mistake"])
    hold.release()
    tui.see("Followed up.", without=["↳"])
    assert [request.last for request in model.requests] == ["Start", "Turn left", "Afterwards"]


def test_a_burst_of_keys_and_a_paste_arrive_as_typed(tui, model):
    model.script("Read.")
    tui.press("ab", "BSpace", "c", "Left", "d", "End", "C-j", "é日本")
    tui.paste("\none\ntwo\x07")
    tui.see("two␇")
    assert not model.requests
    tui.press("Enter")
    tui.see("Read.")
    assert model.requests[0].last == "adc\né日本\none\ntwo␇"


def test_two_quick_prompts_go_to_one_session_and_up_recalls_them(tui, model, warm):
    model.respond("Noted.")
    tui.press("first", "Enter", "second", "Enter")
    tui.see("> first", "> second", "○ idle", "? keys", without=["↳"])
    said = warm.client.entries(only_session(warm), "user")
    assert [entry["text"] for entry in said] == ["first", "second"]
    tui.press("Up", "Up", "!")
    tui.see("> first!")


def test_commands_and_files_complete(tui, model, warm):
    (warm.project / "parser.py").write_text("NEEDLE = 1\n")
    tui.type("/na")
    tui.see("▌/name NAME", "Rename the session.")
    tui.press("Tab")
    tui.see("> /name", without=["Rename the session."])
    tui.run("Parser work", "Renamed to Parser work.")
    model.script("Seen.")
    tui.type("Read @pars")
    tui.see("▌@parser.py")
    tui.press("Down", "Enter")
    tui.run("please", "> Read @parser.py please", "Seen.")
    assert "NEEDLE = 1" in model.requests[0].text


def test_enter_sends_a_sentence_that_ends_like_a_file(tui, model, warm):
    (warm.project / "property_list.py").touch()
    model.script("Made.")
    tui.type("make it a @property")
    tui.see("▌@property_list.py", "Enter send")
    tui.press("Enter")
    tui.see("Made.")
    assert model.requests[0].last == "make it a @property"


def test_a_prompt_that_is_refused_returns_to_the_box(tui, model, warm):
    tui.run("/nosuch careful words", "There is no command /nosuch", "> /nosuch careful words")
    tui.press("C-u")
    warm.configure(permissions="nonsense")
    tui.run("Precious prompt", "permissions", "> Precious prompt")
    warm.configure(permissions=None)
    model.script("Arrived.")
    tui.press("Enter")
    tui.see("Arrived.")
    assert [request.last for request in model.requests] == ["Precious prompt"]


def test_a_failed_turn_says_why_and_keeps_its_prompt(tui, model):
    model.script(Failure(400, "the model is unwell"))
    tui.run("Try this", "> Try this", "the model is unwell", "✗ failed")


def test_leaving_stops_nothing_and_prints_the_draft(tui, model, warm):
    hold = Hold("Finished alone.")
    model.script(hold)
    tui.run("Work", "Ctrl+C stop")
    session = only_session(warm)
    tui.type("half a thought", "C-q")
    tui.see("Not sent:\nhalf a thought", f"goes on; `prime-lsp attach {session[:8]}`")
    tui.run('echo "status $?"', "status 0")
    tui.run("prime-lsp attach", "> Work", "Ctrl+C stop")
    tui.tmux("respawn-pane", "-k", "cat")  # As when SSH drops.
    hold.release()
    assert warm.client.wait(session)["answer"] == "Finished alone."


def test_control_sequences_and_markup_are_shown_as_text(terminal, warm):
    attack = "[red]a[/red] [@click=app.quit]b[/] :smile: <T> \x1b]2;owned\x07\x1b[2J\x9b"
    shown = "[red]a[/red] [@click=app.quit]b[/] :smile: <T> ␛]2;owned␇␛[2J\ufffd"
    entries = [
        logs.user(attack),
        logs.reply(f"{attack} &#x202e;", ("c", f"# {attack}")),
        logs.result("c", attack),
    ]
    session = logs.install(warm, entries, name=attack)
    terminal.tmux("resize-window", "-x120", "-y30")
    terminal.run(f"prime-lsp attach {session}", f"> {shown}", f"  {shown} \ufffd", f"✓ {shown}")
    terminal.press("C-o")
    assert terminal.see(f"│ # {shown}").count(shown) == 6
    terminal.press("C-t")
    terminal.see("Tree", f"> {shown}")
    terminal.press("q", "Left")
    terminal.see("Space message")
    terminal.press("Space")
    terminal.see(f"○ {shown}", f"To {shown}")
    assert "owned" not in terminal.tmux("display-message", "-p", "#{pane_title}")


def test_a_long_session_opens_at_its_end_and_pages_back(terminal, warm):
    session = logs.install(warm, logs.rounds(2000))
    terminal.run(f"prime-lsp attach {session}", "answer 1999")
    terminal.press("Tab", "Home")
    terminal.see("▌  answer 1966", "↓ more")  # The first page holds a hundred entries.
    wait_for(lambda: terminal.press("PageUp") or "prompt 18" in terminal.screen())
    terminal.press("Escape")
    terminal.see("answer 1999", without=["↓ more"])


def test_the_command_line_gives_the_first_prompt_and_the_options(terminal, model, warm):
    model.script("Planned.", "Continued.")
    terminal.run(
        "prime-lsp --permissions plan 'Make a plan'", "> Make a plan", "Planned.", "· plan"
    )
    terminal.press("C-d")
    terminal.see("The session is saved")
    terminal.run("prime-lsp -c --permissions ask", "Planned.", "· ask")
    terminal.run("Go on", "Continued.")
    terminal.run("/new", "New session")
    terminal.run("/name With flags", "Renamed to With flags.", "ask")
    assert warm.client.agent("With flags")["permissions"] == "ask"


def test_a_model_is_chosen_from_the_list(tui, model, warm):
    model.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "zeta"}]}
    tui.run("/models", "● lab/scripted", "lab/zeta")
    tui.press("Down")
    tui.see("▌  lab/zeta")
    tui.press("Enter")
    tui.see("The model is lab/zeta.")


def test_the_keys_are_listed(tui):
    tui.press("?")
    tui.see("Keys", "Ctrl+R    Review the changes")
    tui.press("q")
    tui.type("why?")
    tui.see("> why?")


def test_typed_spaces_and_joiners_of_other_scripts_are_kept(tui, model):
    model.script("Read.")
    typed = "日本\u3000語 oui\u00a0! a\u200cb"
    tui.run(typed, "Read.")
    assert model.requests[0].last == typed


def test_a_paste_returns_from_the_transcript_to_the_prompt(tui, model):
    model.script("Hello.")
    tui.run("Hi", "Hello.")
    tui.press("Tab")
    tui.see("▌  Hello.")
    tui.paste("pasted words")
    tui.see("> pasted words", without=["▌"])


def test_a_paste_taller_than_the_box_is_undone(tui):
    tui.type("Kept")
    tui.paste("".join(f"\nline {number}" for number in range(30)))
    tui.see("line 29")
    tui.press("C-z", "!")
    tui.see("> Kept!", "New session", without=["line 29"])


def test_a_mistyped_model_on_the_command_line_can_be_replaced(terminal, model, warm):
    model.script("Arrived.")
    terminal.run("prime-lsp --model nosuch/x", "New session")
    terminal.run("/usage", "There is no provider")
    terminal.press("C-u")
    terminal.run("/model lab/scripted", "The model is lab/scripted.")
    terminal.run("Hello", "Arrived.")
    assert only_session(warm)


def test_a_first_prompt_that_starts_with_a_path_takes_the_goal(terminal, model):
    model.script(Hold())
    terminal.run("prime-lsp --goal 'All green' '/usr/bin/make fails'", "◆", "All green")


def test_the_options_hold_when_the_first_messages_are_commands_or_are_refused(
    terminal, model, warm
):
    shown = "lab/other · high · ask"
    model.script(cell("open('made', 'w')"))
    terminal.run("prime-lsp --permissions ask --model lab/other --thinking high", shown)
    terminal.run("/model nosuch/x", "There is no provider", "> /model nosuch/x", shown)
    terminal.press("C-u")
    terminal.run("/help", "/undo", shown)
    assert not warm.client("prime.agents", cwd=str(warm.project))["agents"]
    terminal.run("/name Mine", "Renamed to Mine.", shown)
    terminal.run("/new", "New session", shown)
    terminal.run("/goal Make it", "? Run this cell?", shown)
    sent = model.requests[0].body
    assert (sent["model"], sent["reasoning_effort"]) == ("other", "high")
    assert not (warm.project / "made").exists()


def test_a_prompt_typed_while_a_session_is_slow_to_open_goes_to_it_with_the_options(
    terminal, model, warm
):
    model.script("Hello.", cell("open('made', 'w')"), "Made.")
    session = warm.client.ask("Hi")["sessionId"]
    worker = warm.worker(session)
    os.kill(worker, signal.SIGSTOP)
    try:
        terminal.run("prime-lsp -c --permissions ask --thinking low --model lab/other", "? keys")
        terminal.run("Make it", "↳ sending Make it")
    finally:
        os.kill(worker, signal.SIGCONT)
    terminal.see("Hello.", "? Run this cell?")
    assert (model.requests[1].session_id, model.requests[1].body["model"]) == (session, "other")


def test_a_traceback_in_a_terminal_fails_the_test(prime):
    with pytest.raises(AssertionError, match="Traceback"), open_terminal(prime) as terminal:
        terminal.shell()
        terminal.run(f"{sys.executable} -c 1/0; seq -f 'row %g' 50", "row 49")
