import pytest

from support.logs import install, install_in_a_crash, install_many, rounds
from support.model import cell


@pytest.fixture
def nvim(neovim, model):
    """Two turns, each of which changed the open file, with the tree on show."""
    nvim = neovim("a.txt", files={"a.txt": "zero\n"})
    model.script(cell("await write('a.txt', 'one\\n')"), "Wrote one.")
    nvim.ask("First step")
    model.script(cell("await write('a.txt', 'two\\n')"), "Wrote two.")
    nvim.ask("Second step")
    nvim.command("Prime")
    nvim.keys("/tree<CR>")
    nvim.until("vim.fn.getline('.'):find('●.*Wrote two.')")
    return nvim


def test_moving_leaves_the_files_and_the_next_prompt_branches(nvim, model):
    nvim.go_to("Wrote one.")
    nvim.keys("<CR>")
    nvim.sees("Enter sends", "Wrote one.")
    assert "Second step" not in nvim.chat()
    assert nvim.lines("a.txt") == ["two"]
    model.script("Went elsewhere.")
    nvim.ask("Another way")
    assert "Second step" not in model.requests[-1].text
    nvim.command("Prime tree")
    nvim.sees("> Another way", "> Second step")
    on_path = [line.split("> ")[1] for line in nvim.lines() if "> " in line and line[0] == "·"]
    assert on_path == ["First step", "Another way"]


def test_moving_with_the_files_works_in_both_directions(nvim, warm):
    nvim.go_to("Wrote one.")
    nvim.keys("r")
    nvim.has_lines(["one"], "a.txt")
    nvim.sees("Enter sends")
    assert (warm.project / "a.txt").read_text() == "one\n"
    nvim.command("Prime tree")
    nvim.until("vim.fn.getline('.'):find('●.*Wrote one.')")
    nvim.go_to("Wrote two.")
    nvim.keys("r")
    nvim.has_lines(["two"], "a.txt")
    nvim.chat_has("Wrote two.")


def test_entry_is_labelled_and_a_prompt_comes_back_for_editing(nvim):
    nvim.keys("m")
    nvim.answer("Label:", "good")
    nvim.sees("[good] Wrote two.")
    nvim.keys("p")
    nvim.stops_seeing("Wrote one.")
    nvim.go_to("Second step")
    nvim.keys("E")
    nvim.has_lines(["Second step"], "prime://prompt")
    assert nvim.lines("a.txt") == ["one"]
    assert "Wrote two." not in nvim.chat()


def test_branch_that_is_left_can_be_summarised(nvim, model):
    model.script("Two was a dead end.", purpose="branch-summary")
    nvim.go_to("Wrote one.")
    nvim.keys("s")
    nvim.sees("▸ Summary of another branch")
    assert "Two was a dead end." in nvim.chat()


def test_a_long_tree_and_a_long_list_of_sessions_come_in_pages(neovim, prime):
    session = install(prime, rounds(200))
    install_many(prime, 120)
    nvim = neovim(prime=prime)
    nvim.command("Prime agents")
    nvim.sees("Old 0")
    nvim.keys("G")
    nvim.sees("Old 98", "↓ 21 older sessions")
    install_in_a_crash(prime)
    nvim.sees("Old 98", "↓ 22 older sessions")
    nvim.keys("<CR>")
    nvim.until("vim.fn.getline('.'):find('Old 99') and vim.fn.getline('$'):find('Old 119')")

    nvim.command(f"Prime attach {session}")
    nvim.sees("answer 199")
    nvim.command("Prime tree")
    nvim.until("vim.fn.getline('.'):find('●.*answer 199')")
    nvim.keys("gg")
    nvim.sees("↑ 100 earlier")
    nvim.keys("<CR>")
    nvim.until("vim.fn.getline('.'):find('step%(33%)') and vim.fn.getline(1):find('prompt 0')")
    nvim.keys("f")
    nvim.answer("Find:", "answer 177")
    nvim.has_lines(["·   answer 177"])
