import json

import nbformat
import pytest

from support.cells import begin, last_result, more, printed
from support.environments import make_shop
from support.model import cell
from support.waiting import wait_for


def save(prime, *sources, minor=5, indent=1):
    cells = [dict(nbformat.v4.new_code_cell(source)) for source in sources]
    for each in cells if minor < 5 else ():
        del each["id"]
    book = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": minor}
    (prime.project / "a.ipynb").write_text(json.dumps(book, indent=indent) + "\n")


def load(prime):
    book = nbformat.read(prime.project / "a.ipynb", as_version=4)
    nbformat.validate(book)
    return book.cells


def test_a_cell_is_added_and_run_on_the_projects_python(prime):
    make_shop(prime, "3.12")
    save(prime, "from shop.cart import total", minor=4, indent=2)
    before = (prime.project / "a.ipynb").read_text()
    number, ran = prime.cells(
        "await notebook.add('a.ipynb', 'total(21)')", "await notebook.run('a.ipynb')"
    )
    assert printed(number) == "2"
    assert printed(ran) == "--- 1 code\nfrom shop.cart import total\n--- 2 code\ntotal(21)\n--> 42"
    assert load(prime)[1].outputs[0].data == {"text/plain": "42"}
    assert (prime.project / "a.ipynb").read_text().startswith('{\n  "cells"')
    prime.client("prime.changes.undo", sessionId=prime.session)
    assert (prime.project / "a.ipynb").read_text() == before


def test_a_new_notebook_is_written_edited_and_shows_its_plot(warm):
    plot = "import matplotlib.pyplot as plt; plt.plot([1, 2]);"
    _, ran = warm.cells(
        "for source in ('a', 'b'): await notebook.add('a.ipynb', source)\n"
        "await notebook.add('a.ipynb', '# Title', after=0, type='markdown')\n"
        f"await notebook.edit('a.ipynb', 3, {plot!r})\nawait notebook.delete('a.ipynb', 2)",
        "await notebook.run('a.ipynb')",
    )
    assert [(c.cell_type, c.source) for c in load(warm)] == [
        ("markdown", "# Title"),
        ("code", plot),
    ]
    assert printed(ran).endswith("--> [picture]")
    assert len(last_result(warm, warm.session)["images"]) == 1


def test_a_failing_cell_raises_and_the_outputs_up_to_it_are_saved(warm):
    save(warm, "print(1)", "1 / 0", "print(3)")
    (output,) = warm.cells("await notebook.run('a.ipynb')")
    assert "CellFailed: Cell 2 failed" in output and "ZeroDivisionError" in output
    assert [len(each.outputs) for each in load(warm)] == [1, 1, 0]


def test_the_users_changes_are_never_overwritten(warm, model):
    save(warm, "!touch began; until [ -e go ]; do sleep 0.05; done")
    session = begin(warm, "ready()\nawait notebook.run('a.ipynb')")
    model.script(cell("await notebook.delete('a.ipynb', 1)"), "Done.")
    wait_for((warm.project / "began").exists, "the notebook's cell")
    book = nbformat.read(warm.project / "a.ipynb", as_version=4)
    book.cells.insert(0, nbformat.v4.new_markdown_cell("Mine"))
    nbformat.write(book, warm.project / "a.ipynb")
    (warm.project / "go").touch()
    warm.client("prime.wait", sessionId=session)
    assert last_result(warm, session)["status"] == "error"
    mine, ran = load(warm)
    assert (mine.source, ran.execution_count) == ("Mine", 1)


@pytest.mark.parametrize("text", ["{", "[]", '{"nbformat": 4}'])
def test_a_file_that_is_no_notebook_is_left_as_it_is(warm, text):
    (warm.project / "a.ipynb").write_text(text)
    assert "a.ipynb is not a notebook" in warm.cells("await notebook.add('a.ipynb', '1')")[0]
    assert (warm.project / "a.ipynb").read_text() == text


def test_the_time_limit_ends_the_notebooks_kernel(warm):
    save(warm, "print(1)", "import time; time.sleep(999)")
    (output,) = warm.cells(cell("await notebook.run('a.ipynb')", timeout=3))
    assert "time limit" in output and "Traceback" not in output
    alive = "import psutil\n[p for p in psutil.Process().children() if p.status() != 'zombie']"
    assert more(warm, alive) == ["[]"]


def test_in_plan_mode_a_notebook_in_scratch_space_runs(warm):
    code = (
        "from prime_lsp.runtime.bridge import scratch\n"
        "await notebook.add(path := scratch() / 'a.ipynb', '6 * 7')\nawait notebook.run(path)"
    )
    assert printed(warm.cells(code, permissions="plan")[0]).endswith("--> 42")
