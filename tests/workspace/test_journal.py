"""A crash in the middle of a cell or of an undo loses no record of what was done."""

import os
import signal

import pytest

from support.changes import Paused, changes, contents, files, lay_out, review
from support.editor import Editor
from support.lsp import LspError
from support.waiting import is_alive, wait_for

BOTH_ROUTES = "await edit('a.txt', 'a', 'edited')\nos.remove('b.txt')"


def kill(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids)), "the processes to end")


@pytest.fixture
def before(prime):
    lay_out(prime.project, {"a.txt": "a\n", "b.txt": "b\n", "c.txt": "c\n"})
    return contents(prime.project)


@pytest.mark.parametrize("mode", ["workspace", "full"])
@pytest.mark.parametrize("victims", ["worker", "daemon", "worker and daemon"])
def test_what_a_cell_did_before_a_kill_is_recorded_told_and_undone(prime, before, victims, mode):
    prime.configure(permissions=mode)
    prime.expect_in_log("died")
    cell = Paused(prime, BOTH_ROUTES)
    status = prime.status()
    pids = {"worker": status["workers"][0]["pid"], "daemon": status["daemon"]["pid"]}
    for pid in pids.values():
        os.kill(pid, signal.SIGSTOP)  # so that neither answers the other's end
    kill(*(pid for name, pid in pids.items() if name in victims))
    for pid in filter(is_alive, pids.values()):
        os.kill(pid, signal.SIGCONT)
    cell.finish()
    assert "Files changed: a.txt, b.txt (deleted)" in prime.model.requests[-1].text
    assert "Files changed" not in prime.cells("1", session=cell.session)[0]
    assert sum(len(change["files"]) for change in changes(prime)) == 2
    assert review(prime, "undo")["refused"] == []
    assert contents(prime.project) == before


@pytest.mark.parametrize(("mode", "mine"), [("workspace", {}), ("full", {"a.txt": True})])
def test_what_changes_while_no_daemon_runs_is_found_by_the_next(prime, before, mode, mine):
    prime.configure(permissions=mode)
    cell = Paused(prime, "", "open('c.txt', 'a').write('more')\nos.remove('b.txt')")
    status = prime.status()
    worker = status["workers"][0]["pid"]
    os.kill(worker, signal.SIGSTOP)
    os.kill(prime.client.process.pid, signal.SIGSTOP)
    kill(status["daemon"]["pid"])
    cell.let_go()
    wait_for(lambda: not (prime.project / "b.txt").exists(), "the cell to write")
    lay_out(prime.project, {"a.txt": "mine\n"})
    for pid in (worker, prime.client.process.pid):
        os.kill(pid, signal.SIGCONT)
    cell.finish()
    ambiguous = {name: file["ambiguous"] for name, file in files(prime).items()}
    assert ambiguous == mine | {"b.txt": False, "c.txt": False}
    review(prime, "undo")
    assert contents(prime.project) == before | {"a.txt": (before["a.txt"][0], b"mine\n")}


def test_an_edit_is_recorded_by_the_time_it_returns(prime, before):
    prime.configure(permissions="full")
    prime.client("prime.help")
    daemon = prime.status()["daemon"]["pid"]
    (prime.project / ".gitignore").write_text("a.txt\n")
    prime.cells(f"import os\nawait edit('a.txt', 'a', 'edited')\nos.kill({daemon}, 9)")
    review(prime, "undo")
    assert (prime.project / "a.txt").read_text() == "a\n"


@pytest.mark.parametrize("ending", ["abort", "kernel's death"])
def test_a_cell_that_is_cut_short_is_captured(warm, ending):
    lay_out(warm.project, {"a.txt": "a\n", "b.txt": "b\n"})
    cell = Paused(warm, BOTH_ROUTES, "os._exit(1)")
    if ending == "abort":
        warm.client("prime.abort", sessionId=cell.session)
    else:
        cell.finish()
    [result] = warm.client.entries(cell.session, "toolResult")
    assert result["text"].endswith("[Files changed: a.txt, b.txt (deleted)]")


def test_a_write_that_was_recorded_just_before_a_kill_is_not_recorded_again(prime, before):
    prime.configure(permissions="full")
    prime.cells("1")
    [stamps] = prime.home.glob("projects/*/stamps-v1")
    stale = stamps.read_bytes()
    cell = Paused(prime, "await edit('a.txt', 'a', 'edited')", session=prime.session)
    stamps.write_bytes(stale)  # as if the daemon had not got as far as its checkpoint
    kill(prime.status()["daemon"]["pid"])
    cell.finish()
    hunks = [h["added"] for change in changes(prime) for h in change["files"][0]["hunks"]]
    assert hunks == [["edited"]]


EDITS = ["await edit('b.txt', 'b', '1')", "await edit('b.txt', '1', '2')"]


@pytest.mark.parametrize(
    ("cells", "name", "killed_at", "state"),
    [
        (EDITS, "b.txt", "workspace/applyEdit", "pending"),
        (EDITS, "b.txt", "prime/save", "undone"),
        (["!mv b.txt d.txt"], "d.txt", "prime/reload", "undone"),
    ],
    ids=["before the write", "after the write", "after a rename"],
)
def test_an_undo_that_is_killed_is_listed_as_far_as_it_got(
    prime, before, cells, name, killed_at, state
):
    prime.cells("!chmod +x a.txt", *cells, "!chmod +x c.txt")
    after = contents(prime.project)
    editor, daemon = Editor(prime), prime.status()["daemon"]["pid"]
    editor.open(name)

    def crash(params, usual):
        answer = usual(params) if state == "undone" else {"applied": False}
        kill(daemon)
        return answer

    editor.once(killed_at, crash)
    with pytest.raises(LspError):
        review(prime, "undo")
    editor.close()
    states = [change["files"][0]["state"] for change in changes(prime)]
    assert states == ["pending", state, "undone"]
    assert contents(prime.project)["b.txt"] == (before if state == "undone" else after)["b.txt"]
    [told] = [e["text"] for e in prime.client.entries(prime.session) if "undid" in e["text"]]
    assert "c.txt" in told and (".txt, " in told) == (state == "undone")
    assert review(prime, "redo")["refused"] == []
    assert contents(prime.project) == after
    assert review(prime, "undo")["refused"] == []
    assert contents(prime.project) == before
