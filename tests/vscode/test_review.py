"""Reviewing changes: the Changes view, the diff editor, and hunks in the text."""

import pytest
from playwright.sync_api import expect

from support.model import cell
from support.vscode import FORMAT_ON_SAVE, WAYS_OF_SAVING
from support.waiting import wait_for

BEFORE = "".join(f"line={number}\n" for number in range(1, 13))
"""The formatter would put spaces in every line."""
AFTER = BEFORE.replace("line=2\n", "second\n").replace("line=11\n", "eleventh\n")


@pytest.fixture(scope="module", params=WAYS_OF_SAVING)
def settings(request):
    return WAYS_OF_SAVING[request.param]


@pytest.fixture
def changed(window, model, prime):
    """Two hunks in an open file, made by `edit()` and by the shell; a new file; a deleted one."""
    (prime.project / "list.py").write_text(BEFORE)
    (prime.project / "old.txt").write_text("bygone\n")
    prime.git("add", "-A")
    prime.git("commit", "-qm", "Lists")
    window.open("list.py")
    model.script(
        cell("await edit('list.py', 'line=2\\n', 'second\\n')"),
        cell("!sed -i 's/line=11/eleventh/' list.py; echo fresh > new.txt; rm old.txt"),
        "Done.",
    )
    window.ask("Change them.")
    expect(window.lenses("Keep")).to_have_count(2)
    return prime.project


def test_changed_files_are_listed_and_open_in_the_diff_editor(window, changed):
    expect(window.view("Changes").get_by_role("treeitem")).to_have_text(
        ["list.py+2 −2", "new.txt+1 · created", "old.txt−1 · deleted"]
    )
    expect(window.status).to_contain_text("3 files to review")
    diff = window.page.locator(".monaco-diff-editor")

    window.row("Changes", "list.py").click()
    expect(diff.locator(".editor.original")).to_contain_text("line=11")
    expect(diff.locator(".editor.modified")).to_contain_text("eleventh")
    window.button("Changes in old.txt").click()
    expect(diff.locator(".editor.original")).to_contain_text("bygone")


def test_one_hunk_is_kept_and_another_undone_around_the_users_typing(window, changed):
    window.type_into("list.py", "mine\nmine_too\n", line=5)

    window.lenses("Keep").first.click()
    expect(window.lenses("Keep")).to_have_count(1)
    window.lenses("Undo").click()

    expect(window.lenses("Keep")).to_have_count(0)
    text = BEFORE.replace("line=2\n", "second\n").replace("line=6", "mine\nmine_too\nline=6")
    assert window.text("list.py") == (changed / "list.py").read_text() == text
    expect(window.row("Changes", "list.py")).to_have_count(0)
    window.type_into("list.py", "later_")
    window.save("list.py")


def test_keys_go_from_hunk_to_hunk_across_files_and_undo_one(window, changed):
    def step(key, place):
        window.keys.press(f"Control+Alt+{key}")
        wait_for(lambda: window.cursor() == place, place)

    window.open("list.py")
    step("j", ["list.py", 1, 0])
    step("j", ["list.py", 10, 0])
    step("j", ["new.txt", 0, 0])
    step("k", ["list.py", 10, 0])
    window.keys.press("Control+Alt+u")

    window.wait_for_text("list.py", BEFORE.replace("line=2\n", "second\n"))


def test_a_comment_on_a_hunk_reaches_the_agent(window, model, changed):
    model.script("Noted.")

    window.lenses("Comment").last.click()
    window.answer("Comment", "Use digits.")

    window.expect_reply("Noted.")
    assert "Use digits." in model.requests[-1].last
    assert "eleventh" in model.requests[-1].last


def test_all_changes_are_undone_redone_and_kept(window, changed):
    def files():
        return {path.name: path.read_text() for path in changed.iterdir() if path.is_file()}

    window.button("Undo all").click()
    expect(window.view("Changes")).to_contain_text("No changes to review.")
    assert files() == {"list.py": BEFORE, "old.txt": "bygone\n"}
    assert window.text("list.py") == BEFORE

    window.palette("Prime: Redo the Last Undo")
    expect(window.lenses("Keep")).to_have_count(2)
    window.button("Keep all").click()

    expect(window.view("Changes")).to_contain_text("No changes to review.")
    expect(window.lenses("Keep")).to_have_count(0)
    assert files() == {"list.py": AFTER, "new.txt": "fresh\n"}


def test_a_hunk_that_the_user_has_edited_is_undone_only_by_its_own_button(window, changed):
    window.type_into("list.py", "very_", line=1)
    expect(window.lenses("edited since")).to_have_count(1)

    window.button("Undo all").click()
    expect(window.notifications).to_contain_text("list.py:2 was not undone")
    assert window.text("list.py") == BEFORE.replace("line=2\n", "very_second\n")

    window.lenses("edited since").click()
    window.wait_for_text("list.py", BEFORE)


def test_hunks_are_reviewed_in_the_diff_editor_and_in_the_diff_of_all_files(window, changed):
    window.row("Changes", "list.py").click()
    diff = window.page.locator(".monaco-diff-editor")
    diff.locator(".codelens-decoration a", has_text="Undo").last.click()
    window.wait_for_text("list.py", BEFORE.replace("line=2\n", "second\n"))

    window.command("primeLsp.openAllDiffs")
    files = window.page.locator(".multiDiffEntry.active .header, .multiDiffEntry .header")
    expect(files.filter(visible=True)).to_contain_text(["list.py", "new.txt", "old.txt"])
    entry = window.page.locator(".multiDiffEntry", has_text="list.py")
    keep = entry.locator(".codelens-decoration a", has_text="Keep")
    expect(keep).to_have_count(1)
    keep.click()
    expect(window.row("Changes", "list.py")).to_have_count(0)


@pytest.mark.parametrize("settings", [{}], ids=["by hand"])
def test_a_new_session_shows_the_pending_work_under_the_old_ones_name(window, model, changed):
    window.new_session()

    rows = window.view("Changes").get_by_role("treeitem")
    expect(rows).to_contain_text(["Change them.3 files", "list.py", "new.txt", "old.txt"])
    window.lenses("Undo").first.click()
    window.wait_for_text("list.py", BEFORE.replace("line=11\n", "eleventh\n"))

    model.script(cell("!echo b > second.txt"), "Made.")
    window.ask("Make another.", "Made.")
    expect(window.row("Agents", "Make another.")).to_have_attribute("aria-selected", "true")
    window.button("Undo all").click()
    expect(rows).to_contain_text(["Change them.3 files", "list.py", "new.txt", "old.txt"])
    wait_for(lambda: not (changed / "second.txt").exists(), "the undo")


@pytest.mark.parametrize("settings", [{}], ids=["by hand"])
def test_a_file_with_a_tab_is_renamed_and_deleted_without_a_message(window, model, changed):
    window.open("new.txt")
    model.script(cell("!mv list.py moved.py; rm new.txt"), "Gone.")

    window.ask("Tidy up.", "Gone.")

    assert "ENOENT" not in model.requests[-1].last
    expect(window.view("Changes").get_by_role("treeitem")).to_contain_text(["moved.py", "old.txt"])
    expect(window.notifications).to_have_count(0)


@pytest.mark.parametrize("settings", [{}], ids=["by hand"])
def test_a_full_folder_takes_one_row_that_opens_page_by_page(window, model):
    model.script(
        cell("!mkdir gen\nfor n in range(210): open(f'gen/{n:03}', 'w').write('x')"), "Done."
    )
    window.ask("Make them.")

    expect(window.status).to_contain_text("210 files to review")
    window.row("Changes", "gen").click()
    expect(window.row("Changes", "000")).to_be_visible()
    window.last_row("Changes", "More files").click()
    window.last_row("Changes", "209")


@pytest.mark.parametrize("settings", [{}], ids=["by hand"])
def test_a_folders_row_opens_and_undoes_its_own_sessions_files(window, model, prime):
    prime.cells("!mkdir gen; cd gen; touch $(seq 210)")
    model.script(cell("!touch gen/a gen/b gen/c"), "Done.")
    window.ask("Add three.")
    folder = window.row("Changes", "gen, 3 files")
    window.expand(folder, window.row("Changes", "c,"))

    window.act(window.row("Changes", "a,"), "Undo Changes in File")
    expect(window.row("Changes", "a,")).to_have_count(0)
    window.act(window.row("Changes", "gen, 2 files"), "Undo Changes in File")

    expect(window.status).to_contain_text("210 files to review")
    assert len(list((prime.project / "gen").iterdir())) == 210
    prime.client("prime.rename", sessionId=prime.session, name="Numbers")
    expect(window.row("Changes", "Numbers, 210 files")).to_be_visible()


def test_one_file_is_kept_and_another_undone_from_their_rows(window, changed):
    window.act(window.row("Changes", "list.py"), "Keep Changes in File")
    expect(window.row("Changes", "list.py")).to_have_count(0)
    window.act(window.row("Changes", "old.txt"), "Undo Changes in File")

    expect(window.view("Changes").get_by_role("treeitem")).to_have_text(["new.txt+1 · created"])
    assert (changed / "list.py").read_text() == AFTER
    assert (changed / "old.txt").read_text() == "bygone\n"


@pytest.mark.parametrize("settings", [{}], ids=["by hand"])
def test_gits_version_of_a_file_is_not_taken_for_the_file(window, changed):
    undo_file = window.page.locator(".editor-actions").get_by_label("Undo Changes in File")
    expect(undo_file).to_be_visible()

    window.command("git.refresh")
    window.command("git.openHEADFile")
    expect(window.editor).to_contain_text("line=11")
    window.keys.press("ArrowDown")
    wait_for(lambda: window.cursor() == ["list.py", 1, 0], "the cursor")
    window.command("primeLsp.undoHunk")

    assert (changed / "list.py").read_text() == AFTER
    expect(window.notifications).to_contain_text("another version")
    expect(undo_file).to_have_count(0)
    window.keys.press("Shift+End")
    expect(window.button("Send list.py (git):2 with the message")).to_be_visible()


@pytest.mark.parametrize("settings", [FORMAT_ON_SAVE], ids=["format"])
def test_an_undo_from_the_diff_brings_back_the_exact_bytes(window, changed):
    window.row("Changes", "list.py").click()
    expect(window.page.locator(".monaco-diff-editor .editor.original")).to_contain_text("line=11")

    window.page.locator(".editor-actions").get_by_label("Undo Changes in File").click()

    expect(window.row("Changes", "list.py")).to_have_count(0)
    assert (changed / "list.py").read_text() == BEFORE


@pytest.mark.parametrize("settings", [FORMAT_ON_SAVE], ids=["format"])
def test_an_edit_in_a_background_tab_is_undone_to_the_exact_bytes(window, model, prime):
    for name in ("list.py", "other.py"):
        (prime.project / name).write_text(BEFORE)
        window.open(name)
    model.script(cell("await edit('list.py', 'line=2', 'second=2')"), "Done.")
    window.ask("Change it.")
    expect(window.row("Changes", "list.py")).to_be_visible()

    window.command("primeLsp.undoAll")

    assert (prime.project / "list.py").read_text() == BEFORE
