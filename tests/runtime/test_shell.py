"""What a cell can hold, and what the model is shown for it."""

import base64

import pytest

from support.cells import PIXEL
from support.model import Hold, cell
from support.waiting import wait_for

SHOWN = {
    "x = 20\nx + 1": "21",
    "import asyncio\nawait asyncio.sleep(0, x)": "20",
    "list(range(1200))": str(list(range(1200))),
    "!exit 3\nprint('on')": "[exit status 3: exit 3]\non",
    "lines = !printf 'a\\nb\\n'\nlist(lines)": "['a', 'b']",
    "%%bash\ncat\necho $((1 + 2))": "3",
    "# Say why\n\n# at length\n%%bash\necho hi; exit 2": "hi\n[exit status 2: %%bash]",
    "%%bash\r\necho crlf\r\n": "crlf",
    "%%bash -e\nfalse\necho no": "[exit status 1: false]",
    "import os, sys\nprint(1); os.system('echo 2 >&2'); print(3, file=sys.stderr)": "1\n2\n3",
    "%cd -q /usr\nos.getcwd()": "'/usr'",
    "print('\\x1b[31mred\\x1b[0m \\x1b]0;title\\x07\\x07')": "red \ufffd",
    "print('10%\\r50%\\rdone\\r\\nnext')": "done\nnext",
    "print('é\\u2028😀\\ud800'); _ = os.write(1, b'\\xff')": "é\u2028😀\\ud800\n\ufffd",
    "breakpoint()": "[breakpoint() was skipped: cells have no keyboard.]",
    "# nothing": "",
}


@pytest.mark.quick
def test_python_await_shell_lines_and_bash_give_plain_text(warm):
    assert dict(zip(SHOWN, warm.cells(*SHOWN), strict=True)) == SHOWN


@pytest.mark.quick
def test_a_traceback_is_short_and_holds_only_the_cells_frames(warm):
    _, failed, deep, syntax = warm.cells(
        "def f():\n    return 1 / 0", "print('before')\nf()", "def r(): r()\nr()", "x = = 1"
    )
    assert failed == (
        "before\nTraceback (most recent call last):\n"
        '  File "<cell 2>", line 2, in <module>\n    f()\n'
        '  File "<cell 1>", line 2, in f\n    return 1 / 0\n'
        "ZeroDivisionError: division by zero"
    )
    assert "RecursionError" in deep
    assert deep.count("\n") < 20
    assert syntax.startswith('  File "<cell 4>", line 1\n    x = = 1')
    statuses = [entry["status"] for entry in warm.client.entries(warm.session, "toolResult")]
    assert statuses == ["ok", "error", "error", "error"]


def test_usual_slips_come_with_the_remedy(warm):
    unawaited, nested, leaving, alive = warm.cells(
        "x = 1\nread('a')", "import asyncio\nasyncio.run(read('a'))", "raise SystemExit(2)", "x"
    )
    assert "put `await` before" in unawaited
    assert "write `await f()`" in nested
    assert leaving.endswith("SystemExit: 2")
    assert alive.endswith("1")


@pytest.mark.quick
def test_nothing_waits_for_a_keyboard_or_a_pager(warm):
    warm.git("init", "-q")
    warm.git("config", "core.pager", "less")
    warm.git("commit", "-q", "--allow-empty", "-m", "first")
    line, typed, cat, log = warm.cells(
        "!read x",
        "input()",
        "import subprocess\nsubprocess.run(['cat']).returncode",
        "!git --paginate log --format=%s",
    )
    assert (line, cat, log) == ("[exit status 1: read x]", "0", "first")
    assert "EOFError" in typed
    assert "no keyboard" in typed


@pytest.mark.parametrize(
    "damage",
    [
        "os.close(1); print('lost')",
        "sys.stdout.close()",
        "sys.stdout = io.StringIO()",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
        "sys.stdout = sys.stderr = None",
    ],
)
def test_a_cell_cannot_silence_the_next(warm, damage):
    _, heard = warm.cells(f"import io, os, sys\n{damage}", "print('a'); _ = os.system('echo b')")
    assert heard == "a\nb"


def test_a_refusal_can_be_caught_by_the_name_that_tracebacks_give_it(warm):
    caught = "try:\n    await read('absent')\nexcept HostError:\n    print('caught')"
    assert warm.cells(caught) == ["caught"]


def test_the_provided_names_come_back_when_deleted(warm):
    outputs = warm.cells(
        "edit = x = 1\ndel edit", "edit.__name__", "%reset -f", "read.__name__", "x"
    )
    assert (outputs[1], outputs[3]) == ("'edit'", "'read'")
    assert "NameError" in outputs[4]


def test_a_projects_modules_import_and_do_not_replace_the_kernels_own(warm):
    for name in ("json", "zmq", "psutil", "tornado", "debugpy", "sitecustomize", "cloudpickle"):
        (warm.project / f"{name}.py").write_text(f"open('ran-{name}', 'w')")
    (warm.project / "mine.py").write_text("value = 7")
    assert warm.cells("import mine\nmine.value") == ["7"]
    assert not list(warm.project.glob("ran-*"))


def test_multiprocessing_and_a_bare_fork_leave_one_kernel(warm):
    pool, _, after = warm.cells(
        "import multiprocessing, os\ndef square(n): return n * n\n"
        "with multiprocessing.get_context('fork').Pool(2) as p: print(p.map(square, [2, 3]))",
        "mine = os.getpid()\nif os.fork(): os.wait()",
        "os.getpid() == mine",
    )
    assert pool.endswith("[4, 9]")
    assert after == "True"


def test_forked_kernels_do_not_share_random_numbers(warm):
    assert warm.cells("import random\nrandom.random()") != warm.cells(
        "import random\nrandom.random()"
    )


def test_a_displayed_image_reaches_the_model_and_a_false_one_does_not(warm):
    wide = PIXEL[:16] + (8001).to_bytes(4) + PIXEL[20:]
    shown, too_wide, refused = warm.cells(
        f"from IPython.display import Image\ndisplay(Image({PIXEL!r}))",
        f"display(Image({wide!r}))",
        "display(Image(b'not a picture', format='png'))",
    )
    assert shown == "[Image 1]"
    assert "over 8,000 pixels" in too_wide
    assert "not PNG" in refused
    sent = warm.model.requests[-1].raw
    assert sent.count(b"data:image/") == sent.count(base64.b64encode(PIXEL)) == 1


def test_a_plot_is_an_image(warm):
    (shown,) = warm.cells("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()")
    assert shown.endswith("[Image 1]")
    assert b"data:image/png" in warm.model.requests[-1].raw


def test_what_a_background_task_prints_between_cells_goes_with_the_next(warm):
    thinking = Hold(cell("print('next')"))
    task = """
import asyncio, os
async def later():
    while not os.path.exists('go'): await asyncio.sleep(0.02)
    print(await read('go'))
    await write('printed', '')
task = asyncio.create_task(later())
"""
    warm.model.script(cell(task), thinking, "Done.")
    session = warm.client.chat("Go.")
    wait_for(thinking.reached.is_set)
    (warm.project / "text").write_text("between")
    (warm.project / "text").rename(warm.project / "go")
    wait_for((warm.project / "printed").exists)
    thinking.release()
    warm.client.wait(session)
    assert warm.client.entries(session, "toolResult")[-1]["text"].startswith("between\nnext")
