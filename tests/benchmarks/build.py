"""The daemon beside a large build.

One cell runs a program that writes 50,000 small files, a hundred to a folder, into a folder that
git tracks or ignores. `workspace` mode has a supervisor, and `full` mode a watcher. Until the turn
ends, an editor asks for the pending changes of a session in another project every 20 ms. In one
case it also lists the build's own, half a second after each answer. Memory is
the daemon's resident size two seconds after the turn. In the first case the files are then listed,
listed after a restart, undone, redone and kept. `holds.py` measures the loop throughout.

`BUILD_FILES` sets another number of files.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.figures import Figure, installation, seconds
from benchmarks.holds import holds
from support.changes import commit, pending, review
from support.model import cell

FILES = int(os.environ.get("BUILD_FILES", "50000"))
BUILD = f"""
import os
for number in range({FILES}):
    folder = f"out/d{{number // 100:03}}"
    if number % 100 == 0:
        os.makedirs(folder)
    with open(f"{{folder}}/f{{number}}.js", "w") as file:
        file.write(f"export const value = {{number}};\\n" * 10)
"""
CASES = {
    "Supervisor": ("workspace", ""),
    "Supervisor, ignored": ("workspace", "out/\n"),
    "Supervisor, listed meanwhile": ("workspace", ""),
    "Watcher": ("full", ""),
    "Watcher, ignored": ("full", "out/\n"),
}


def measure(folder):
    for number, (name, (mode, ignored)) in enumerate(CASES.items()):
        with installation(folder / str(number)) as prime:
            yield from _building(prime, name, mode, ignored)
            if number == 0:
                yield from _reviewing(prime)


def _building(prime, name, mode, ignored):
    prime.configure(kernel={"timeout_seconds": 3600})
    commit(prime, {"build.py": BUILD, ".gitignore": ignored})
    (elsewhere := prime.project.with_name("elsewhere")).mkdir()
    prime.cells("await write('a.txt', 'one')", cwd=str(elsewhere))
    other, client = prime.session, prime.client
    prime.cells("pass", permissions=mode)
    prime.model.script(cell("!python3 build.py"), "Done.")
    waits = []
    with holds(prime) as held, ThreadPoolExecutor() as pool:
        client.chat("Build.", prime.session)
        turn = pool.submit(client.begin("prime.wait", sessionId=prime.session).result)
        listing = pool.submit(_keep_listing, prime, turn) if "listed" in name else turn
        while not turn.done():
            waits.append(seconds(lambda: pending(prime, sessionId=other)))
            time.sleep(0.02)
    listing.result()
    assert turn.result()["outcome"] == "done" and _built(prime) == FILES
    yield Figure(f"{name}: another project's slowest command", max(waits) * 1000, "ms", 100)
    yield from held.figures(name)
    time.sleep(2)
    yield Figure(f"{name}: the daemon's memory", _daemon(prime).memory_info().rss / 1e6, "MB", 100)
    yield Figure(f"{name}: the daemon's CPU", sum(_daemon(prime).cpu_times()[:2]), "s")


def _keep_listing(prime, turn):
    while not turn.done():
        pending(prime)
        time.sleep(0.5)


def _reviewing(prime):
    yield from _timed(prime, "Listing them", "pending")
    prime.run("shutdown")
    prime.client("prime.help")
    yield from _timed(prime, "Listing them after a restart", "pending")
    yield Figure("The daemon's memory then", _daemon(prime).memory_info().rss / 1e6, "MB")
    yield from _timed(prime, "Listing every hunk, with no pages", "")
    yield from _timed(prime, "Undoing them", "undo")
    assert _built(prime) == 0
    yield from _timed(prime, "Redoing them", "redo")
    assert _built(prime) == FILES
    yield from _timed(prime, "Keeping them", "keep")
    assert review(prime, "pending")["count"] == 0


def _timed(prime, name, action):
    command = f"prime.changes.{action}".rstrip(".")
    with holds(prime) as held:
        took = seconds(lambda: prime.client.begin(command, sessionId=prime.session).result())
    yield Figure(name, took, "s")
    yield from held.figures(name)


def _built(prime):
    return sum(len(names) for _, _, names in os.walk(prime.project / "out"))


def _daemon(prime):
    return psutil.Process(prime.status()["daemon"]["pid"])
