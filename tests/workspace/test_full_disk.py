"""A full disk loses no text, and no record of an edit that returned."""

import os
import signal

import pytest

from support.changes import Paused, contents, files, full_disk, lay_out, review
from support.editor import Editor
from support.lsp import LspError
from support.waiting import is_alive, wait_for


@pytest.fixture
def daemon(prime):
    lay_out(prime.project, {"a.txt": "1\n2\n3\n"})
    prime.client("prime.help")
    return prime.status()["daemon"]["pid"]


def is_stored(prime, data):
    return any(
        blob.read_bytes() == data for blob in (prime.home / "store").glob("*/??/" + "?" * 62)
    )


def records(prime):
    return "".join(file.read_text() for file in prime.home.glob(f"changes/{prime.session}.jsonl"))


def added(prime):
    return [line for hunk in files(prime)["a.txt"]["hunks"] for line in hunk["added"]]


def test_a_write_is_captured_and_reaches_the_store_once_there_is_room(prime, daemon):
    cell = Paused(prime, "", "!echo 4 >> a.txt")
    with full_disk([daemon]):
        assert cell.finish().endswith("[Files changed: a.txt]")
        assert added(prime) == ["4"]
    wait_for(lambda: is_stored(prime, b"1\n2\n3\n4\n"), "the version to be stored")
    prime.run("shutdown")
    review(prime, "undo")
    assert (prime.project / "a.txt").read_text() == "1\n2\n3\n"


def test_an_edit_that_is_not_on_record_raises_and_is_recorded_later(prime, daemon):
    Editor(prime).open("a.txt")
    lay_out(prime.project, {".gitignore": "a.txt\n"})  # so that no later look can find it
    gate = prime.project.parent / "second.gate"
    then = f"""
try: await edit('a.txt', '2', 'two')
except Exception as error: print(error, flush=True)
print('has ' + 'tried', flush=True)
while not os.path.exists({str(gate)!r}): time.sleep(0.01)"""
    cell = Paused(prime, "", then)
    with full_disk([daemon]):
        cell.let_go()
        wait_for(lambda: "has tried" in cell.output(), "the edit to end")
    assert "a.txt was changed, but" in cell.output()
    wait_for(lambda: "a.txt" in records(prime), "the record")
    os.kill(daemon, signal.SIGKILL)
    wait_for(lambda: not is_alive(daemon), "the daemon to end")
    gate.touch()
    cell.finish()
    assert added(prime) == ["two"]


def test_undo_needs_room_for_its_record_and_a_keep_waits_for_room(prime, daemon):
    prime.cells("!touch new")  # Removing it takes no room.
    with full_disk([daemon]):
        with pytest.raises(LspError, match="no room to record it"):
            review(prime, "undo")
        assert (prime.project / "new").exists()
        review(prime, "keep")
    wait_for(lambda: '"kept"' in records(prime), "the record")
    prime.run("shutdown")
    assert files(prime)["new"]["state"] == "kept"


def test_a_file_that_is_written_in_place_stays_whole(prime, daemon):
    os.link(prime.project / "a.txt", prime.project / "b.txt")
    before = contents(prime.project)
    cell = Paused(prime, "", "await edit('a.txt', '1', 'x' * 100)")
    with full_disk([daemon], room=10):
        assert "Cannot write" in cell.finish()
    assert contents(prime.project) == before


def test_unsaved_text_that_cannot_be_backed_up_is_left_alone(prime, daemon):
    buffer = Editor(prime).open("a.txt")
    buffer.type("mine\n", at=0)
    cell = Paused(prime, "", "!echo 4 >> a.txt")
    with full_disk([daemon]):
        output = cell.finish()
    assert "Files changed: a.txt" in output and "unsaved text" in output
    assert buffer.text == "mine\n1\n2\n3\n"
