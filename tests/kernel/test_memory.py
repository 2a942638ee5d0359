"""The memory limit of an agent, and the unloading of idle kernels. Every limit here is small."""

import os
import sys

import psutil
import pytest

from support.cells import more, unload
from support.environments import make_venv
from support.model import cell
from support.waiting import wait_for

LIMIT = "passed their memory limit of 200 MB (`kernel.memory_max_mb`)"
HOG = "import time; held = [b'x' * 2**20 for _ in range(300)]; time.sleep(600)"
"""It stops by itself, so a limit that fails does no harm."""

FRUGAL = """
import mmap, os, signal
reserved = mmap.mmap(-1, 2**36, mmap.MAP_PRIVATE, prot=0)
with open('/tmp/prime-sparse-%d' % os.getpid(), 'wb+') as file:
    os.unlink(file.name)
    file.truncate(220 * 2**20)
    mapped = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
sum(mapped[::4096])
forks = []
for _ in range(3):
    forks.append(os.fork() or signal.pause())
"""


def test_what_eats_memory_is_killed_and_all_else_goes_on(warm):
    warm.configure(kernel={"memory_max_mb": 200})
    (warm.project / "hog.py").write_text(HOG)
    hog = f"{sys.executable} hog.py"
    warm.cells("import os; bystander = os.getpid()")
    other = warm.session
    *_, command, job, survived, kernel, after = warm.cells(
        "kept, shared = 7, b'x' * 100 * 2**20",
        "server = await jobs.start('sleep 600')",
        FRUGAL,
        f"!{hog}\nprint('went on')",
        f"job = await jobs.start('{hog}; sleep 600')\nawait job.wait()\nprint(await job.output())",
        "len(shared), [os.waitpid(pid, os.WNOHANG) for pid in forks]",
        HOG,
        "kept, [each.state for each in await jobs.list()]",
    )
    assert "[The program 'python" in command and LIMIT in command and "went on" not in command
    assert "The cell was stopped" in command and "restarted" not in command
    assert LIMIT in job and "The cell was stopped" not in job
    assert survived == str((100 * 2**20, [(0, 0)] * 3))
    assert "[The kernel was killed at" in kernel and LIMIT in kernel
    assert "The kernel restarted" in kernel and "shared (too large to save)" in kernel
    assert after == "(7, ['running', 'exited'])"
    notices = [entry["text"] for entry in warm.client.entries(warm.session, "notice")]
    assert sum(LIMIT in text for text in notices) == 3
    assert warm.cells("bystander == os.getpid()", session=other) == ["True"]


def test_the_limit_holds_on_a_projects_python_and_for_a_command_that_became_a_job(prime):
    make_venv(prime)
    (prime.project / "hog.py").write_text(HOG)
    prime.cells("kept = 'x' * 2**20")
    prime.configure(kernel={"memory_max_mb": 200})
    waits = "!until [ -e go ]; do sleep 0.05; done; python hog.py; sleep 600"
    _, job, _, kernel, after = more(
        prime,
        cell(waits, timeout=1),
        "[job] = await jobs.list()\n!touch go\nawait job.wait()\nprint(await job.output())",
        "exit()",
        HOG,
        "len(kept)",
    )
    assert LIMIT in job and "The cell was stopped" not in job
    assert "[The kernel was killed at" in kernel
    assert after == str(2**20)


def test_a_snapshot_that_is_over_a_lowered_limit_is_set_aside(warm):
    warm.cells("a, b = b'a' * 50 * 2**20, b'b' * 50 * 2**20")
    unload(warm)
    warm.configure(kernel={"memory_max_mb": 100})
    (notice,) = more(warm, "1 + 1")
    assert "takes too much time or memory" in notice and notice.endswith("2")
    aside = warm.home / "session-data" / warm.session / "kernel" / "unreadable.pieces"
    assert list(aside.iterdir())


def start_children(prime, *cells):
    """One after the other. Each kernel's pid."""
    prime.model.respond("Noted.")
    for number, code in enumerate(cells):
        replies = cell(f"import os\n{code}\nos.getpid()"), lambda request: request.last
        prime.model.script(*replies, when=f"[child {number}]")
    (pids,) = prime.cells(
        f"children = []\nfor n in range({len(cells)}):\n"
        "    children.append(await rlm(f'[child {n}]'))\n"
        "    print(await children[-1].result())"
    )
    return list(map(int, pids.split()))


def test_a_containers_limit_counts_and_so_does_what_others_use_of_it(prime, tmp_path):
    (group := tmp_path / "cgroup").mkdir()
    (group / "memory.max").write_text(f"{300 * 2**20}\n")
    (group / "memory.stat").write_text(f"anon 1\ninactive_file {200 * 2**20}\nactive_file 0\n")
    (group / "memory.current").write_text(f"{290 * 2**20}\n")
    mounting = f'mount --bind {group} /sys/fs/cgroup && exec setpriv --ambient-caps -all "$@"'
    inside = ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount"]
    prime.wrap(*inside, "sh", "-c", mounting, "sh")
    (idle,) = start_children(prime, "pass")
    assert "their memory limit of 225 MB" in more(prime, HOG)[0]
    assert psutil.pid_exists(idle)

    (group / "next").write_text(f"{450 * 2**20}\n")
    os.replace(group / "next", group / "memory.current")
    wait_for(lambda: not psutil.pid_exists(idle), "the idle kernel to be unloaded")
    small, large = more(prime, "1 + 1", HOG.replace("300", "120"))
    assert small == "2"
    assert "it kept growing when the machine had only 50 MB of memory left" in large


@pytest.mark.quick
def test_past_the_number_of_kernels_those_that_would_lose_nothing_are_unloaded(warm):
    warm.configure(subagents={"max_kernels": 1})
    *busy, idle, _ = start_children(
        warm,
        "numbers = (n for n in range(3))",
        "import asyncio; asyncio.create_task(asyncio.sleep(600))",
        "import threading; threading.Thread(target=threading.Event().wait).start()",
        "os.system('sleep 600 &')",
        "import numpy; data = numpy.ones(2); masked = numpy.ma.masked_array(data)",
        "rows = [1, 2]\nwith open(os.devnull) as closed: pass",
        "pass",
    )
    wait_for(lambda: not psutil.pid_exists(idle), "the idle kernel to be unloaded")
    assert all(map(psutil.pid_exists, busy))
    child = warm.client("prime.agents", parentId=warm.session)["agents"][5]["sessionId"]
    warm.model.script(cell("rows"), "Done.", when="[child 5]")
    warm.client.ask("Again.", child)
    told = warm.client.entries(child, "toolResult")[-1]["text"]
    assert "Restored: os, rows." in told and "unloaded while it was idle" in told
    assert told.endswith("[1, 2]")
