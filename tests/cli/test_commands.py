import json
import os
import shutil
from pathlib import Path

from support.model import Failure, Hold, cell
from support.waiting import wait_for


def test_sessions_are_listed_renamed_messaged_stopped_and_archived(prime, model):
    assert "No daemon" in prime.run("status").stdout and not prime.processes()
    model.script("Child answer.", "Child heard.", when="Child task")
    model.script(cell("await (await rlm('Child task', name='helper')).result()"), "Done.")
    prime.ask("First \x1b[2J line\nSecond line")
    root, child = (agent["sessionId"] for agent in prime.sessions())
    listed = prime.run("list").stdout
    assert root[:8] in listed and child[:8] not in listed and "\x1b" not in listed

    prime.run("rename", root[:8], "my", "work")
    assert prime.run("send", "helper", "Hello").stdout == "Sent to helper.\n"
    wait_for(lambda: "Child heard." in prime.log_path(child).read_text())
    assert "1 subagents" in prime.run("send", "my work", "/usage").stdout

    prime.run("stop", "my work")
    assert [agent["state"] for agent in prime.sessions()] == ["inactive", "inactive"]
    wait_for(lambda: prime.status()["workers"] == [])
    prime.run("stop", "--archive", root)
    assert root[:8] not in prime.run("list").stdout
    assert root[:8] in prime.run("list", "--all").stdout

    prime.run("shutdown")
    assert prime.status() == {"daemon": None, "workers": []}
    wait_for(lambda: not prime.processes())


def test_doctor_passes_and_then_names_what_is_wrong(warm, model):
    def verdicts():
        done = warm.run("doctor")
        return done.returncode, [line.split()[0] for line in done.stdout.splitlines()], done.stdout

    model.script("ok", Failure(401, "bad key"), purpose="llm")
    assert verdicts()[:2] == (0, ["ok", "ok", "ok", "ok"])
    assert verdicts()[:2] == (1, ["ok", "ok", "FAIL", "ok"])
    (warm.home / "config.toml").write_text("[subagents]\nmax_depth = -1\n")
    status, _, text = verdicts()
    assert status == 1 and "line 2: `subagents.max_depth`" in text


def demo(prime):
    done = prime.run("demo")
    project = Path(done.stdout.split()[1].rstrip(","))
    source = (project / "stats.py").read_text()
    shutil.rmtree(project)
    return done, source


def test_the_demo_says_when_it_replays(warm):
    warm.configure(model=None, providers=None)
    done, source = demo(warm)
    assert done.returncode == 0 and "replays scripted replies" in done.stdout
    assert "FAILED (failures=1)" in done.stdout and ") / 2" in source


def test_the_demo_uses_the_users_model_and_does_not_take_its_word(warm, model):
    model.respond("All fixed!")
    done, source = demo(warm)
    assert done.returncode == 1 and "replays" not in done.stdout and "passes" not in done.stdout
    assert len(model.requests) == 3 and ") / 2" not in source


def test_a_refused_prompt_leaves_no_session_for_continue_to_take(warm, model):
    model.respond("Hello.")
    warm.ask("First")
    assert warm.run("-p", "Lost", "--model", "typo/x").returncode == 1
    assert warm.run("-p", "/heartbeat every 0m Look").returncode == 1
    for command in ("/changes", "/undo", "/export"):
        refused = warm.run("-p", command)
        assert refused.returncode == 1 and "name one with --continue" in refused.stderr
    warm.ask("-c", "Second")
    assert len({request.session_id for request in model.requests}) == 1


def test_json_mode_streams_nothing_of_other_sessions(warm, model):
    model.script("Hello.", hold := Hold(), when="Ours")
    model.script(cell("await write('a.txt', 'a')"), "Written.", when="Theirs")
    warm.ask("Ours")
    running = warm.start("-p", "-c", "--mode", "json", "Again")
    assert hold.reached.wait(60)
    warm.client.ask("Theirs")
    hold.release()
    records = map(json.loads, running.communicate(timeout=60)[0].splitlines())
    assert {record["sessionId"] for record in records} == {model.requests[0].session_id}


def test_a_slash_command_prints_an_answer_only_if_it_starts_a_turn(warm, model):
    model.script(cell("await write('a.txt', 'a')"), "Written.")
    warm.ask("Write")
    undone = warm.ask("-c", "/undo")
    assert "a.txt" in undone and "Written." not in undone
    model.script(cell("await goal.complete()"), "Reached.")
    assert warm.ask("-c", "/goal Finish") == "Reached."


def test_a_name_comes_before_the_start_of_an_id_and_an_archived_namesake(warm):
    other, archived, named = (warm.client("prime.new")["sessionId"] for _ in range(3))
    for session in (archived, named):
        warm.client("prime.rename", sessionId=session, name=other[:8])
    warm.client("prime.archive", sessionId=archived)
    assert warm.run("stop", other[:8]).stdout == f"Stopped {named}.\n"


def test_bytes_that_are_not_utf8_are_replaced_in_text_and_refused_in_a_path(warm, model):
    latin = os.fsdecode(b"caf\xe9")
    model.script(cell("await goal.complete()"), "Reached.", hold := Hold())
    warm.ask("--goal", latin)
    assert warm.run("send", model.requests[0].session_id, latin).returncode == 0
    assert hold.reached.wait(60) and model.requests[-1].last == "caf\ufffd"
    (warm.project / latin).mkdir()
    refused = warm.run("-p", "/new", cwd=warm.project / latin)
    assert refused.returncode == 1 and "rename the directory" in refused.stderr
