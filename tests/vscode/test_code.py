"""What the extension offers in the text, and what a cell can ask of VS Code's language servers."""

import re

import pytest
from playwright.sync_api import expect

from support.model import Hold, cell
from support.waiting import wait_for


@pytest.fixture
def broken(window, prime):
    """A style sheet with an error on its second line, which VS Code's own server reports."""
    (prime.project / "site.css").write_text("a {\n  color: ;\n}\n")
    window.open("site.css", 1, 9)
    expect(window.editor.locator(".squiggly-error")).to_be_attached()


def choose_action(window, title):
    # VS Code drops the key's request if the light bulb's own request starts after it.
    expect(window.editor.locator(".lightBulbWidget, [class*='gutter-lightbulb']")).to_be_visible()
    window.keys.press("Control+.")
    action = window.page.locator(".action-widget .monaco-list-row", has_text=title)
    expect(action).to_be_visible()
    # The menu ignores the pointer until it has moved.
    action.hover(force=True)
    action.click()


def test_fix_sends_the_problem_and_the_edit_comes_back(window, model, broken):
    model.script(cell("await edit('site.css', ': ;', ': red;')"), "Mended.")

    choose_action(window, "Fix with Prime")

    window.expect_reply("Mended.")
    assert "site.css:2: error: property value expected" in model.requests[0].last
    assert window.text("site.css") == "a {\n  color: red;\n}\n"
    expect(window.editor).to_have_class(re.compile(r"\bfocused\b"))


def test_explain_sends_the_problem(window, model, broken):
    model.script("A value is missing.")

    choose_action(window, "Explain with Prime")

    window.expect_reply("A value is missing.")
    assert model.requests[0].last.startswith("Explain the problems")
    assert "color: ;" in model.requests[0].last


def test_keys_rewrite_the_selection_and_ask_about_it(window, model, prime):
    (prime.project / "a.txt").write_text("alpha\nbeta\n")
    model.script("Rewritten.", "Answered.")
    window.open("a.txt", 1)
    window.keys.press("Shift+End")

    window.keys.press("Control+Alt+e")
    window.answer("Rewrite the selection", "in capitals")
    window.expect_reply("Rewritten.")
    window.expect_rest()
    window.keys.press("Control+Alt+p")
    expect(window.box).to_be_focused()
    window.keys.type("Why?\n")
    window.expect_reply("Answered.")

    rewrite, question = (request.last for request in model.requests)
    assert rewrite.startswith("Rewrite the selected code: in capitals")
    assert question.startswith("Why?")
    assert all("beta" in text and "alpha" not in text for text in (rewrite, question))


def test_the_status_bar_counts_running_agents_and_opens_the_chat(window, model):
    model.script(held := Hold("Done."))
    window.send("Wait.")
    expect(window.status).to_have_text("Prime: 1 running")
    held.release()
    expect(window.status).to_have_text("Prime")
    window.command("workbench.action.closeAuxiliaryBar")

    window.status.click()

    expect(window.box).to_be_focused()


def test_a_cell_asks_the_typescript_server(window, model, prime):
    project = prime.project
    (project / "tsconfig.json").write_text('{"compilerOptions": {"lib": ["es5"], "types": []}}')
    (project / "price.ts").write_text("/** The sum. */\nexport function total() { return 1; }\n")
    main = 'import { total } from "./price";\nexport const due: string = /*😀*/ total();\n'
    (project / "main.ts").write_text(main)
    window.open("main.ts")
    expect(window.editor.locator(".squiggly-error")).to_be_attached()
    places = "print(sorted({{(f.path, f.line, f.column) for f in await editor.{}}}))".format
    model.script(
        cell("print([(f.line, f.message) for f in await editor.diagnostics('main.ts')])"),
        cell(places("definition('main.ts', 'total', line=2)")),
        cell(places("references('price.ts', 'total')")),
        cell("print(await editor.hover('main.ts', 'total', line=2))"),
        cell("print([(f.name, f.kind) for f in await editor.symbols('price.ts')])"),
        cell("print([f.path for f in await editor.symbols(query='due')])"),
        cell("print(sorted(await editor.rename('price.ts', 'total', 'amount')))"),
        "Done.",
    )

    window.ask("Look around.")

    problems, defined, used, hover, outline, found, renamed = (r.last for r in model.requests[1:])
    assert "(2, \"Type 'number' is not assignable to type 'string'.\")" in problems
    assert "[('price.ts', 2, 17)]" in defined
    assert "[('main.ts', 1, 10), ('main.ts', 2, 34), ('price.ts', 2, 17)]" in used
    assert "The sum." in hover
    assert "[('total', 'function')]" in outline
    assert "['main.ts']" in found
    assert "['main.ts', 'price.ts']" in renamed
    assert window.text("main.ts") == main.replace("total", "amount")
    assert (project / "main.ts").read_text() == window.text("main.ts")
    assert "function amount" in (project / "price.ts").read_text()
    assert window.tabs() == ["main.ts"]
    expect(window.row("Changes", "price.ts")).to_be_visible()


def test_an_error_that_an_edit_brings_in_is_added_to_the_result(window, model, broken):
    model.script(cell("await edit('site.css', '}', '}\\nb { color red }')"), "Done.")

    window.ask("Add a rule.")

    result = model.requests[-1].last
    assert "colon expected" in result
    assert "property value expected" not in result


def test_a_rewrite_goes_to_the_parent_of_a_child_that_works_apart(window, model, prime):
    (prime.project / "a.py").write_text("old = 1\n")
    model.script("Apart.", when="[child]")
    model.script(cell("await (await rlm('[child]', name='helper', isolate=True)).result()"))
    model.respond("Done.")
    window.ask("Delegate.")
    parent = model.requests[0].session_id
    [child] = prime.client("prime.agents", parentId=parent)["agents"]
    window.command("primeLsp.openAgent", child["sessionId"])
    window.expect_reply("Apart.")
    window.open("a.py")

    window.palette("Prime: Rewrite Selection")
    window.answer("Rewrite the selection", "Renew it.")

    asked = wait_for(lambda: [r for r in model.requests if "Renew it." in r.last], "the prompt")
    assert asked[0].session_id == parent
