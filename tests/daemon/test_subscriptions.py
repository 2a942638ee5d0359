"""The order of snapshots and events, and what the rows say, as an editor gets them."""

import os
import signal

import pytest

from support.cells import begin
from support.model import cell
from support.waiting import PATIENCE, wait_for

COUNT = """import os, time
ready()
n = 0
while not os.path.exists('go'):
    print(n := n + 1, flush=True); time.sleep(0.01)"""


@pytest.mark.quick
def test_no_event_overtakes_a_list(warm):
    editor = warm.lsp()
    editor("prime.agents")
    for _ in range(5):
        listing, new = editor.begin("prime.agents"), editor.begin("prime.new")
        listed = {row["sessionId"] for row in listing.result(PATIENCE)["agents"]}
        session = new.result(PATIENCE)["sessionId"]
        assert session not in listed
        assert session not in {e["sessionId"] for e in editor.events[: listing.events_before]}
        assert session in {e["sessionId"] for e in editor.events[listing.events_before :]}


def test_a_snapshot_and_the_events_after_it_make_the_whole_text(warm, model):
    session = begin(warm, COUNT)
    model.script("Counted.")
    editor, answers = warm.lsp(), []
    for _ in range(5):
        answers.append(answer := editor.begin("prime.attach", sessionId=session))
        seq = answer.result(PATIENCE)["seq"]
        editor.event(lambda event, seq=seq: event["type"] == "delta" and event["seq"] > seq)
    (warm.project / "go").touch()
    editor.wait(session)
    assert not [e for e in editor.events[: answers[0].events_before] if e["sessionId"] == session]
    for answer in answers:
        running = answer.result()["entries"][-1]
        later = [e for e in editor.events[answer.events_before :] if e.get("id") == running["id"]]
        numbers = (running["text"] + "".join(delta["text"] for delta in later)).split()
        assert numbers and numbers == [str(n + 1) for n in range(len(numbers))]


def test_a_root_tells_of_its_whole_tree_also_after_a_crash(prime, model):
    def root_row(editor):
        [row] = editor("prime.agents")["agents"]
        return row["phase"], row["label"], row["needsUser"], row["runningBelow"]

    def approve(session):
        approval = wait_for(lambda: prime.client.agent(session)["approval"])
        prime.client("prime.approve", sessionId=session, approvalId=approval["id"], decision="once")

    def child_of(session):
        return wait_for(lambda: prime.client("prime.agents", parentId=session)["agents"])[0]

    model.script(cell("1"), "Written.", when="Leaf task")
    model.script(cell("await rlm('Leaf task')"), "Hm.", "Told.", when="Middle task")
    model.script(cell("await rlm('Middle task')"), "Waiting.", "All done.")
    approve(root := prime.client.chat("Delegate", permissions="ask"))
    approve(middle := child_of(root)["sessionId"])
    leaf = child_of(middle)["sessionId"]
    blocked = ("waiting", "waiting for subagents", 1, 1)
    wait_for(lambda: root_row(prime.client) == blocked)
    sent = [e["agent"] for e in prime.client.events if e["type"] == "agent"]
    assert [row for row in sent if row["sessionId"] == root][-1] == prime.client.agent(root)
    [deepest] = prime.client("prime.attach", sessionId=root)["deeper"]
    assert (deepest["sessionId"], deepest["label"]) == (leaf, "needs approval")

    worker = prime.worker(root)
    os.kill(worker, signal.SIGSTOP)  # So that the next daemon has only what was stored.
    try:
        prime.kill_daemon()
        assert root_row(prime.lsp()) == blocked
    finally:
        os.kill(worker, signal.SIGCONT)
    approve(leaf)
    assert prime.client.wait(root)["answer"] == "All done."
    assert root_row(prime.client) == ("idle", "idle", 0, 0)
