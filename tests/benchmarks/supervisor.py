"""What the supervisor adds to a cell's programs.

Each program times itself, in a cell of `workspace` mode and in one of `full` mode, which has no
sandbox; each figure is from the best of five runs of both. A trapped call is an open for writing
of a file in the temporary directory, where nothing is saved. Made and removed are 5,000 files of
the workspace, all of which are saved. The searches read 20,000 files, and the import is of asyncio
in a new Python.
"""

import sys

from benchmarks.changes import fill
from benchmarks.figures import Figure, installation

CALLS = 10_000
WORK = {
    "write": f"for _ in range({CALLS}): os.close(os.open(temporary, os.O_WRONLY))",
    "read": f"for _ in range({CALLS}): os.close(os.open('d000/f0.py', os.O_RDONLY))",
    "connect": "for _ in range(1000): socket.create_connection(address).close(); server.accept()",
    "files": """for n in range(5000): open(f'made{n}', 'w').write('text')
for n in range(5000): os.remove(f'made{n}')""",
    "grep": "subprocess.run(['grep', '-r', 'absent', '.'])",
    "git grep": "subprocess.run(['git', 'grep', '--untracked', 'absent'])",
    "import": f"subprocess.run([{sys.executable!r}, '-c', 'import asyncio'])",
}
TIMED = """import os, socket, subprocess, tempfile, time
server = socket.create_server(('127.0.0.1', 0)); address = server.getsockname()
with tempfile.NamedTemporaryFile() as file:
    temporary, started = file.name, time.perf_counter()
    exec({!r})
    print(time.perf_counter() - started)"""


def measure(folder):
    with installation(folder) as prime:
        fill(prime, 20_000)
        inside, outside = ({}, {})
        for mode, times in (("workspace", inside), ("full", outside)):
            for name, work in WORK.items():
                outputs = prime.cells(*[TIMED.format(work)] * 5, permissions=mode)
                times[name] = min(float(output.split()[0]) for output in outputs)

    def added(name, count):
        return (inside[name] - outside[name]) / count * 1e6

    yield Figure("Added to a trapped call that saves nothing", added("write", CALLS), "µs", 100)
    yield Figure("Added to an open for reading", added("read", CALLS), "µs", 100)
    yield Figure("Added to a connection on loopback", added("connect", 1000), "µs")
    yield Figure("Added to a file that is made and removed", added("files", 5000), "µs")
    for name, label, target in (
        ("grep", "`grep -r`", 1.2),
        ("git grep", "`git grep`, whose reads are trapped", None),
        ("import", "Starting Python and importing asyncio", None),
    ):
        yield Figure(f"{label}, against outside", inside[name] / outside[name], "times", target)
