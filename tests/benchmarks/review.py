"""What listing pending work costs.

The agent makes 2,000 edits, one in each cell, at random lines of 20 files of 500 lines. A listing
is `prime.changes.pending` from an editor, through the language server, and a figure is the median
of 15. The first listing after a restart adds up all the records again. For the large change, one
cell appends to 50,000 files, a hundred to a folder.
"""

import random
from statistics import median

from benchmarks.changes import fill
from benchmarks.figures import Figure, installation, seconds
from support.changes import lay_out, pending, review
from support.editor import Editor
from support.model import cell

APPEND = "import glob\nfor name in glob.glob('d*/*'):\n    with open(name, 'a') as f: f.write('x')"


def measure(folder):
    with installation(folder) as prime:
        text = "".join(f"value_{row} = 0\n" for row in range(500))
        lay_out(prime.project, {f"f{number}.py": text for number in range(20)})
        rng = random.Random(0)
        prime.cells("pass")
        for _ in range(20):
            _run(prime, [_edit(rng) for _ in range(100)])
        prime.run("shutdown")
        prime.client("prime.help")
        yield Figure("First listing of 2,000 edits after a restart", _listing(prime), "ms")
        hunks = sum(len(file["hunks"]) for file in pending(prime).values())
        again = _median(prime, lambda: _run(prime, [_edit(rng)]))
        yield Figure(f"Listing them, {hunks:,} hunks, after one more edit", again, "ms", 20)
        buffer = Editor(prime).open("f0.py")
        typed = _median(prime, lambda: buffer.type("x", at=0), uri=buffer.uri)
        yield Figure("Listing one file after a keystroke in it", typed, "ms", 20)
        review(prime, "keep")
        yield Figure("Listing once all are kept", _median(prime, lambda: None), "ms", 5)

        fill(prime, 50_000)
        _run(prime, [APPEND])
        yield Figure("First listing of 50,000 changed files", _listing(prime), "ms")
        yield Figure("Listing them again", _median(prime, lambda: None), "ms")


def _edit(rng):
    name = f"value_{rng.randrange(20) * 25} ="
    return f"await edit('f{rng.randrange(20)}.py', {name!r}, {name + ' 1 +'!r})"


def _run(prime, codes):
    prime.model.script(*map(cell, codes), "Done.")
    prime.client.ask("Run.", prime.session)


def _listing(prime, **argument):
    return seconds(lambda: pending(prime, **argument)) * 1000


def _median(prime, before, **argument):
    return median((before(), _listing(prime, **argument))[1] for _ in range(15))
