"""What capture costs.

Each workspace is a git repository of small, distinct files, a hundred to a folder. A round is a
reply of the scripted model and its cell, timed between the model's requests. `plan` mode captures
nothing, so what capture adds is the median round of `pass` in a mode less that in `plan` mode, over
300 rounds of each in alternating turns. Rewriting is the round of a cell that appends to 1,000
files, less the time that the same loop takes outside. The first cell is timed from the prompt, with
the daemon up and an empty store. `workspace` mode has a supervisor, and `full` mode a watcher.
"""

from contextlib import chdir
from itertools import pairwise
from statistics import median

from benchmarks.figures import Figure, installation, seconds
from support.changes import changes, files, review
from support.model import cell

REWRITE = """
import glob
for name in sorted(glob.glob('d00?/*')):
    with open(name, 'a') as file:
        file.write('more\\n')
"""


def measure(folder):
    with installation(folder) as prime:
        fill(prime, 50_000)
        (elsewhere := folder / "elsewhere").mkdir()
        prime.cells("pass", cwd=str(elsewhere))
        for mode, way in (("workspace", "Supervisor"), ("full", "Watcher")):
            prime.configure(permissions=mode)
            is_supervised = mode == "workspace"
            first = seconds(lambda: prime.cells("pass"))
            yield Figure(
                f"{way}: first cell in 50,000 files", first, "s", 0.5 if is_supervised else None
            )
            _await_baseline(prime)
            added, most = _added(prime, mode), 1 if is_supervised else 10
            yield Figure(f"{way}: added to a cell that changes nothing", added, "ms", most)
            yield from _rewriting(prime, way)


def fill(prime, count):
    for number in range(count):
        path = prime.project / f"d{number // 100:03}" / f"f{number}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"value_{number}_{row} = {row}\n" for row in range(40)))
    prime.git("init", "-q")


def _await_baseline(prime):
    while "still being read" in prime.cells("import time; time.sleep(0.5)")[0]:
        pass


def _rounds(prime, codes, session=None, **options):
    """The seconds that each took."""
    start = len(prime.model.requests)
    prime.model.script(*map(cell, codes), "Done.")
    prime.session = prime.client.ask("Run.", session, **options)["sessionId"]
    return [b.time - a.time for a, b in pairwise(prime.model.requests[start:])]


def _added(prime, measured):
    rounds = {"plan": [], measured: []}
    for _ in range(6):
        for mode, times in rounds.items():
            times += _rounds(prime, ["pass"] * 55, permissions=mode)[5:]
    return (median(rounds[measured]) - median(rounds["plan"])) * 1000


def _rewriting(prime, way):
    with chdir(prime.project):
        own = seconds(lambda: exec(REWRITE))
    took = _rounds(prime, ["pass", REWRITE])[1]
    assert len(files(prime)) == 1000
    yield Figure(f"{way}: capturing 1,000 rewritten files", took - own, "s", 2)
    yield Figure(f"{way}: listing that change", seconds(lambda: changes(prime)), "s")
    yield Figure(f"{way}: undoing it", seconds(lambda: review(prime, "undo")), "s")
