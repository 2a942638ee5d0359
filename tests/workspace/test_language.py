"""`editor.*`, and the errors that an edit brings in.

The editor's language server is played by whole-word search. Real ones answer in the tests of the
plugins.
"""

import ast
import re
import threading

import pytest

from support.editor import BOM, Editor

LANGUAGE = "prime/language"
CART = "# total of a cart\ndef total(items):\n    return '😀', total\n"


def answer(editor, params):
    texts = {f.as_uri(): f.read_text("utf-8-sig") for f in sorted(editor.cwd.glob("*.py"))}
    texts |= {uri: buffer.text for uri, buffer in editor.buffers.items()}

    def search(word):
        for uri, text in texts.items():
            for row, line in enumerate(text.splitlines()):
                for match in re.finditer(rf"\b{word}\b", line.partition("#")[0]):
                    start, end = (
                        {"line": row, "character": len(line[:at].encode("utf-16-le")) // 2}
                        for at in match.span()
                    )
                    yield {"uri": uri, "range": {"start": start, "end": end}}

    if params["method"] == "diagnostics":
        found = [
            place | {"message": f"{word} is wrong", "severity": severity}
            for word, severity in {"bad": "error", "worse": "error", "odd": "warning"}.items()
            for place in search(word)
        ]
        return {"diagnostics": [d for d in found if params.get("uri") in (None, d["uri"])]}
    if params["method"] == "symbols":
        return {"symbols": [next(search("total")) | {"name": "total", "kind": 12}]}
    at = params["position"]
    line = texts[params["uri"]].splitlines()[at["line"]]
    word = re.match(r"\w*", line.encode("utf-16-le")[2 * at["character"] :].decode("utf-16-le"))[0]
    places = list(search(word)) if word else []
    return {
        "definition": {"locations": places[:1]},
        "references": {"locations": places},
        "hover": {"hover": f"{word} at {at['line']}:{at['character']}"},
        "rename": {"edits": [place | {"newText": params.get("newName")} for place in places]},
    }[params["method"]]


@pytest.fixture
def editor(warm):
    (warm.project / "cart.py").write_text(CART)
    (warm.project / "use.py").write_bytes(BOM + b"x = total\r\n")
    editor = Editor(warm, encoding="utf-8")
    editor.answers[LANGUAGE] = lambda params: answer(editor, params)
    return editor


def values(warm, *expressions):
    outputs = warm.cells(*(f"print(repr({expression}))" for expression in expressions))
    return [ast.literal_eval(output.splitlines()[0]) for output in outputs]


@pytest.mark.quick
def test_answers_are_plain_values_that_count_characters_from_one(warm, editor):
    editor.open("cart.py").type("odd\n", at=0)
    references, definition, symbols, problems = values(
        warm,
        "[(r.path, r.line, r['column']) for r in await editor.references('cart.py', 'total')]",
        "[dict(found) for found in await editor.definition('use.py', 'total')]",
        "[(s.name, s.kind) for s in await editor.symbols('cart.py')]",
        "[(d.line, d.severity, d.message) for d in await editor.diagnostics()]",
    )
    assert references == [("cart.py", 3, 5), ("cart.py", 4, 17), ("use.py", 1, 5)]
    assert definition == [{"path": "cart.py", "line": 3, "column": 5, "text": "def total(items):"}]
    assert symbols == [("total", "function")]
    assert problems == [(1, "warning", "odd is wrong")]
    assert warm.cells(
        "await editor.definition('use.py', 'total')",
        "print(await editor.symbols('cart.py'))",
        "await editor.diagnostics()",
    ) == [
        "cart.py:3:5: def total(items):",
        "cart.py:3:5: function total",
        "cart.py:1:1: warning odd is wrong",
    ]


def test_a_position_is_named_by_symbol_or_by_line(warm, editor):
    (warm.project / "two.py").write_text("class A:\n  def f(): 1\nclass B:\n  def f(): 2\n")
    places = {
        "'cart.py', 'total'": "total at 1:4",
        "'cart.py', 'total', line=3": "total at 2:17",
        "'cart.py', line=3, column=17": "total at 2:17",
        "'cart.py', line=3": "return at 2:4",
        "'two.py', 'B.f'": "f at 3:6",
        "'two.py', 'f'": "is defined on lines 2, 4",
        "'cart.py', 'tot'": "'tot' is not in the file",
        "'cart.py', 'items', line=3": "is not on line 3",
        "'cart.py', line=9": "There is no line 9; the file has 3",
        "'cart.py', line=0": "greater than or equal to 1",
        "'cart.py'": "Name the position",
        "'none.py', 'a'": "does not exist",
    }
    outputs = warm.cells(*(f"print(await editor.hover({place}))" for place in places))
    for (place, expected), output in zip(places.items(), outputs, strict=True):
        assert expected in output, place


def test_a_question_sees_what_its_own_cell_has_written(warm, editor):
    editor.open("cart.py")
    [output] = warm.cells("!echo bad >> cart.py\nprint(await editor.diagnostics('cart.py'))")
    assert "bad is wrong" in output


def test_a_rename_changes_open_and_closed_files_and_keeps_unsaved_text(warm, editor):
    cart = editor.open("cart.py")
    cart.type("mine = total\n")
    [changed] = values(warm, "await editor.rename('cart.py', 'total', 'sum_of')")
    assert changed == ["cart.py", "use.py"]
    expected = "# total of a cart\ndef sum_of(items):\n    return '😀', sum_of\nmine = sum_of\n"
    assert cart.text == cart.path.read_text() == expected
    assert (warm.project / "use.py").read_bytes() == BOM + b"x = sum_of\r\n"


def test_a_rename_is_a_change_that_can_be_undone(warm, editor):
    warm.cells("await editor.rename('cart.py', 'total', 'sum_of')")
    [change] = editor("prime.changes", sessionId=warm.session)["changes"]
    assert len(change["files"]) == 2
    editor("prime.changes.undo", sessionId=warm.session)
    assert (warm.project / "cart.py").read_text() == CART


def test_a_rename_is_worked_out_again_if_the_user_types_meanwhile(warm, editor):
    cart = editor.open("cart.py")
    editor.once(LANGUAGE, lambda params, usual: [usual(params), cart.type("mine\n", at=0)][0])
    warm.cells("await editor.rename('use.py', 'total', 'sum_of')")
    assert cart.text == "mine\n# total of a cart\ndef sum_of(items):\n    return '😀', sum_of\n"


def test_a_rename_that_the_agent_may_not_make_changes_nothing(warm, editor):
    [output] = warm.cells("await editor.rename('cart.py', 'total', 'sum_of')", permissions="plan")
    assert "plan" in output
    assert (warm.project / "cart.py").read_text() == CART


def test_what_goes_wrong_in_the_editor_is_raised_in_the_cell(warm, editor):
    for reply, expected in [
        ({"error": "No server knows this file."}, "No server knows this file."),
        ({"locations": [{"uri": 1}]}, "update its Prime plugin"),
        (None, "update its Prime plugin"),
    ]:
        editor.answers[LANGUAGE] = lambda params, reply=reply: reply
        assert expected in warm.cells("await editor.references('cart.py', 'total')")[0]


def test_without_a_plugin_on_the_project_every_question_raises(warm):
    (warm.project / "cart.py").write_text(CART)
    plain = Editor(warm, plugin=False)
    plain.open("cart.py")
    calls = ["diagnostics()", "symbols(query='a')", "rename('cart.py', 'total', 'b')"]
    for output in warm.cells(*(f"await editor.{call}" for call in calls)):
        assert "No editor with the Prime plugin" in output
    assert not plain.requests


@pytest.mark.parametrize("is_open", [True, False], ids=["open", "closed"])
def test_only_the_errors_that_an_edit_brings_in_follow_the_output(warm, editor, is_open):
    (warm.project / "a.py").write_text("fine\nbad\n")
    if is_open:
        editor.open("a.py")
    spoiled, innocent = warm.cells(
        "await edit('a.py', 'fine', 'fine\\nx = bad\\nodd')\n"
        "await edit('a.py', 'odd', 'odd, worse')",
        "await edit('a.py', 'fine', 'fine\\nfiner')",
    )
    errors = spoiled.partition("[New errors in the editor]\n")[2]
    assert errors.splitlines() == ["a.py:2:5: bad is wrong", "a.py:3:6: worse is wrong"]
    assert "wrong" not in innocent


def test_many_new_errors_are_counted(warm, editor):
    [output] = warm.cells("await write('a.py', 'bad\\n' * 25)")
    assert output.count("is wrong") == 10
    assert "and 15 more" in output


def test_a_language_server_that_hangs_does_not_fail_an_edit(warm, editor):
    cart = editor.open("cart.py")
    editor.answers[LANGUAGE] = lambda params: threading.Event().wait()
    [output] = warm.cells("await edit('cart.py', 'items', 'bad')\nprint('done')")
    assert output.startswith("done")
    assert "answer" not in output
    assert "bad" in cart.path.read_text()
