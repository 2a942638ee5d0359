import pytest

from support.model import cell
from support.neovim import AUTO_SAVE, BOTH_VERSIONS

BEFORE = [f"line_{n}" for n in range(1, 13)]
CHANGES = """# Rework
await edit('a.py', 'line_1\\nline_2\\n', 'line_2\\n')
await edit('a.py', 'line_5', 'line_five')
await edit('a.py', 'line_9\\n', 'line_9\\nextra\\n')
await edit('b.py', 'old', 'new')
"""
PLACE = "vim.fn.expand('%:t') .. ':' .. vim.fn.getline('.')"


@pytest.fixture(params=["", AUTO_SAVE], ids=["stock", "auto-save"])
def on_save(request):
    return request.param


@pytest.fixture
def nvim(neovim):
    files = {"a.py": "\n".join(BEFORE) + "\n", "b.py": "old\n"}
    nvim = neovim("a.py", files=files, init="vim.cmd('au BufRead a.py nmap <buffer> ]h mine')")
    nvim.cells(CHANGES)
    nvim.sees("4 changes to review")
    return nvim


def disk(nvim, name="a.py"):
    return nvim.saved(name).splitlines()


def reaches(nvim, keys, place):
    nvim.keys(keys)
    nvim.until(f"{PLACE} == '{place}'")


@BOTH_VERSIONS
def test_hunks_are_drawn_visited_kept_undone_and_redone(nvim):
    code = [line.partition("│")[0].rstrip() for line in nvim.sees("  line_1 ").splitlines()]
    assert code[0] == "  line_1" and code[1].startswith("▔ line_2")
    assert code[4:6] == ["  line_5", "▎ line_five"] and "▎ extra" in code
    reaches(nvim, "]h", "a.py:line_five")
    nvim.sees("ghk keep")
    nvim.keys("ghu")
    nvim.sees("3 changes to review")
    assert nvim.lines() == disk(nvim) == [*BEFORE[1:9], "extra", *BEFORE[9:]]
    nvim.command("Prime redo")
    nvim.sees("4 changes to review", "▎ line_five")
    reaches(nvim, "]h", "a.py:extra")
    nvim.keys("ghk")
    nvim.sees("3 changes to review", "  extra")
    reaches(nvim, "]h", "b.py:new")
    nvim.sees("▎ new", "  old")
    reaches(nvim, "]h", "a.py:line_2")
    reaches(nvim, "[h", "b.py:new")
    nvim.command("Prime undo all")
    nvim.stops_seeing("to review")
    assert disk(nvim) == [*BEFORE[:9], "extra", *BEFORE[9:]]
    assert nvim.lines() == disk(nvim, "b.py") == ["old"]
    assert nvim.value("vim.fn.maparg(']h')") == ""
    nvim.command("buffer a.py")
    assert nvim.value("vim.fn.maparg(']h')") == "mine"


def test_a_listing_from_before_the_typing_does_not_move_a_hunk_back(nvim):
    nvim.go_to("line_five")
    removed = nvim.lua("""
        vim.fn.append(2, { "mine", "and_more" })
        local marks, line = require("prime.review.marks"), vim.fn.line(".")
        marks.draw()
        return vim.tbl_map(function(item) return item.hunk.removed end,
          marks.within(vim.api.nvim_get_current_buf(), line, line))
    """)
    assert removed == [["line_5"]]


def test_hunks_follow_typing_and_undo_keeps_it(nvim):
    nvim.keys("2Gomine<CR>and_more<Esc>")
    nvim.go_to("line_five")
    nvim.keys("ghu")
    nvim.sees("3 changes to review")
    assert nvim.lines()[:6] == ["line_2", "line_3", "mine", "and_more", "line_4", "line_5"]
    nvim.go_to("extra")
    nvim.keys("A, mine_too<Esc>:Prime undo file<CR>")
    nvim.sees("✗ ")
    assert "a.py:11" in nvim.chat().partition("✗ ")[2]
    assert "extra, mine_too" in nvim.lines()
    nvim.go_to("extra, mine_too")
    nvim.keys("ghu")
    nvim.sees("1 change to review")
    nvim.command("Prime redo")
    nvim.sees("2 changes to review", "extra, mine_too")


def test_all_files_are_shown_as_one_diff_whose_hunks_can_be_reviewed(nvim):
    nvim.command("Prime diff all")
    nvim.sees("diff a.py", "@@ line 4", " line_4", "-line_5", "+line_five", "diff b.py")
    nvim.keys("/+new<CR>ghu")
    nvim.stops_seeing("diff b.py")
    assert disk(nvim, "b.py") == ["old"]
    nvim.keys("/+extra<CR><CR>")
    nvim.until(f"vim.wo.diff and {PLACE} == 'a.py:extra'")


def test_a_new_session_lists_the_old_ones_work_and_opens_a_full_folder(nvim):
    nvim.cells("!mkdir gen\nfor n in range(210): open(f'gen/{n:03}', 'w').write('x')")
    nvim.command("Prime new")
    nvim.keys("<Esc>:Prime changes<CR>")
    nvim.sees("b.py|1| +1 -1 [", "gen|1| 210 files")
    nvim.keys("G:Prime diff<CR>")
    nvim.until("#vim.fn.getqflist() >= 204")
    nvim.command("Prime changes more")
    nvim.until("#vim.fn.getqflist() == 214")


def test_a_folders_row_has_its_sessions_name_and_undoes_only_its_files(nvim, warm):
    warm.cells("!mkdir gen; cd gen; touch $(seq 210)")
    nvim.cells("!touch gen/a gen/b gen/c")
    warm.client("prime.rename", sessionId=warm.session, name="Numbers")
    nvim.command("Prime changes")
    nvim.sees("gen|1| 210 files [Numbers]", "gen|1| 3 files")
    nvim.go_to("gen|1| 3 files")
    nvim.keys(":Prime undo<CR>")
    nvim.stops_seeing("gen|1| 3 files")
    assert {path.name for path in (warm.project / "gen").iterdir()} == {
        str(n + 1) for n in range(210)
    }


def test_range_and_file_choose_their_hunks(nvim):
    nvim.command("2Prime undo")
    nvim.sees("There is no change here")
    nvim.command("3,$Prime undo")
    nvim.sees("2 changes to review")
    assert disk(nvim) == BEFORE[1:]
    nvim.command("Prime keep file")
    nvim.sees("1 change to review")
    assert nvim.value("require('prime').statusline()") == "Prime: idle · 1 to review"
    assert (disk(nvim), disk(nvim, "b.py")) == (BEFORE[1:], ["new"])


def test_comment_reaches_the_agent_with_its_hunk(nvim, model):
    model.script("I will use digits.")
    nvim.go_to("line_five")
    nvim.keys("ghc")
    nvim.answer("Comment:", "Digits, please")
    nvim.sees("I will use digits.")
    assert "Digits, please" in model.requests[-1].last and "line_five" in model.requests[-1].last


def test_quickfix_lists_every_change_stays_current_and_can_undo_a_deletion(nvim, warm):
    (warm.project / "gone.bin").write_bytes(b"\0\1")
    nvim.cells("import os; os.remove('gone.bin')")
    nvim.command("Prime changes")
    nvim.sees("a.py|4| +1 -1 line_five", "b.py|1| +1 -1 new", "gone.bin|1| deleted")
    nvim.keys("G:Prime undo<CR>")
    nvim.stops_seeing("gone.bin|")
    assert (warm.project / "gone.bin").read_bytes() == b"\0\1"
    reaches(nvim, "<CR>", "b.py:new")


@BOTH_VERSIONS
def test_quickfix_keeps_its_place_as_hunks_are_kept_and_undone(nvim):
    nvim.command("Prime changes")
    nvim.sees("b.py|1|")
    reaches(nvim, "<CR>", "a.py:line_2")
    nvim.keys("ghk")
    nvim.sees("3 changes to review")
    reaches(nvim, ":cnext<CR>", "a.py:line_five")
    reaches(nvim, ":cnext<CR>", "a.py:extra")
    nvim.keys("ghu")
    nvim.sees("2 changes to review")
    reaches(nvim, ":cprev<CR>", "a.py:line_five")
    reaches(nvim, ":cnext<CR>", "b.py:new")
    nvim.keys("ghk")
    nvim.sees("1 change to review")
    reaches(nvim, ":cprev<CR>", "a.py:line_five")
    nvim.keys("ghk")
    nvim.until("#vim.fn.getqflist() == 0")


def test_quickfix_keeps_its_place_through_whole_files_and_changes_from_elsewhere(nvim, warm):
    nvim.cells("await write('c.py', 'made\\n')")
    nvim.command("Prime changes")
    nvim.sees("c.py|1|")
    reaches(nvim, "jj<CR>", "a.py:extra")
    warm.cells("await write('0.py', 'first\\n')", session=nvim.session)
    nvim.sees("0.py|1|")
    reaches(nvim, ":cprev<CR>", "a.py:line_five")
    nvim.command("Prime undo file")
    nvim.sees("3 changes to review")
    reaches(nvim, ":cnext<CR>", "b.py:new")
    warm.client("prime.changes.keep", sessionId=nvim.session, uri=(warm.project / "0.py").as_uri())
    nvim.sees("2 changes to review")
    nvim.command("Prime changes")
    nvim.until("vim.bo.buftype == 'quickfix' and vim.fn.getline('.'):find('b.py|1|')")
    nvim.keys(":Prime keep<CR>")
    nvim.sees("1 change to review")
    assert nvim.value("vim.fn.getline('.')").startswith("c.py|1|")
    reaches(nvim, ":cfirst<CR>", "c.py:made")


def test_keys_typed_at_once_act_on_the_hunk_that_the_jump_reaches(nvim):
    nvim.keys("ggOmine<CR><Esc>gg]h]hghu]h]hghu")
    nvim.sees("2 changes to review")
    assert disk(nvim) == ["mine", "", *BEFORE[1:9], "extra", *BEFORE[9:]]
    assert disk(nvim, "b.py") == ["old"]


def test_diff_split_shows_the_file_without_its_pending_hunks(nvim):
    nvim.keys("ghd")
    nvim.has_lines(BEFORE, "prime://before/a.py")
    assert nvim.value("vim.wo.diff")
    nvim.go_to("line_five")
    nvim.keys("ghk")
    nvim.has_lines([line.replace("5", "five") for line in BEFORE], "prime://before/a.py")
    nvim.keys("<C-w>hq")
    nvim.until("vim.fn.bufname() == 'a.py' and not vim.wo.diff")


@BOTH_VERSIONS
def test_screen_through_chat_review_and_tree(neovim, model):
    nvim = neovim("cart.py", files={"cart.py": "def total(xs):\n    return sum(xs) + 1\n"})
    model.script(cell("# Drop the stray one\nawait edit('cart.py', ' + 1', '')"), "It adds up.")
    nvim.keys(":Prime<CR>The total is off<CR>")
    nvim.sees("> The total is off", "✓ Drop the stray one · cart.py", "It adds up.")
    nvim.keys("<Esc>:Prime next<CR>")
    nvim.sees("      return sum(xs) + 1 ", "▎     return sum(xs)  ghk keep")
    nvim.keys("ghk")
    nvim.stops_seeing("+ 1")
    nvim.keys(":Prime tree<CR>")
    nvim.sees("· > The total is off", "$ Drop the stray one", "●   It adds up.")
    nvim.keys("ggr")
    nvim.sees("    return sum(xs) + 1 ", "Enter sends")
    assert "It adds up." not in nvim.screen()


def test_a_fix_in_another_repository_starts_a_session_there(nvim, warm, model):
    (other := warm.project.with_name("other")).mkdir()
    warm.git("init", "-q", str(other))
    (other / "c.py").write_text("old\n")
    model.script(cell("await edit('c.py', 'old', 'new')"), "Fixed.")
    nvim.command(f"edit {other}/c.py")
    nvim.command("Prime fix Renew it")
    nvim.sees("Fixed.")
    assert (other / "c.py").read_text() == "new\n"
