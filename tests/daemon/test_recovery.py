import os
import signal

import pytest

from support.cells import begin
from support.model import Hold, Reply, cell
from support.waiting import is_alive, wait_for

ONCE = "open('runs', 'a').write('x'); import time; ready(); time.sleep(600)"


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
def test_the_turn_goes_on_and_the_cell_is_not_run_again(warm, model, blow):
    warm.configure(hung_worker_seconds=5 if blow == signal.SIGSTOP else 30)
    warm.expect_in_log("died", "Killing the hung worker")
    warm.cells("kept = 7")
    warm.client("prime.stop", sessionId=warm.session)
    session = begin(warm, ONCE, warm.session)
    warm.client.chat("Queued meanwhile", session, mode="follow_up")
    model.script(cell("kept"), "Recovered.", "Answered.")
    os.kill(pid := warm.worker(session), blow)
    assert warm.client.wait(session)["answer"] == "Answered."
    _, interrupted, after = warm.client.entries(session, "toolResult")
    assert interrupted["status"] == "interrupted" and (warm.project / "runs").read_text() == "x"
    assert "Restored: kept" in after["text"] and after["text"].endswith("7")
    assert not is_alive(pid)


def test_a_client_killed_in_mid_turn_stops_nothing(warm, model):
    model.script(hold := Hold(cell("await write('a.txt', 'a')")), "Finished.")
    editor = warm.lsp()
    session = editor.chat("Work")
    assert hold.reached.wait(60)
    editor.close()
    hold.release()
    wait_for(lambda: warm.client.agent(session)["state"] == "idle")
    assert [e["kind"] for e in warm.client.entries(session)] == ["user", "toolResult", "assistant"]


def test_restarts_are_capped_and_a_prompt_tries_again(warm, model):
    def kill_the_worker(request):
        os.kill(warm.worker(request.session_id), signal.SIGKILL)
        return Hold()

    warm.expect_in_log("died")
    model.script(*[kill_the_worker] * 6, "Alive.")
    failed = warm.client.ask("Work")
    assert failed["outcome"] == "error" and "died 6 times" in failed["reason"]
    assert warm.client.ask("Again", failed["sessionId"])["answer"] == "Alive."


def test_a_daemon_crash_interrupts_no_cell_and_clients_reconnect(prime, model):
    wait = "import os, time; ready()\nwhile not os.path.exists('go'): time.sleep(0.02)"
    session = begin(prime, f"{wait}\nawait write('a.txt', 'a')")
    model.script("Finished.")
    before = prime.status()
    os.kill(before["daemon"]["pid"], signal.SIGKILL)
    prime.client.event(lambda event: event["type"] == "reset" and event["sessionId"] == session)
    wait_for(lambda: prime.status()["workers"] == before["workers"])
    (prime.project / "go").touch()
    assert prime.client.wait(session)["answer"] == "Finished."
    assert prime.client.entries(session, "toolResult")[0]["status"] == "ok"


def test_a_tree_goes_on_after_every_process_was_killed(prime, model):
    model.script(hold := Hold(), "The finding.", when="Child task")
    # Not only the last message: if the editor comes late, a note on the environment follows it.
    model.script(cell("await rlm('Child task')"), "Waiting.", lambda request: request.text)
    client = prime.start("-p", "Delegate")
    wait_for(lambda: hold.reached.is_set() and prime.sessions()[0]["waiting"])
    client.kill()
    doomed = prime.processes()
    for blow in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            os.kill(process.pid, blow)
    wait_for(lambda: not prime.processes())
    root = prime.sessions()[0]["sessionId"]
    assert "finished]\nThe finding." in prime.client.wait(root)["answer"]


def test_a_stalled_client_slows_no_agent_and_is_resynchronised(warm, model):
    model.script(hold := Hold(cell("1")), *[cell("1", text="x" * 400_000)] * 20, "Finished.")
    warm.configure(compaction={"auto": False})
    model.keep_bodies = False
    stalled = warm.lsp()
    session = stalled.chat("Work")
    stalled.process.send_signal(signal.SIGSTOP)
    hold.release()
    assert warm.client.wait(session)["answer"] == "Finished."
    stalled.process.send_signal(signal.SIGCONT)
    stalled.event(lambda event: event["type"] == "reset")
    assert stalled.entries(session)[-1]["text"] == "Finished."


def test_a_reply_cut_short_by_a_crash_is_asked_for_again(warm, model):
    warm.expect_in_log("died")
    model.script(Hold(Reply("Half an answer", pieces=4), after=3), "The whole answer.")
    session = warm.client.chat("Work")
    warm.client.event(lambda event: event["type"] == "delta")
    os.kill(warm.worker(session), signal.SIGKILL)
    warm.client.wait(session)
    assert [e["text"] for e in warm.client.entries(session)] == ["Work", "The whole answer."]
    assert model.requests[1].raw == model.requests[0].raw
