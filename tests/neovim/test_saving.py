"""The agent's edits where the user's own saves run by themselves, and run a formatter."""

import pytest

from support.changes import Paused
from support.neovim import AUTO_SAVE, FORMAT_ON_SAVE
from support.waiting import wait_for

TEXT = "a = 1\nb = 2\nc = 3\nd = 4\n"
SED = "!sed -i.bak s/4/40/ a.py && rm a.py.bak"


@pytest.fixture
def on_save():
    return AUTO_SAVE


@pytest.fixture
def nvim(neovim):
    return neovim("a.py", files={"a.py": TEXT})


@pytest.fixture
def file(warm):
    return warm.project / "a.py"


def test_what_the_user_types_is_formatted_and_saved_unasked(nvim, file):
    nvim.keys("Goe=[5,6]<Esc>")
    nvim.has_lines([*TEXT.splitlines(), "e = [5, 6]"])
    assert file.read_text() == f"{TEXT}e = [5, 6]\n"


@pytest.mark.parametrize("on_save", [FORMAT_ON_SAVE], ids=["format"])
def test_formatter_runs_for_the_users_save_and_not_for_the_agents(nvim, file):
    nvim.cells("await edit('a.py', 'd = 4', 'd=40')")
    assert file.read_text() == TEXT.replace("d = 4", "d=40")
    nvim.command("write")
    nvim.has_lines(TEXT.replace("4", "40").splitlines())
    assert file.read_text() == TEXT.replace("4", "40")


def test_shell_write_is_merged_with_what_is_being_typed_and_auto_save_goes_on(nvim, warm, file):
    nvim.connect()
    nvim.keys("A+0")
    nvim.until("vim.bo.modified")
    warm.cells(SED)
    nvim.has_lines(["a = 1+0", "b = 2", "c = 3", "d = 40"])
    nvim.keys("<Esc>")
    nvim.until("not vim.bo.modified")
    assert file.read_text() == "a = 1 + 0\nb = 2\nc = 3\nd = 40\n"


def test_agent_can_edit_what_it_has_just_written(nvim, file):
    edits = "for n in range(5): await edit('a.py', f'd={n}', f'd={n + 1}')"
    nvim.cells(f"await edit('a.py', 'd = 4', 'd=0')\n{edits}")
    assert file.read_text().replace(" ", "").endswith("d=5\n")


def test_hunk_is_undone_after_the_formatter_has_rewritten_it(nvim, file):
    nvim.cells("await edit('a.py', 'd = 4', 'd=40')")
    nvim.sees("1 change to review")
    nvim.keys("ggA0<Esc>")
    nvim.has_lines(["a = 10", "b = 2", "c = 3", "d = 40"])
    nvim.command("Prime undo all")
    wait_for(lambda: "to review" not in nvim.screen() or "✗" in nvim.chat(), "the answer")
    assert file.read_text() == TEXT.replace("1", "10")


def test_auto_save_goes_on_while_a_cell_that_wrote_the_file_is_running(nvim, warm, file):
    nvim.connect()
    nvim.keys("A0")
    nvim.sees("[+]")
    Paused(warm, SED)
    nvim.has_lines(["a = 10", "b = 2", "c = 3", "d = 40"])
    nvim.keys("<Esc>")
    wait_for(lambda: "(y/n)" in (screen := nvim.screen()) or "[+]" not in screen, "the save")
    assert file.read_text() == "a = 10\nb = 2\nc = 3\nd = 40\n"
