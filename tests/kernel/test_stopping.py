"""Time limits, aborts, deaths, and that no process is left behind. Both provisioners."""

import os
import signal

import psutil
import pytest

from support.cells import begin, last_result, more, unload
from support.model import cell
from support.waiting import is_alive, wait_for

both_provisioners = pytest.mark.parametrize("launched", ["forked", "stock"], indirect=True)

SPAWN = """
import os, subprocess
detached = subprocess.check_output('setsid sleep 600 >/dev/null 2>&1 & echo $!', shell=True)
pids = [os.getpid(), os.getppid(), subprocess.Popen(['sleep', '600']).pid, int(detached)]
with open('pids', 'w') as file: print(*pids, file=file)
"""


@pytest.fixture
def launched(request, warm):
    if request.param == "stock":
        warm.env["PRIME_LSP_NO_FORK"] = "1"
        warm.client = warm.lsp()
    yield warm
    vars(warm).pop("client", None)


def pids(prime):
    return [int(pid) for pid in (prime.project / "pids").read_text().split()]


def all_end(processes):
    wait_for(lambda: not any(map(is_alive, processes)), "the processes to end")


@pytest.mark.quick
@pytest.mark.parametrize(
    "stuck",
    [
        "while True: pass",
        "await asyncio.Future()",
        "time.sleep(600)",
        "await asyncio.to_thread(time.sleep, 600)",
        "await asyncio.create_task(spin())",
        "re.match('(a*)*b', 'a' * 60)",
    ],
)
def test_abort_stops_the_cell_and_keeps_the_kernel(warm, stuck):
    (pid,) = warm.cells(
        "import asyncio, os, re, time\nasync def spin():\n    while True: pass\nos.getpid()"
    )
    session = begin(warm, f"ready()\n{stuck}\nprint('went' + ' on')", warm.session)
    warm.client("prime.abort", sessionId=session)
    result = last_result(warm, session)
    assert result["status"] == "interrupted"
    assert "went on" not in result["text"]
    assert more(warm, "os.getpid()") == [pid]


@pytest.mark.parametrize(
    "template", ["os.system({!r})", "!{}", "subprocess.run({!r}, shell=True)", "await shell({!r})"]
)
def test_abort_ends_the_cells_children_and_spares_an_earlier_server(warm, template):
    (server,) = warm.cells(
        "import asyncio, os, subprocess, time\n"
        "async def shell(c): await (await asyncio.create_subprocess_shell(c)).wait()\n"
        "print(subprocess.Popen(['sleep', '600']).pid); time.sleep(0.05)"
    )
    command = "trap '' INT; sleep 600 & echo $! > pids; touch ready; wait"
    session = begin(warm, f"{template.format(command)}\nprint('went' + ' on')", warm.session)
    warm.client("prime.abort", sessionId=session)
    all_end(pids(warm))
    assert "went on" not in last_result(warm, session)["text"]
    assert is_alive(int(server))
    assert more(warm, "1 + 1") == ["2"]


def test_a_cell_that_will_not_stop_is_killed_and_the_variables_come_back(warm):
    warm.cells("x = 41", "exit()")
    stubborn = (
        "import time\nwhile True:\n  try: ready(); time.sleep(9)\n  except BaseException: pass"
    )
    session = begin(warm, stubborn, warm.session)
    warm.client("prime.abort", sessionId=session)
    assert "would not stop" in last_result(warm, session)["text"]
    (after,) = more(warm, "x + 1")
    assert after.startswith("[The kernel restarted. Restored: x")
    assert after.endswith("42")


@pytest.mark.quick
def test_a_cell_has_a_time_limit_that_the_model_can_raise(warm):
    warm.configure(kernel={"timeout_seconds": 0.5})
    _, late, raised = warm.cells(
        cell("import time", 60), "time.sleep(600)", cell("time.sleep(0.7); 'finished'", 60)
    )
    assert "time limit of 0.5 s. Pass a larger `timeout`" in late
    assert raised == "'finished'"


@both_provisioners
def test_after_os_exit_the_model_is_told_what_was_restored_and_lost(launched):
    launched.cells(f"{SPAWN}\nx = 41\ndel file, detached, pids\nlines = (n for n in 'ab')")
    snapshot = launched.home / "session-data" / launched.session / "kernel" / "snapshot.zip"
    wait_for(snapshot.exists)
    died, after = more(launched, "print('last words'); os._exit(1)", "x + 1")
    assert died == (
        "last words\n[The kernel died during this cell (exit status 1).]\n"
        "[The kernel restarted. Restored: os, subprocess, x. "
        "Lost: lines (cannot pickle 'generator' object). "
        "Modules and the objects imported from them start anew, without the seeds, options and "
        "other changes that cells made; a variable that held such an object has a copy. "
        "Background tasks and processes have ended, except jobs.]"
    )
    assert after == "42"
    all_end(pids(launched))


def test_a_kernel_killed_between_cells_is_replaced_before_the_next(warm):
    (pid,) = warm.cells("import os\nos.getpid()")
    keeper = psutil.Process(int(pid)).ppid()
    os.kill(int(pid), signal.SIGKILL)
    all_end([keeper])
    (after,) = more(warm, "1 + 1")
    assert after.startswith("[The kernel restarted.")
    assert after.endswith("2")


@both_provisioners
def test_unloading_ends_all_that_the_kernel_started(launched):
    launched.cells(SPAWN)
    assert all(map(is_alive, pids(launched)))
    unload(launched)
    all_end(pids(launched))


@both_provisioners
def test_a_killed_worker_takes_its_kernel_and_the_kernels_children_with_it(launched):
    launched.expect_in_log("died")
    session = begin(launched, f"{SPAWN}\nready()\n!sleep 600")
    launched.model.script("Done.")
    (worker,) = (w["pid"] for w in launched.status()["workers"] if w["sessionId"] == session)
    os.kill(worker, signal.SIGKILL)
    all_end(pids(launched))
    assert launched.client.wait(session)["outcome"] == "done"


def test_a_killed_keeper_takes_the_kernels_group_with_it(warm):
    warm.cells(SPAWN)
    kernel, keeper, child, detached = pids(warm)
    os.kill(keeper, signal.SIGKILL)
    all_end([kernel, child])
    os.kill(detached, signal.SIGKILL)
    assert more(warm, "1 + 1")[0].endswith("2")


def test_a_killed_fork_server_costs_no_kernel_and_is_replaced(prime):
    (pid,) = prime.cells("import os\nos.getpid()")
    server = psutil.Process(int(pid)).parent().parent()
    assert "prime_lsp.runtime.process.fork_server" in server.cmdline()
    server.kill()
    all_end([server.pid])
    assert more(prime, "os.getpid()") == [pid]
    (other,) = prime.cells("import os\nos.getpid()")
    replacement = psutil.Process(int(other)).parent().parent().pid
    prime.run("shutdown")
    all_end([int(pid), int(other), replacement])


@both_provisioners
def test_the_provisioners_give_the_same_confined_kernel(launched):
    (launched.project / "a.txt").write_text("text")
    outside = launched.project.parent / "outside"
    group, called, refused, parent = launched.cells(
        "import os\nos.getpgid(0) == os.getpid()",
        "await read('a.txt')",
        f"open({str(outside)!r}, 'w')",
        "os.getppid()",
        interactive=False,
    )
    assert (group, called) == ("True", "'text'")
    assert "PermissionError" in refused
    program = "standalone" if "PRIME_LSP_NO_FORK" in launched.env else "fork_server"
    assert f"prime_lsp.runtime.process.{program}" in psutil.Process(int(parent)).cmdline()
