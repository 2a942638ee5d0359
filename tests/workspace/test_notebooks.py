"""A notebook is reviewed by its cells, without their outputs."""

import pytest

from support.changes import Paused, lay_out, pending, review, sides
from support.editor import Editor
from support.notebooks import notebook, outputs, rewriting, sources
from support.waiting import wait_for

CELLS = ("a = 1\nprint(a)", "b = 2\nprint(b)", "c = 3")
NAME = "n.ipynb"


@pytest.fixture
def path(warm):
    lay_out(warm.project, {NAME: notebook(*CELLS)})
    return warm.project / NAME


def changed(*pairs):
    return [dict(pairs).get(index, source) for index, source in enumerate(CELLS)]


@pytest.mark.quick
def test_hunks_are_in_cells_and_an_undo_gives_the_exact_bytes(warm, path):
    warm.cells(rewriting(NAME, notebook(*changed((1, "b = 2\nprint(-b)")), printed="new")))
    [hunk] = pending(warm)[NAME]["hunks"]
    assert (hunk["cell"], hunk["cellLine"], hunk["added"]) == (1, 1, ["print(-b)"])
    assert "print(-b)" in path.read_text().splitlines()[hunk["line"]]
    review(warm, "undo")
    assert path.read_text() == notebook(*CELLS)


def test_new_outputs_alone_take_a_row_with_no_hunks(warm, path):
    warm.cells(rewriting(NAME, notebook(*CELLS, printed="new")))
    row = pending(warm)[NAME]
    assert (row["hunks"], row["note"]) == ([], "only outputs or metadata")
    review(warm, "undo")
    assert path.read_text() == notebook(*CELLS)


def test_an_undo_keeps_the_users_cells_and_outputs_and_brings_a_removed_cell_back_whole(warm, path):
    warm.cells(rewriting(NAME, notebook("a = 10\nprint(a)", CELLS[2])))
    path.write_text(notebook("a = 10\nprint(a)", CELLS[2], "mine = 4", printed="mine"))
    assert review(warm, "undo")["refused"] == []
    assert sources(path) == [*CELLS, "mine = 4"]
    assert outputs(path) == ["mine", "1", "mine", "mine"]


def test_a_save_during_a_cell_is_never_undone(warm, path):
    cell = Paused(warm, f"await edit({NAME!r}, 'a = 1', 'a = 10')", "!true")
    path.write_text(path.read_text().replace("c = 3", "c = 30"))
    cell.finish()
    review(warm, "undo")
    assert sources(path) == changed((2, "c = 30"))


def test_what_is_no_notebook_any_more_is_undone_whole(warm, path):
    warm.cells(f"!echo broken >> {NAME}")
    review(warm, "undo")
    assert path.read_text() == notebook(*CELLS)


def test_an_editor_with_no_plugin_keeps_its_unsaved_cell_and_gets_the_agents_edit(warm, path):
    editor, uris = Editor(warm, plugin=False), [f"cell:{number}" for number in range(3)]
    document = {"uri": path.as_uri(), "notebookType": "jupyter", "version": 1}
    texts = zip(uris, changed((2, "c = 30")), strict=True)
    editor.notify(
        "notebookDocument/didOpen",
        {
            "notebookDocument": document | {"cells": [{"kind": 2, "document": u} for u in uris]},
            "cellTextDocuments": [
                {"uri": uri, "languageId": "python", "version": 1, "text": text}
                for uri, text in texts
            ],
        },
    )
    editor.sync()
    editor.answers["workspace/applyEdit"] = lambda params: {"applied": True}
    [seen, _] = warm.cells(
        f"print(await read({NAME!r}))", f"await edit({NAME!r}, 'a = 1', 'a = 10')"
    )
    [asked] = wait_for(lambda: editor.asked("workspace/applyEdit"))
    [edit] = asked["edit"]["documentChanges"]
    assert "c = 30" in seen and edit["textDocument"] == {"uri": "cell:0", "version": 1}
    assert sources(path) == changed((0, "a = 10\nprint(a)"), (2, "c = 30"))
    editor.close()
    assert sides(warm, NAME) == [(["a = 1"], ["a = 10"])]
