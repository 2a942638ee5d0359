"""What survives a kernel's restart, and what the model is told about the rest."""

import json
import os
import signal
import zipfile

import psutil
import pytest

from support.cells import begin, more, unload
from support.environments import make_venv
from support.waiting import wait_for

DEFINITIONS = """
import dataclasses, enum, functools, os, sys, xml.dom.minidom
import json as j
from pathlib import Path
rate = 2
def scaled(n): return n * rate
def bump():
    global rate
    rate += 1
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
class Color(enum.Enum): RED = 1
@dataclasses.dataclass
class Point:
    x: int
    def far(self): return self.x * rate
point, color, double = Point(3), Color.RED, lambda n: 2 * n
rows = alias = [1]
os.mkdir('sub'); os.chdir('sub')
os.environ['ADDED'] = 'yes'; del os.environ['NO_PROXY']
sys.path.append('/added')
"""


def snapshot_of(prime):
    return prime.home / "session-data" / prime.session / "kernel" / "snapshot.zip"


def saved_names(prime):
    if not snapshot_of(prime).exists():
        return {}
    with zipfile.ZipFile(snapshot_of(prime)) as archive:
        return json.loads(archive.read("index.json"))["variables"]


@pytest.mark.quick
def test_variables_functions_classes_imports_directory_and_environment_come_back(warm):
    warm.cells(DEFINITIONS)
    unload(warm)
    checks = {
        "bump(); rate, scaled(10), point.far()": "(3, 30, 9)",
        "rate = 5\nscaled(10), double(4), fib(60)": "(50, 8, 1548008755920)",
        "isinstance(point, Point), color is Color.RED, rows is alias": "(True, True, True)",
        "dataclasses.asdict(point)": "{'x': 3}",
        "j.dumps(1), xml.dom.minidom.Node.TEXT_NODE, Path.cwd().name": "('1', 3, 'sub')",
        "!echo $ADDED [$NO_PROXY]": "yes []",
        "'/added' in sys.path": "True",
    }
    notice, *outputs, failure = more(warm, "pass", *checks, "scaled(None)")
    assert "Lost: nothing." in notice
    assert dict(zip(checks, outputs, strict=True)) == checks
    assert "def scaled(n): return n * rate" in failure
    unload(warm)
    assert more(warm, "pass", "scaled(1), Path.cwd().name, os.getenv('ADDED')")[1] == (
        "(5, 'sub', 'yes')"
    )


@pytest.mark.quick
def test_a_file_object_at_any_depth_is_refused_and_the_file_stays_intact(warm):
    warm.cells("""
with open('p', 'w') as fh: fh.write('precious')
live = open('q', 'w'); live.write('dear'); live.flush()
nested = {'a': [live]}
class Holder: pass
holder = Holder(); holder.file = fh
def closing(file): return lambda: file
closure = closing(fh)
def uses_global(): return fh
""")
    unload(warm)
    (notice,) = more(warm, "pass")
    assert (warm.project / "p").read_text() == "precious"
    assert (warm.project / "q").read_text() == "dear"
    assert "Restored: Holder, closing, uses_global." in notice
    for name in ("fh", "live", "nested", "holder", "closure"):
        assert f"{name} (a file object cannot be saved)" in notice


def test_a_variable_that_cannot_be_saved_or_loaded_costs_no_other(warm):
    warm.configure(kernel={"snapshot_max_mb": 1})
    (warm.project / "gone.py").write_text("class Thing: pass")
    warm.cells("""
import gone
class Leaves:
    def __reduce__(self): raise SystemExit('no')
thing, leaves, big, kept = gone.Thing(), Leaves(), 'x' * 17 * 2**20, 'x' * 15 * 2**20
""")
    unload(warm)
    (warm.project / "gone.py").unlink()
    notice, length = more(warm, "pass", "len(kept)")
    assert "big (too large to save)" in notice
    assert "thing (No module named 'gone')" in notice
    assert "leaves (no)" in notice
    assert length == str(15 * 2**20)


def test_a_snapshot_is_taken_in_the_background_even_while_the_next_cell_runs(warm):
    *_, pid = warm.cells("import os", "big = list(range(10**6))", "last = 7\nos.getpid()")
    session = begin(warm, "ready()\nwhile True: pass", warm.session)
    wait_for(lambda: "last" in saved_names(warm))
    warm.model.script("Done.")
    os.kill(int(pid), signal.SIGKILL)
    warm.client.wait(session)
    assert more(warm, "last, len(big)") == ["(7, 1000000)"]


def test_a_snapshot_that_kills_its_kernel_is_set_aside(warm):
    warm.cells(
        "import os\nclass Bomb:\n    def __reduce__(self): return os._exit, (9,)\nb = Bomb()"
    )
    unload(warm)
    (after,) = more(warm, "1 + 1")
    assert "The saved state was not used: loading it ends the kernel" in after
    assert after.endswith("2")
    assert snapshot_of(warm).with_name("unreadable.zip").exists()


@pytest.mark.parametrize("damage", [b"", b"PK\x03\x04 torn"])
def test_a_damaged_snapshot_is_kept_and_what_it_held_is_named(warm, damage):
    warm.cells("x = 1")
    unload(warm)
    snapshot_of(warm).write_bytes(damage)
    (notice,) = more(warm, "pass")
    assert "it is damaged" in notice
    assert "Lost: x" in notice
    assert snapshot_of(warm).with_name("unreadable.zip").read_bytes() == damage


def test_a_snapshot_that_cannot_be_written_is_reported_and_the_last_one_stays(warm):
    warm.cells("x = 1", "exit()")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, -1))"
    more(warm, f"{limit}\nbig = 'x' * 10**5")
    wait_for(lambda: "Variables are not being saved" in more(warm, "pass")[0])
    unload(warm)
    (after,) = more(warm, "x")
    assert "big (not saved in time)" in after
    assert after.endswith("1")


def stored(prime):
    """The size of each file of the snapshot, by what tells it from one that was written again."""
    files = [snapshot_of(prime), *snapshot_of(prime).with_suffix(".pieces").iterdir()]
    return {(f.name, s.st_ino, s.st_mtime_ns): s.st_size for f in files if (s := f.stat())}


def test_only_what_has_changed_is_written_however_it_was_changed(warm):
    def written_by(code):
        before = stored(warm)
        more(warm, code, "exit()")
        return sum(size for file, size in stored(warm).items() if file not in before)

    warm.cells(
        "import os\nblob, rows = bytearray(os.urandom(8 * 2**20)), list(range(10**6))\n"
        "alias, nested = rows, {'deep': [bytearray(os.urandom(2**20))]}\n"
        "globals().update({f'small{n}': os.urandom(10_000) for n in range(200)})\n"
        "def mark(): nested['deep'][0][:4] = b'mark'",
        "exit()",
    )
    assert written_by("print(1)") < 400_000
    assert written_by("blob[5_000_000:5_000_004] = b'here'; alias.append(-1); mark()") < 4 * 2**20
    assert more(
        warm, "blob[5_000_000:5_000_004], rows[-1], rows is alias, nested['deep'][0][:4]"
    ) == ["(bytearray(b'here'), -1, True, bytearray(b'mark'))"]
    written_by("del blob, rows, alias")
    assert sum(stored(warm).values()) < 4 * 2**20


def test_a_crash_in_mid_write_leaves_the_last_snapshot_and_damage_costs_one_variable(warm):
    pieces = lambda: set(snapshot_of(warm).with_suffix(".pieces").iterdir())  # noqa: E731
    warm.cells("import os\nfirst, second = b'1' * 10**5, b'2' * 10**5", "exit()")
    whole = pieces()
    crash = "class Crash:\n    def __reduce__(self): os._exit(9)\n"
    _, pid = more(warm, "pass", f"{crash}first, crash = b'3' * 10**5, Crash()\nos.getpid()")
    wait_for(lambda: not psutil.pid_exists(int(pid)))
    assert pieces() > whole
    assert more(warm, "first[:1], second[:1]")[0].endswith("(b'1', b'2')")
    unload(warm)
    assert pieces() == whole

    next(piece for piece in whole if b"111" in piece.read_bytes()).write_bytes(b"")
    (notice,) = more(warm, "first = b'1' * 10**5")
    assert "Restored: os, second. Lost: first (its saved data is damaged)." in notice
    assert "Lost: nothing" in more(warm, "exit()")[0]


def test_variables_keep_what_they_share_and_the_model_is_told_when_they_cannot(warm):
    for name in ("gone.py", "other.py"):
        (warm.project / name).write_text("class Thing: pass")
    warm.cells(
        "import os\nweights = bytearray(os.urandom(4 * 2**20)); rates = []\n"
        "model, optimizer = {'weights': weights}, [weights, rates]; options = {'rates': rates}"
    )
    shared = (
        "model['weights'] is optimizer[0] is weights, optimizer[1] is options['rates'] is rates"
    )
    notice, kept = more(warm, "exit()", shared)
    assert "apart" not in notice and kept.endswith("(True, True)")
    assert sum(stored(warm).values()) < 5 * 2**20

    more(warm, "from gone import Thing; import other")
    unload(warm)
    (warm.project / "other.py").unlink()
    (after,) = more(warm, f"thing = Thing()\n{shared}")
    assert "apart" not in after and after.endswith("(True, True)")
    unload(warm)
    (warm.project / "gone.py").unlink()
    (after,) = more(warm, shared)
    assert "that other variables held too: rates, options." in after
    assert after.endswith("(True, False)")


def test_views_and_closures_stay_joined_and_what_is_shared_takes_room_once(warm):
    warm.configure(kernel={"snapshot_max_mb": 0.2})
    warm.cells("""
import numpy as np
def counter():
    n = 0
    def count():
        nonlocal n
        n += 1
    return count, lambda: n
count, counted = counter()
back = (flat := np.arange(6.0))[::-2]
grid, wide = flat.reshape(2, 3), np.asfortranarray(np.random.rand(600, 600))
column, other = wide[:, 1], np.ones(6)
globals().update({f'holder{n}': [wide, n] for n in range(12)})
""")
    change = "count(); flat[5] += 1; wide[2, 1] = flat[5]"
    look = "counted(), *map(int, (grid[1, 2], *back, column[2], holder11[0][2, 1], other.sum()))"
    for times in (1, 2):
        notice, seen = more(warm, "exit()", f"{change}\n{look}")
        assert "Lost: nothing" in notice + seen
        assert seen.endswith(str((times, *[5 + times] * 2, 3, 1, *[5 + times] * 2, 6)))


def test_views_stay_joined_inside_other_values_and_read_only_ones_stay_so(warm):
    warm.cells("""
import numpy as np, types
model = types.SimpleNamespace(flat=np.zeros(5000))
layers = {'w': [model.flat[:4].reshape(2, 2)], 'b': model.flat[4:]}
windows = np.lib.stride_tricks.sliding_window_view(model.flat[:6], 2)
""")
    change = "model.flat += 1; layers['b'][0] += 10"
    look = "*map(int, (layers['w'][0].sum(), *windows[3])), windows.flags.writeable"
    for times in (1, 2):
        notice, seen = more(warm, "exit()", f"{change}\n{look}")
        assert "Lost: nothing" in notice + seen and "copies" not in notice + seen
        assert seen.endswith(str((4 * times, times, 11 * times, False)))


def test_arrays_that_stop_sharing_memory_are_named_and_no_others(warm):
    warm.cells("""
import numpy as np
words, data, raw = np.array(['a', 1, None]), np.zeros(4), bytearray(8)
rest, masked, over = {'words': words[1:]}, np.ma.masked_array(data), np.frombuffer(raw)
left, right = (lambda all: (all[:6], all[4:]))(np.ones(10))
train, test = np.split(np.ones(10), 2)
alone, fixed = np.ma.masked_equal([1, 2], 2), np.frombuffer(text := b'12345678')
window, whole = memoryview(raw)[2:], np.ones(2)
part = whole[1:]
xs, ys = np.ones((9, 2)).T
class Strict(np.ndarray):
    def __array_function__(self, *_): return NotImplemented
evens, odds = np.ones((9, 2)).view(Strict).T
kinds = [np.zeros(shape, kind) for kind in ('T', 'M8[s]', 'i4,O') for shape in (2, (), 0)]
""")
    notice, seen = more(warm, "exit()", "int(alone.sum()), len(left), len(rest['words'])")
    assert "are now copies: words, data, rest, masked, over, left, right." in notice + seen
    assert "Lost: window (a memoryview cannot be saved)." in notice + seen
    assert seen.endswith("(1, 6, 2)")
    assert "copies" not in "".join(more(warm, "exit()", "1"))


def test_a_librarys_own_objects_come_back_as_themselves(warm):
    warm.cells("""
import functools, os, random, numpy as np
from os import environ
from random import randint
from numpy.random import rand
draws = [random.random, functools.partial(random.randint, 0, 10**9), np.random.rand]
own = random.Random(1).random
names, counts = np.array(['a', np.nan], dtype=object), {np.nan: 1, float('nan'): 2}
def drawn():
    random.seed(1), np.random.seed(1)
    return randint(0, 10**9), rand(), *(draw() for draw in draws)
before = drawn()
""")
    look = "drawn() == before, own() == random.Random(1).random(), environ is os.environ, "
    notice, seen = more(warm, "exit()", f"{look}names[1] is np.nan, counts[np.nan]")
    assert "Lost: nothing" in notice + seen
    assert seen.endswith("(True, True, True, True, 1)")


def test_imported_objects_start_anew_and_a_librarys_container_keeps_what_cells_put_in(warm):
    (warm.project / "app.py").write_text("routes = []\ndef run(): pass\n")
    warm.cells("""
import keyword, sys
from app import routes, run
from keyword import kwlist, softkwlist
from logging import root
from math import pi
from sys import modules, path
kwlist.append('mine'), routes.append('/'), root.setLevel(1), path.append('/opt/mine')
same = softkwlist
""")
    look = "routes, root.level, modules is sys.modules, "
    look += "kwlist[-1], path is sys.path, path[-1], same is softkwlist is keyword.softkwlist"
    notice, seen = more(warm, "exit()", look)
    assert "Restored: keyword, sys, kwlist, same, routes," in notice + seen
    assert "copies that the modules do not see: kwlist." in notice + seen
    assert seen.endswith("([], 30, True, 'mine', True, '/opt/mine', True)")
    notice, seen = more(warm, "exit()", look)
    assert seen.endswith("([], 30, True, 'mine', True, '/opt/mine', True)")


def test_a_view_of_a_dict_stays_live_and_an_array_is_not_cut_off_from_its_file(warm):
    warm.cells("""
import collections, numpy as np, types
plain, ordered = {'a': 1}, collections.OrderedDict(a=1)
views = [plain.keys(), plain.values(), ordered.items(), types.MappingProxyType(plain)]
written = np.memmap('data', dtype='u1', mode='w+', shape=2)
read, copied = np.memmap('data', mode='r'), written.copy()
""")
    look = "plain['b'] = ordered['b'] = 2\n*map(list, views), len(read), len(copied)"
    notice, seen = more(warm, "exit()", look)
    assert "Lost: written (an array that writes to a file cannot be saved)." in notice + seen
    assert seen.endswith("(['a', 'b'], [1, 2], [('a', 1), ('b', 2)], ['a', 'b'], 2, 2)")


@pytest.mark.parametrize("version", ["2.3", "3.1"])
def test_a_write_to_a_frame_reaches_no_frame_that_it_was_made_from_or_into(prime, version):
    make_venv(prime, "3.11", ".venv", f"pandas=={version}.*")
    prime.cells("""
import pandas as pd
if pd.__version__ < '3':
    pd.options.mode.copy_on_write = True
class Table(pd.DataFrame):
    @property
    def _constructor(self): return kind
kind = Table
raw = pd.DataFrame({'name': ['a', 'b'], 'n': pd.array([1, 2]), 'x': [1.0, 2.0]})
clean, column, table = raw.dropna(), raw['n'], Table(raw)
splits = {'all': raw, 'renamed': raw.rename(columns=str.upper)}
xs = raw['x'].to_numpy()
""")
    change = """\
clean.iloc[0] = ['clean', 3, 3.0]; column.iloc[0] = 4; table.iloc[0] = ['table', 5, 5.0]
raw.iloc[1] = ['raw', 6, 6.0]
frames = (splits['all'], clean, column, table, splits['renamed'])
print(type(table).__name__, *(f.to_csv(header=False, index=False).split() for f in frames))"""
    notice, seen = more(prime, "exit()", change)
    assert "Lost: nothing" in notice + seen and "are now copies: xs." in notice + seen
    assert seen.strip().endswith(
        "Table ['a,1,1.0', 'raw,6,6.0'] ['clean,3,3.0', 'b,2,2.0'] ['4', '2'] "
        "['table,5,5.0', 'b,2,2.0'] ['a,1,1.0', 'b,2,2.0']"
    )


def test_a_snapshot_does_not_take_its_kernel_past_the_memory_limit(warm):
    warm.configure(kernel={"memory_max_mb": 260})
    _, notice, after = warm.cells("rows, x = [[] for _ in range(2 * 10**6)], 7", "exit()", "x")
    assert "rows (too large to save within the memory limit)" in notice + after
    assert "killed" not in notice + after and after.endswith("7")


def test_a_raised_limit_saves_what_a_running_kernel_holds(warm):
    warm.configure(kernel={"snapshot_max_mb": 0.01})
    warm.cells("data = bytes(2**20)")
    warm.configure(kernel={"snapshot_max_mb": 2})
    notice, size = more(warm, "exit()", "len(data)")
    assert "Lost: nothing" in notice + size and size.endswith(str(2**20))


def test_the_model_is_told_of_a_snapshot_that_a_cell_overtook(warm):
    slow = (
        "import os, time\nclass Slow:\n    def __reduce__(self):\n"
        "        while not moves: time.sleep(0.01)\n        return int, ()\n"
        "slow, moves = Slow(), []"
    )
    warm.cells(slow)
    file = repr(str(snapshot_of(warm)))
    is_saved = f"os.path.exists({file}) and b'moves' in open({file}, 'rb').read()"
    (after,) = more(warm, f"moves.append(1)\nwhile not ({is_saved}): time.sleep(0.01)\nos._exit(1)")
    assert "saved while a cell ran, and may hold part of its changes" in after
    assert "saved while" not in more(warm, "exit()")[0]
