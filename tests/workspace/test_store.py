import os
import time

import pytest

from support.changes import changes, files, lay_out, review
from support.lsp import LspError
from support.waiting import wait_for


def blobs(prime):
    return list((prime.home / "store").glob("*/??/" + "?" * 62))


def test_the_store_is_pruned_to_its_cap_but_not_of_pending_work(prime):
    prime.configure(changes={"max_store_mb": 1})
    lay_out(prime.project, {"pending.bin": (data := os.urandom(200_000))})
    prime.cells("!rm pending.bin")
    first = prime.session
    for _ in range(10):
        prime.cells("import os; open('a.bin', 'wb').write(os.urandom(200_000))")
        review(prime, "keep")
    wait_for(lambda: len(blobs(prime)) <= 5, "the store to be pruned")
    [last] = changes(prime)
    assert review(prime, "undo", changeId=last["id"])["refused"] == []
    review(prime, "undo", sessionId=first)
    assert (prime.project / "pending.bin").read_bytes() == data


def test_old_versions_are_pruned_but_not_those_of_the_present_files(prime):
    lay_out(prime.project, {"a.txt": "old\n", "b.txt": "b\n"})
    prime.cells("!echo new > a.txt")
    old = prime.session
    prime.run("shutdown")
    long_ago = time.time() - 31 * 86_400
    for blob in blobs(prime):
        os.utime(blob, (long_ago, long_ago))
    prime.cells("!rm b.txt")
    wait_for(lambda: not files(prime, old)["a.txt"]["undoable"], "the store to be pruned")
    review(prime, "undo")
    assert (prime.project / "b.txt").read_text() == "b\n"


def test_a_damaged_version_is_never_written_back(warm):
    lay_out(warm.project, {"a.bin": b"\0to be damaged"})
    warm.cells("!rm a.bin")
    [blob] = [blob for blob in blobs(warm) if blob.read_bytes() == b"\0to be damaged"]
    blob.write_bytes(b"")
    with pytest.raises(LspError, match="no longer in the store"):
        review(warm, "undo")
    assert not (warm.project / "a.bin").exists()
    lay_out(warm.project, {"b.bin": b"\0to be damaged"})
    warm.cells("!rm b.bin")
    review(warm, "undo")
    assert (warm.project / "b.bin").read_bytes() == b"\0to be damaged"
