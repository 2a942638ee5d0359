"""`prime-lsp serve` as an editor meets it."""

import pytest

from prime_lsp.protocol.public.table import COMMANDS
from support.editor import Editor
from support.lsp import LspError
from support.model import Hold, Reply, cell
from support.waiting import PATIENCE, wait_for


@pytest.mark.quick
def test_it_offers_every_command_of_the_table(warm):
    offered = warm.client.server["capabilities"]["executeCommandProvider"]["commands"]
    assert offered == list(COMMANDS)


@pytest.mark.quick
def test_a_reply_streams_as_events_in_order(warm, model):
    hold = Hold(Reply("one\u2028two three four", pieces=4), after=3)
    model.script(hold)
    session = warm.client.chat("Hello")
    delta = warm.client.event(lambda event: event["type"] == "delta")
    assert delta["text"].startswith("one")
    hold.release()
    warm.client.wait(session)
    events = [event for event in warm.client.events if event["sessionId"] == session]
    numbers = [event["seq"] for event in events]
    assert numbers == sorted(set(numbers))
    entries = [event["entry"] for event in events if event["type"] == "entry"]
    assert (entries[-1]["id"], entries[-1]["text"]) == (delta["id"], "one\u2028two three four")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        ("prime.nothing", [{}], "There is no command prime.nothing"),
        ("prime.chat", ["hello"], "takes one object"),
        ("prime.chat", [{}, {}], "takes one object"),
        ("prime.chat", [{"text": 1}], "text: Input should be a valid string"),
        ("prime.chat", [{"text": "a", "cwd": "missing"}], "is not a directory"),
        ("prime.attach", [{"sessionId": "nobody"}], "There is no session nobody"),
    ],
)
def test_a_wrong_command_gets_a_sentence(warm, command, arguments, message):
    with pytest.raises(LspError, match=message):
        warm.client.request(
            "workspace/executeCommand", {"command": command, "arguments": arguments}
        )


@pytest.mark.quick
@pytest.mark.parametrize("arguments", [None, [], [[]], [None]])
def test_an_empty_argument_may_be_spelled_in_any_way(warm, arguments):
    params = {"command": "prime.agents", "arguments": arguments}
    assert "agents" in warm.client.request("workspace/executeCommand", params)


def test_documents_that_are_not_files_are_passed_over_in_silence(warm, capfd):
    editor = Editor(warm)
    for uri in ("untitled:One", "file://[elsewhere/a", "file:///a%00b", warm.project.as_uri()):
        document = {"uri": uri, "languageId": "text", "version": 1, "text": "a"}
        editor.notify("textDocument/didOpen", {"textDocument": document})
        change = {"textDocument": {"uri": uri, "version": 2}, "contentChanges": [{"text": "b"}]}
        editor.notify("textDocument/didChange", change)
        for method in ("didSave", "didClose"):
            editor.notify(f"textDocument/{method}", {"textDocument": {"uri": uri}})
    with pytest.raises(LspError):
        editor("prime.attach", sessionId="nobody")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("shut_down", "status"), [(True, 0), (False, 1)])
def test_exit_has_the_status_that_lsp_asks_for(warm, shut_down, status):
    editor = Editor(warm)
    if shut_down:
        editor.request("shutdown", None)
    editor.notify("exit", None)
    assert editor.process.wait(PATIENCE) == status


def test_it_ends_with_its_input(warm):
    done = warm.run("serve", "--stdio")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_it_starts_without_a_daemon_and_says_why_there_is_none(prime):
    (prime.project / "file").touch()
    prime.env["PRIME_LSP_HOME"] = str(prime.project / "file" / "home")
    client = prime.lsp()
    shown = wait_for(lambda: client.notifications, "a message")[0]
    assert "PRIME_LSP_HOME" in shown["params"]["message"]
    with pytest.raises(LspError, match="PRIME_LSP_HOME"):
        client.chat("Hello")


def test_a_killed_editor_stops_nothing_and_the_next_one_sees_it_all(warm, model):
    (warm.project / "a.txt").write_text("old\n")
    hold = Hold(cell("await edit('a.txt', 'old', 'new')"))
    model.script(cell("print('first')"), hold, "Finished.")
    killed = Editor(warm)
    killed.open("a.txt")
    session = killed.chat("Go.")
    assert hold.reached.wait(PATIENCE)
    killed.close()
    hold.release()
    wait_for(lambda: len(model.requests) == 3, "the turn to go on with no editor")

    following = Editor(warm)
    following.wait(session)
    entries = following.entries(session)
    assert [entry["kind"] for entry in entries] == ["user", "toolResult", "toolResult", "assistant"]
    assert (entries[1]["text"].strip(), entries[3]["text"]) == ("first", "Finished.")
    assert following.open("a.txt").text == "new\n"


def test_after_a_daemon_crash_each_subscription_gets_a_new_snapshot(prime, model):
    model.script("One.", "Two.")
    session = prime.client.ask("Hello")["sessionId"]
    prime.client("prime.agents")
    prime.kill_daemon()
    reset = prime.client.event(lambda e: (e["type"], e["sessionId"]) == ("reset", session))
    assert [entry["text"] for entry in reset["snapshot"]["entries"]] == ["Hello", "One."]
    rows = next(event for event in prime.client.events if event["type"] == "reset")["agents"]
    assert [row["sessionId"] for row in rows] == [session]
    assert prime.ask("-r", session, "Again") == "Two."
    prime.client.event(lambda event: event.get("entry", {}).get("text") == "Two.")


def test_an_editor_that_stops_reading_slows_no_agent_and_is_told_to_start_afresh(warm, model):
    model.script("Ready.", *[Reply("x" * 400_000)] * 4)
    warm.configure(providers={"lab": {"context_window": 10**7}})
    session = warm.client.ask("Hello")["sessionId"]
    editor = Editor(warm)
    editor("prime.attach", sessionId=session)
    with editor.not_reading():
        for _ in range(4):
            assert warm.client.ask("More", session)["outcome"] == "done"
    entries = editor.event(lambda event: event["type"] == "reset")["snapshot"]["entries"]
    assert [entry["kind"] for entry in entries] == ["user", "assistant"] * 5
