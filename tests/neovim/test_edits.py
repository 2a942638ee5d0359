"""Every route by which a change reaches a buffer, and what the user's next keys do."""

import pytest

from support.model import Hold, cell
from support.neovim import AUTO_SAVE, BOTH_VERSIONS, FORMAT_ON_SAVE
from support.waiting import PATIENCE, wait_for

TEXT = "one\ntwo\nthree\nfour\nfive\n"
EDIT = "await edit('a.py', 'four', 'FOUR')"
SED = "!sed -i.bak s/four/FOUR/ a.py && rm a.py.bak"
LOG_REQUESTS = """
vim.api.nvim_create_autocmd("User", { pattern = "PrimeEdit", command = "let g:edits += 1" })
vim.g.edits = 0
"""

# Auto save would leave these tests no unsaved text.
UNSAVED = pytest.mark.parametrize("on_save", ["", FORMAT_ON_SAVE], ids=["stock", "format"])


@pytest.fixture(params=["", AUTO_SAVE], ids=["stock", "auto-save"])
def on_save(request):
    return request.param


@pytest.fixture
def nvim(neovim):
    return neovim("a.py", files={"a.py": TEXT}, init=LOG_REQUESTS)


def disk(nvim, name="a.py"):
    return nvim.saved(name)


def assert_modified_unless_saved(nvim):
    assert nvim.value("vim.bo.modified") != (disk(nvim).splitlines() == nvim.lines())


def assert_saves_unwarned(nvim, name="a.py"):
    """A warning would hold back the save, or leave a W in the messages."""
    nvim.command(f"buffer {name} | checktime")
    nvim.keys("Golast<Esc>:write<CR>")
    assert "last" in disk(nvim, name)
    assert not any(word in nvim.messages() for word in ("W1", "WARNING"))


@BOTH_VERSIONS
def test_edit_is_saved_with_unsaved_text_and_one_undo_takes_back_only_the_edit(nvim):
    nvim.keys("Amine<Esc>")
    nvim.cells(EDIT)
    assert nvim.value("vim.g.edits") == 1
    assert disk(nvim) == "onemine\ntwo\nthree\nFOUR\nfive\n"
    assert nvim.lines() == disk(nvim).splitlines()
    assert not nvim.value("vim.bo.modified")
    nvim.keys("u")
    nvim.has_lines(["onemine", "two", "three", "four", "five"])
    assert_modified_unless_saved(nvim)
    assert_saves_unwarned(nvim)


@BOTH_VERSIONS
def test_edit_in_insert_mode_keeps_the_cursor_and_is_an_undo_step_of_its_own(nvim, model):
    model.script(hold := Hold(cell("await edit('a.py', 'one', 'zero\\nONE')")), "Done.")
    nvim.command("Prime chat Go.")
    assert hold.reached.wait(PATIENCE)
    nvim.keys("5Gma3GAbefore")
    nvim.has_lines(["one", "two", "threebefore", "four", "five"])
    hold.release()
    nvim.sees("Done.")
    nvim.keys("after<Esc>")
    nvim.has_lines(["zero", "ONE", "two", "threebeforeafter", "four", "five"])
    assert nvim.value('vim.fn.line("\'a")') == 6
    nvim.keys("u")
    nvim.has_lines(["zero", "ONE", "two", "threebefore", "four", "five"])
    nvim.keys("u")
    nvim.has_lines(["one", "two", "threebefore", "four", "five"])
    nvim.keys("u")
    nvim.has_lines(TEXT.splitlines())


def test_edits_to_a_hidden_buffer_undo_one_by_one_and_leave_the_typist_alone(nvim, model):
    second = "await edit('a.py', 'two', 'TWO')"
    model.script(hold := Hold(cell(f"{EDIT}\n{second}")), "Done.")
    nvim.command("edit b.py | Prime chat Go.")
    nvim.keys("ityping")
    nvim.has_lines(["typing"])
    hold.release()
    nvim.sees("Done.")
    assert nvim.value("{vim.fn.mode(), vim.fn.bufname(), vim.fn.col('.')}") == ["i", "b.py", 7]
    assert disk(nvim) == "one\nTWO\nthree\nFOUR\nfive\n"
    nvim.command("buffer a.py | undo")
    nvim.has_lines(["one", "two", "three", "FOUR", "five"])
    assert_saves_unwarned(nvim)


def test_file_that_is_open_nowhere_is_written_and_leaves_no_buffer(nvim):
    nvim.lua(
        """local defer = vim.defer_fn
        vim.defer_fn = function(action, delay)
          if delay < 60000 then return defer(action, delay) end
          _G.minutes_later = action
        end"""
    )
    nvim.cells("await write('new/b.py', 'made\\n')")
    assert disk(nvim, "new/b.py") == "made\n"
    assert nvim.value("{vim.g.edits, vim.fn.buflisted('new/b.py')}") == [0, 0]
    nvim.lua("minutes_later()")
    assert not nvim.value("vim.fn.bufloaded('new/b.py')")


@BOTH_VERSIONS
@pytest.mark.parametrize("hidden", [False, True], ids=["shown", "hidden"])
def test_shell_write_reloads_a_clean_buffer_undoably_and_without_an_edit(nvim, hidden):
    nvim.command("setlocal noswapfile | edit b.py" if hidden else "5")
    nvim.cells(SED)
    nvim.has_lines(["one", "two", "three", "FOUR", "five"], "a.py")
    assert nvim.value("{vim.g.edits, vim.fn.getbufvar('a.py', '&modified')}") == [0, 0]
    nvim.command("buffer a.py | undo")
    nvim.has_lines(TEXT.splitlines())
    assert_modified_unless_saved(nvim)
    assert_saves_unwarned(nvim)


@BOTH_VERSIONS
@UNSAVED
def test_shell_write_is_merged_into_unsaved_text_which_stays_unsaved(nvim):
    nvim.keys("Amine<Esc>")
    nvim.cells(SED)
    nvim.has_lines(["onemine", "two", "three", "FOUR", "five"])
    assert disk(nvim) == TEXT.replace("four", "FOUR")
    assert nvim.value("vim.bo.modified")
    nvim.keys("u")
    nvim.has_lines(["onemine", "two", "three", "four", "five"])
    assert nvim.value("vim.bo.modified")
    nvim.keys("<C-r>")
    assert_saves_unwarned(nvim)
    assert disk(nvim) == "onemine\ntwo\nthree\nFOUR\nfive\nlast\n"


@UNSAVED
def test_shell_write_over_unsaved_text_leaves_the_buffer_and_tells_both(nvim):
    nvim.keys("4GAmine<Esc>")
    [output] = nvim.cells(SED)
    assert nvim.lines() == ["one", "two", "three", "fourmine", "five"]
    assert "unsaved" in output
    nvim.chat_has("✗ ")
    assert "unsaved" in nvim.chat().partition("✗ ")[2].splitlines()[0]


@pytest.mark.parametrize("route", ["undo", "rewind"])
def test_taking_a_change_back_keeps_unsaved_text_and_the_next_save_is_unwarned(nvim, route):
    nvim.cells(EDIT)
    nvim.keys("ggAmine<Esc>")
    if route == "undo":
        nvim.command("Prime undo all")
    else:
        nvim.command("Prime tree")
        nvim.go_to("> Run the cells.")
        nvim.keys("r")
        nvim.sees("Enter sends")
    nvim.has_lines(["onemine", "two", "three", "four", "five"], "a.py")
    wait_for(lambda: disk(nvim) == TEXT.replace("one", "onemine"), "the save")
    nvim.until("vim.g.edits == 2")
    nvim.command("wincmd t")
    assert_saves_unwarned(nvim)


@UNSAVED
def test_unsaved_text_outlives_the_deletion_of_its_file(nvim):
    nvim.keys("Amine<Esc>")
    nvim.cells("!rm a.py")
    nvim.chat_has("its unsaved text remains")
    assert "Prime: " not in nvim.chat()
    nvim.command("write")
    assert disk(nvim) == TEXT.replace("one", "onemine")


def test_open_file_that_a_cell_deletes_keeps_its_buffer_and_comes_back(nvim, warm):
    nvim.cells("!rm a.py")
    lines = TEXT.splitlines()
    assert nvim.lines() == lines
    assert not (warm.project / "a.py").exists()
    nvim.sees("1 change to review")
    nvim.command("Prime undo all")
    nvim.stops_seeing("to review")
    assert nvim.lines() == lines
    assert (warm.project / "a.py").exists()
    assert_saves_unwarned(nvim)


@UNSAVED
def test_plain_client_with_the_stock_handler_gets_the_right_text(neovim, warm):
    start = "vim.lsp.start({ name = 'plain', cmd = { 'prime-lsp', 'serve' }, root_dir = '.' })"
    nvim = neovim("a.py", files={"a.py": TEXT}, installed=False)
    nvim.keys("Amine<Esc>")
    nvim.lua(start)
    wait_for(lambda: "mine" in warm.cells("print(await read('a.py'))")[0], "the buffer")
    warm.cells(EDIT)
    assert nvim.lines() == ["onemine", "two", "three", "FOUR", "five"]
    assert disk(nvim).splitlines() == nvim.lines()


def test_merged_worktree_arrives_as_an_edit(nvim, model):
    model.script(cell(EDIT), "Changed.", when="Shout")
    nvim.keys("Amine<Esc>")
    nvim.cells("c = await rlm('Shout', isolate=True)\nawait c.result()\nawait c.merge()")
    assert nvim.lines() == ["onemine", "two", "three", "FOUR", "five"]
    assert nvim.value("vim.g.edits") == 1
    assert_saves_unwarned(nvim)


SHAPES = {
    "crlf.txt": ("a\r\nb\r\n", "a\nb", "A\nB\nC", "A\r\nB\r\nC\r\n"),
    "bom.txt": ("\ufeffa\nb\n", "a", "A", "\ufeffA\nb\n"),
    "no-final-newline.txt": ("a\nb", "b", "B", "a\nB"),
    "gains-newline.txt": ("a\nb", "b", "b\n", "a\nb\n"),
    "loses-newline.txt": ("a\nb\n", "b\n", "b", "a\nb"),
    "append.txt": ("a\n", "a\n", "a\nb\n", "a\nb\n"),
    "emptied.txt": ("a\n", "a\n", "", ""),
    "mixed.txt": ("a\r\nb\nc\r\n", "a", "A", "A\r\nb\nc\r\n"),
    "emoji.txt": ("😀😀\n", "😀😀", "😀é😀", "😀é😀\n"),
    "form-feed.txt": ("a\x0cb\u2028\nc\n", "c", "C", "a\x0cb\u2028\nC\n"),
    "thé % #1.txt": ("a\n", "a", "A", "A\n"),
}


@BOTH_VERSIONS
@pytest.mark.parametrize("route", ["edit", "open"])
def test_files_keep_their_shape(neovim, warm, route):
    nvim = neovim(*SHAPES, files={name: shape[0] for name, shape in SHAPES.items()})
    nvim.lua("vim.tbl_map(vim.fn.bufload, vim.api.nvim_list_bufs())")
    calls = [
        f"await edit({name!r}, {old!r}, {new!r})"
        if route == "edit"
        else f"open({name!r}, 'wb').write({after.encode()!r});"
        for name, (_, old, new, after) in SHAPES.items()
    ]
    [output] = nvim.cells("\n".join(calls))
    expected = {name: shape[3] for name, shape in SHAPES.items()}
    assert {name: disk(nvim, name) for name in SHAPES} == expected, output
    assert nvim.value("#vim.fn.getbufinfo({ bufmodified = 1, buflisted = 1 })") == 0
    nvim.lua("vim.cmd('silent bufdo setlocal nofixeol | write')")
    assert {name: disk(nvim, name) for name in SHAPES} == expected


def test_file_that_is_not_utf_8_keeps_its_bytes(neovim, warm):
    nvim = neovim("a.py", files={"a.py": b"# \xa9\nx=1\n"})
    nvim.cells("await edit('a.py', 'x=1', 'x=2')")
    assert (warm.project / "a.py").read_bytes() == b"# \xa9\nx=2\n"
    nvim.has_lines(["# ©", "x=2"])


def test_buffer_of_a_new_file_and_of_a_link_are_found(neovim, warm):
    (warm.project / "link.py").symlink_to("a.py")
    nvim = neovim("link.py", files={"a.py": TEXT})
    nvim.keys("Amine<Esc>")
    nvim.command("edit sub/new.py")
    nvim.cells(f"{EDIT}\nawait write('sub/new.py', 'made\\n')")
    assert disk(nvim) == "onemine\ntwo\nthree\nFOUR\nfive\n"
    assert (warm.project / "link.py").is_symlink()
    assert nvim.lines() == ["made"]
    assert_saves_unwarned(nvim, "sub/new.py")


def test_edit_after_neovim_added_a_final_newline_on_saving(neovim):
    nvim = neovim("a.py", files={"a.py": "one\nfour"})
    nvim.connect()
    nvim.keys("Amine<Esc>:write<CR>")
    nvim.cells(EDIT)
    assert disk(nvim) == "onemine\nFOUR\n"


def test_read_only_buffer_refuses_with_the_reason_and_no_prompt(nvim):
    nvim.command("setlocal readonly")
    [output] = nvim.cells(EDIT)
    assert "read-only in Neovim" in output
    assert (disk(nvim), nvim.lines()) == (TEXT, TEXT.splitlines())


def test_typing_throughout_a_run_of_edits_loses_nothing(nvim, model):
    edits = "for n in range(15): await edit('a.py', 'five', f'{n}\\nfive')"
    model.script(cell(edits), "Done.")
    nvim.command("Prime chat Go.")
    nvim.keys("A")
    typed = []

    def type_until_done():
        typed.append("xyé"[len(typed) % 3])
        nvim.keys(typed[-1])
        return "Done." in nvim.screen()

    wait_for(type_until_done, "the edits")
    nvim.until(f"vim.fn.getline(1) == 'one{''.join(typed)}'")
    added = nvim.lines()[4:-1]
    assert added == [str(n) for n in range(len(added))]
    assert len(added) == 15 or "The user is typing" in nvim.chat()
    assert_saves_unwarned(nvim)


@UNSAVED
def test_agent_that_was_started_elsewhere_reaches_an_editor_with_autostart(neovim, warm):
    init = "require('prime').setup({ autostart = true })"
    nvim = neovim("a.py", files={"a.py": TEXT}, init=init)
    nvim.keys("Amine<Esc>")
    wait_for(lambda: "mine" in warm.cells("print(await read('a.py'))")[0], "the buffer")
    warm.cells(EDIT)
    assert nvim.lines() == ["onemine", "two", "three", "FOUR", "five"]


def test_edit_for_an_older_version_is_refused_and_says_so(nvim):
    nvim.connect()
    apply = """local client = vim.lsp.get_clients({ name = "prime" })[1]
    local top = { line = 0, character = 0 }
    local change = {
      textDocument = { uri = vim.uri_from_bufnr(0), version = ... },
      edits = { { range = { start = top, ["end"] = top }, newText = "new_" } },
    }
    local params = { edit = { documentChanges = { change } } }
    return client.handlers["workspace/applyEdit"](nil, params, { client_id = client.id })"""
    stale = nvim.value("vim.b.changedtick")
    nvim.keys("Amine<Esc>")
    assert nvim.lua(apply, stale)["applied"] is False
    assert nvim.lines()[0] == "onemine"
    assert nvim.lua(apply, nvim.value("vim.b.changedtick")) == {"applied": True}
    assert nvim.lines()[0] == "new_onemine"


def test_a_buffer_in_another_encoding_is_given_only_ascii(nvim):
    nvim.command("edit ++enc=latin1")
    refused, _ = nvim.cells("await edit('a.py', 'one', '一')", EDIT)
    assert "open as latin1, not UTF-8" in refused
    assert disk(nvim) == TEXT.replace("four", "FOUR")
