"""Every way in which a change reaches VS Code, and what the user's next save does."""

import pytest
from playwright.sync_api import expect

from support.model import Hold, cell
from support.vscode import AUTO_SAVE, FORMAT_ON_SAVE, WAYS_OF_SAVING
from support.waiting import wait_for

FIVE = "one\ntwo\nthree\nfour\nfive=5\n"
"""The formatter would put spaces in the last line."""
FORMATTED = FIVE.replace("=", " = ")

# Auto save leaves no text unsaved for long. What happens in that moment has a test of its own.
needs_unsaved_text = pytest.mark.parametrize("settings", [{}], ids=["by hand"])


@pytest.fixture(scope="module", params=WAYS_OF_SAVING)
def settings(request):
    return WAYS_OF_SAVING[request.param]


@pytest.fixture
def notes(prime):
    path = prime.project / "notes é.py"
    path.write_text(FIVE)
    prime.git("add", "-A")
    prime.git("commit", "-qm", "Notes")
    return path


def run(window, model, code):
    """Have the agent run a cell, and give the result that the model saw."""
    model.script(cell(code), "Done.")
    window.ask("Change it.")
    return model.requests[-1].last


def saves_without_warning(window, path):
    window.type_into(path.name, "later_")
    window.save(path.name)
    assert path.read_bytes().decode("utf-8-sig") == window.text(path.name)
    expect(window.notifications).to_have_count(0)


@pytest.fixture
def requests(code):
    """The server's requests to the editor during this test, from the extension's own trace."""

    def traced():
        logs = sorted(code.logs.glob("*/exthost*/prime-lsp.prime-lsp/Prime.log"))
        lines = (line for log in logs for line in log.read_text().splitlines())
        return [line.split("'")[1].split()[0] for line in lines if "Received request" in line]

    earlier = len(traced())
    return lambda: traced()[earlier:]


def test_an_edit_to_unsaved_text_arrives_as_one_undoable_lsp_edit(window, model, notes, requests):
    window.type_into(notes.name, "mine_")

    run(window, model, f"await edit({notes.name!r}, 'four', 'FOUR')")

    edited = "mine_one\ntwo\nthree\nFOUR\nfive=5\n"
    assert window.text(notes.name) == notes.read_text() == edited
    assert not window.is_dirty(notes.name)
    wait_for(lambda: "prime/save" in requests())
    assert requests().count("workspace/applyEdit") == 1
    window.open(notes.name)
    window.keys.press("Control+z")
    window.wait_for_text(notes.name, f"mine_{FIVE}")
    saves_without_warning(window, notes)


@needs_unsaved_text
def test_a_cell_reads_unsaved_text(window, model, notes):
    window.type_into(notes.name, "mine_")

    assert "mine_one" in run(window, model, f"print(await read({notes.name!r}))")
    assert notes.read_text() == FIVE


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a=1\r\nold\r\n", b"a=1\r\nnew\r\n"),
        (b"\xef\xbb\xbfold\nb", b"\xef\xbb\xbfnew\nb"),
        ("a='😀\x0c😀old😀'\n".encode(), "a='😀\x0c😀new😀'\n".encode()),
        (b"a\nold\r\nc\r\n", b"a\nnew\r\nc\r\n"),
    ],
    ids=["crlf", "bom", "astral", "mixed"],
)
def test_an_edit_to_an_open_file_keeps_its_other_bytes(
    window, model, prime, request, before, after
):
    path = prime.project / f"{request.node.callspec.id}.py"
    path.write_bytes(before)
    window.open(path.name)

    run(window, model, f"await edit({path.name!r}, 'old', 'new')")

    assert path.read_bytes() == after
    assert "new" in window.text(path.name)
    saves_without_warning(window, path)


with_save_actions = pytest.mark.parametrize(
    "settings", [FORMAT_ON_SAVE, {"files.trimTrailingWhitespace": True}], ids=["format", "trim"]
)


@with_save_actions
def test_the_users_save_sets_off_save_actions_and_an_edit_does_not(window, model, notes, settings):
    notes.write_text("old  \nb=1  \n")
    window.open(notes.name)

    run(window, model, f"await edit({notes.name!r}, 'old', 'new')")

    assert notes.read_text() == "new  \nb=1  \n"
    window.save(notes.name)
    assert notes.read_text() == ("new\nb = 1\n" if settings == FORMAT_ON_SAVE else "new\nb=1\n")


@with_save_actions
def test_a_second_edit_in_a_background_tab_finds_the_text_of_the_first(window, model, prime, notes):
    window.open(notes.name)
    (prime.project / "other.txt").write_text("")
    window.open("other.txt")
    first = f"await edit({notes.name!r}, 'two\\n', 'two=2 \\n')"

    result = run(window, model, f"{first}\nawait edit({notes.name!r}, 'two=2 \\n', 'second\\n')")

    assert "second" in notes.read_text(), result


@pytest.mark.parametrize("settings", [AUTO_SAVE | {"files.autoSaveDelay": 4000}], ids=["auto save"])
def test_auto_save_goes_on_when_a_running_cell_writes_under_the_users_typing(
    window, model, prime, notes
):
    wait = "until [ -e {} ]; do sleep 0.05; done".format
    line = f"!touch ready; {wait('typed')}; sed -i s/four/FOURTH/ '{notes}'; {wait('saved')}"
    model.script(cell(line), "Done.")
    window.send("Change it.")
    wait_for((prime.project / "ready").exists, "the cell")
    window.open(notes.name)

    window.keys.type("mine_")
    wait_for(lambda: window.is_dirty(notes.name), "the typed text")
    (prime.project / "typed").touch()
    try:
        window.wait_until_saved(lambda: not window.is_dirty(notes.name))
    finally:
        (prime.project / "saved").touch()
        window.expect_reply("Done.")

    assert notes.read_text() == "mine_" + FIVE.replace("four", "FOURTH")


def test_a_closed_file_is_written_and_no_tab_opens(window, model, prime, notes):
    run(window, model, f"await edit({notes.name!r}, 'two', '2'); await write('new.txt', 'fresh')")

    assert notes.read_text() == FIVE.replace("two", "2")
    assert (prime.project / "new.txt").read_text() == "fresh"
    assert window.tabs() == []
    saves_without_warning(window, notes)


def test_an_edit_leaves_the_focus_cursor_and_tab_of_a_user_who_is_typing(
    window, model, prime, notes
):
    (prime.project / "other.txt").write_text("\n")
    notes.write_text(FORMATTED)  # What the formatter does in a background tab has its own test.
    window.open(notes.name)
    code = f"await edit({notes.name!r}, 'two', '2'); await write('new.txt', 'fresh')"
    model.script(held := Hold(cell(code)), "Done.")
    window.send("Change it.")
    window.type_into("other.txt", "before ")

    held.release()
    window.keys.type("during ", delay=50)
    window.expect_reply("Done.")
    window.keys.type("after")

    window.wait_for_text("other.txt", "before during after\n")
    assert window.cursor() == ["other.txt", 0, 19]
    assert window.tabs() == [notes.name, "other.txt"]
    assert window.auto_saves or (prime.project / "other.txt").read_text() == "\n"
    assert notes.read_text() == window.text(notes.name) == FORMATTED.replace("two", "2")
    saves_without_warning(window, notes)


def test_a_shell_write_to_a_clean_file_is_reloaded_and_not_sent(window, model, notes, requests):
    window.open(notes.name)

    run(window, model, f"!sed -i s/four/FOURTH/ '{notes.name}'")

    window.wait_for_text(notes.name, FIVE.replace("four", "FOURTH"))
    assert not window.is_dirty(notes.name)
    wait_for(lambda: "prime/reload" in requests())
    assert "workspace/applyEdit" not in requests()
    saves_without_warning(window, notes)


@pytest.mark.parametrize("hidden", [False, True], ids=["visible", "hidden"])
def test_a_shell_write_is_merged_into_unsaved_text(window, model, prime, notes, hidden):
    window.type_into(notes.name, "mine_")
    if hidden:
        (prime.project / "other.txt").write_text("")
        window.open("other.txt")

    run(window, model, f"!sed -i s/four/FOURTH/ '{notes.name}'")

    written = FIVE.replace("four", "FOURTH")
    assert window.text(notes.name) == f"mine_{written}"
    assert window.is_dirty(notes.name) is not window.auto_saves
    assert notes.read_text() == (f"mine_{written}" if window.auto_saves else written)
    saves_without_warning(window, notes)


@pytest.mark.parametrize("hidden", [False, True], ids=["visible", "hidden"])
def test_an_edit_after_a_shell_write_saves_both_with_the_unsaved_text(
    window, model, prime, notes, hidden
):
    notes.write_text(FORMATTED)  # What the formatter does in a background tab has its own test.
    window.type_into(notes.name, "mine_")
    if hidden:
        (prime.project / "other.txt").write_text("")
        window.open("other.txt")

    run(window, model, f"!sed -i s/five/FIFTH/ '{notes}'\nawait edit({notes.name!r}, 'three', '3')")

    assert window.text(notes.name) == notes.read_text() == "mine_one\ntwo\n3\nfour\nFIFTH = 5\n"
    saves_without_warning(window, notes)


@needs_unsaved_text
def test_a_write_by_someone_else_after_a_merge_still_warns(window, model, notes):
    window.type_into(notes.name, "mine_")
    run(window, model, f"!sed -i s/four/FOURTH/ '{notes.name}'")
    notes.write_text("Another program wrote this.\n")

    with pytest.raises(AssertionError, match="content of the file is newer"):
        window.save(notes.name)

    assert notes.read_text() == "Another program wrote this.\n"


@needs_unsaved_text
def test_a_shell_write_over_unsaved_text_leaves_the_buffer_and_tells_both(window, model, notes):
    window.type_into(notes.name, "mine_")

    result = run(window, model, f"!sed -i s/one/FIRST/ '{notes.name}'")

    assert window.text(notes.name) == f"mine_{FIVE}"
    assert "unsaved" in result
    expect(window.notifications.filter(has_text=notes.name)).to_contain_text("unsaved")


def test_a_merged_worktree_arrives_as_an_lsp_edit(window, model, notes, requests):
    window.type_into(notes.name, "mine_")
    model.script(cell(f"!sed -i s/four/FOURTH/ '{notes.name}'"), "Changed.", when="Apart")

    run(window, model, "c = await rlm('Apart', isolate=True); await c.result(); await c.merge()")

    assert window.text(notes.name) == notes.read_text() == "mine_one\ntwo\nthree\nFOURTH\nfive=5\n"
    wait_for(lambda: "workspace/applyEdit" in requests())
    saves_without_warning(window, notes)


@pytest.mark.parametrize("settings", [{}], ids=["by hand"])
def test_unsaved_text_that_comes_back_with_its_window_gets_the_agents_edit(window, prime, notes):
    before = notes.read_text()
    window.type_into(notes.name, "restored_")
    window.wait_for_backup("restored_")

    with window.closed():
        prime.cells(f"await edit({notes.name!r}, 'four', 'FOURTH')")

    wanted = "restored_" + before.replace("four", "FOURTH")
    window.wait_for_text(notes.name, wanted)
    expect(window.status).to_contain_text("1 file to review")
    window.save(notes.name)
    assert notes.read_text() == wanted
