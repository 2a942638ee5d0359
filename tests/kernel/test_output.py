"""Output is streamed, and bounded in the request, in memory and on disk."""

import json
import re
from pathlib import Path

import psutil
import pytest

from support.cells import begin, last_result
from support.model import cell
from support.waiting import wait_for


def stored(text):
    return Path(re.search(r"(/\S+\.txt) \.\.\.\]", text)[1])


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def worker_of(prime, session):
    return next(w["pid"] for w in prime.status()["workers"] if w["sessionId"] == session)


@pytest.mark.quick
def test_a_subprocess_is_heard_while_it_runs(warm):
    session = begin(warm, "ready()\n!echo $((1000 + 234)); until [ -e go ]; do sleep 0.02; done")
    warm.client.event(lambda event: "1234\\n" in json.dumps(event))
    warm.model.script("Done.")
    (warm.project / "go").touch()
    warm.client.wait(session)
    assert last_result(warm, session)["text"].startswith("1234")


@pytest.mark.quick
def test_long_output_gives_head_tail_and_the_path_of_the_whole(warm):
    whole = "".join(f"é{n}\n" for n in range(50_000))
    (shown,) = warm.cells("for n in range(50_000): print(f'é{n}')")
    assert shown.startswith("é0\né1\n")
    assert shown.endswith("é49999")
    assert f"of {len(whole):,} characters)" in shown
    assert len(shown) < 16_500
    assert stored(shown).read_text() == whole
    reread = warm.cells(f"len(open({str(stored(shown))!r}).read())", session=warm.session)
    assert reread == [str(len(whole))]


def test_output_at_the_limit_is_whole_and_one_more_is_cut(warm):
    warm.configure(kernel={"max_output_chars": 100})
    fits, cut = warm.cells("print('x' * 100, end='')", "print('x' * 101, end='')")
    assert fits == "x" * 100
    assert stored(cut).read_text() == "x" * 101


def test_a_hundred_megabytes_of_output_do_not_grow_the_worker(warm):
    warm.cells("1")
    worker = worker_of(warm, warm.session)
    before = peak_megabytes(worker)
    (shown,) = warm.cells("print('x' * 10**8)", session=warm.session)
    assert "of 100,000,001 characters). Only the first 32 MB are stored" in shown
    assert stored(shown).stat().st_size == 32 * 2**20
    assert peak_megabytes(worker) - before < 30


def test_an_endless_print_loop_is_stopped_and_counted(warm):
    session = begin(warm, "ready()\nwhile True: print('y' * 1000)")
    worker = psutil.Process(worker_of(warm, session))
    before = peak_megabytes(worker.pid)
    wait_for(lambda: worker.io_counters().read_chars > 100 * 2**20)
    warm.client("prime.abort", sessionId=session)
    shown = last_result(warm, session)["text"]
    assert re.search(r"of [\d,]{10,} characters\)", shown)
    assert len(shown) < 17_000
    assert peak_megabytes(worker.pid) - before < 30
    assert warm.cells(cell("1 + 1"), session=session) == ["2"]


def test_stored_output_of_one_session_is_pruned(warm):
    shown = warm.cells(*["print('x' * 2**25)"] * 5)
    assert [stored(text).exists() for text in shown] == [False, True, True, True, True]
