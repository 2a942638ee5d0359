"""What happens while the disk is full is told and recorded once there is room."""

import os
import signal
import sys

import pytest

from support.approvals import answering, subjects
from support.changes import Paused, files, full_disk, lay_out, review, sides
from support.editor import Editor
from support.model import Hold, cell
from support.waiting import is_alive, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It limits another process.")


def test_a_waiting_parent_hears_of_its_subagent_and_its_job(warm, model):
    client = warm.client
    job = "await jobs.start('until [ -e go ]; do sleep 0.05; done; echo built', name='build')"
    model.script(cell(f"{job}\nawait rlm('Count them', name='count')"), "Begun.", when="Lead.")
    model.script(held := Hold("Seven."), when="Count them")
    model.respond("Noted.")
    root = client.chat("Lead.")
    wait_for(lambda: client.agent(root)["waiting"], "the parent to wait")
    wait_for(lambda: any("Count them" in each.first for each in model.requests), "the subagent")
    [child] = client("prime.agents", parentId=root)["agents"]

    with full_disk([warm.worker(root)]):
        held.release()
        (warm.project / "go").touch()
        wait_for(lambda: client.agent(child["sessionId"])["outcome"] == "error", "it to fail")
        wait_for(lambda: not client.agent(root)["standing"], "the job to end")

    def told():
        return [request.text for request in model.requests if request.session_id == root][-1]

    titles = ("[Subagent count failed]", "[Job build exited with status 0]\nbuilt")
    wait_for(lambda: all(title in told() for title in titles), "both messages")
    assert client.wait(root)["outcome"] == "done"
    assert [told().count(title) for title in titles] == [1, 1]
    assert [job["state"] for job in client("prime.jobs", sessionId=root)["jobs"]] == ["exited"]


def test_a_crash_leaves_no_record_without_its_versions(prime):
    """There is room for a record, and none for a version of this file."""
    (file := prime.project / "a.txt").write_text(text := "START\n" + "line\n" * 10_000 + "END\n")
    Editor(prime).open("a.txt")
    prime.cells("await edit('a.txt', 'START', 'one')")
    daemon = prime.status()["daemon"]["pid"]
    with full_disk([daemon], room=20_000):
        [refusal] = prime.cells("await edit('a.txt', 'END', 'two')", session=prime.session)
        os.kill(daemon, signal.SIGKILL)
        wait_for(lambda: not is_alive(daemon), "the daemon's end")
    assert "no room for the record" in refusal
    assert sides(prime) == [(["START"], ["one"])]
    review(prime, "undo")
    assert file.read_text() == text.replace("END", "two")


def test_a_file_is_not_overwritten_unasked_if_a_crash_would_lose_its_copy(warm):
    """There is room for the copy, and for a part of the note that says whose it is."""
    lay_out(warm.project, {"a.txt": "old\n", "b.txt": "old\n"})
    [supervisor] = map(int, warm.cells("import os; os.getppid()"))
    with full_disk([supervisor], room=50):
        _, asked = answering(warm, "open('a.txt', 'w').close()", "refuse", warm.session)
    assert subjects(asked) == [("write", str(warm.project / "a.txt"))]
    assert (warm.project / "a.txt").read_text() == "old\n"

    paused = Paused(warm, "file = open('b.txt', 'w')", session=warm.session)
    os.kill(supervisor, signal.SIGKILL)
    paused.finish()
    wait_for(lambda: "b.txt" in files(warm), "the record of the next write")
    review(warm, "undo", "b.txt")
    assert (warm.project / "b.txt").read_text() == "old\n"
