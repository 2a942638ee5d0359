"""Reviewing changes and moving in the tree."""

from support.logs import build, install, install_in_a_crash, install_many, rounds
from support.model import cell

LINES = [f"line {number}\n" for number in range(30)]


def test_a_diff_is_undone_redone_and_kept_a_hunk_at_a_time(tui, model, warm):
    file, before = warm.project / "notes.txt", "".join(LINES)
    file.write_text(before)
    top = before.replace("line 2\n", "top [b]\x1b[2J\n")
    both = top.replace("line 25\n", "bottom\n")
    model.script(cell(f"# Edit\nopen('notes.txt', 'w').write({both!r})"), "Edited.", "Will do.")
    tui.run("Edit it", "Edited.", "± 1 file to review")
    tui.press("C-r")
    tui.see("1 file to review", "▌    line 1\n", "▌  - line 2\n", "▌  + top [b]␛[2J", "+ bottom")
    tui.press("Down", "u")
    tui.see("Undone: notes.txt.", without=["@@ line 26"])
    assert file.read_text() == top
    tui.press("r")
    tui.see("@@ line 26")
    assert file.read_text() == both
    tui.press("k")
    tui.see("▌  + bottom", without=["@@ line 3"])
    tui.press("c")
    tui.run("Too terse", "Sent to Edit it.")
    tui.type("\x1b[117;2;85u")  # A capital U, from a terminal with kitty's keyboard protocol.
    tui.see("nothing to review")
    assert file.read_text() == top
    tui.press("q")
    tui.see("Too terse", "Will do.", without=["to review"])


def test_the_cursor_keeps_its_place_as_changes_are_reviewed_and_arrive(tui, model, warm):
    write = "for name in {!r}: await write(name, name * 3)".format
    model.script(cell(write("abc")), "Written.")
    tui.run("Write", "Written.", "± 3 files to review")
    session = model.requests[0].session_id
    tui.press("C-r")
    tui.see("3 files to review", "▌  + aaa")
    tui.press("k")
    tui.see("2 files to review", "▌  + bbb")
    warm.cells(write("0"), session=session)
    tui.see("3 files to review", "▌  + bbb")
    tui.press("Up", "u")
    tui.see("2 files to review", "▌  + ccc")


def test_another_sessions_work_is_shown_under_its_name_and_a_full_folder_opens(tui, warm):
    warm.cells("!mkdir gen\nfor n in range(250): open(f'gen/{n:03}', 'w').write('x')")
    tui.see("± 250 files to review")
    tui.press("C-r")
    tui.see("Run the cells.", "▌gen/  250 files")
    tui.press("Enter")
    tui.see("Changes in gen", "gen/000  created")
    tui.press("n")
    tui.see("gen/200  created", without=["gen/000"])


def test_a_folders_row_undoes_only_its_own_sessions_files(tui, warm, model):
    warm.cells("!mkdir gen; cd gen; touch $(seq 210)")
    model.script(cell("!touch gen/a gen/b gen/c"), "Added.")
    tui.run("Add three", "Added.", "± 213 files to review")
    tui.press("C-r")
    tui.see("▌gen/  3 files", "gen/  210 files")
    tui.press("u")
    tui.see("Undone: ", "210 files to review")
    assert len(list((warm.project / "gen").iterdir())) == 210


def test_the_tree_forks_labels_and_goes_back_with_the_files(tui, model, warm):
    model.script("One.", cell("open('made', 'w').close()"), "Two.", "Other.")
    tui.run("First", "One.", "○ idle")
    tui.run("Second", "Two.", "○ idle")
    tui.run("/tree", "Tree", "▌●   Two.")
    tui.press("m")
    tui.run("good", "[good] Two.")
    tui.press("e")
    tui.see("Only a prompt can be edited")
    tui.press("Up", "Up", "E")
    tui.see("Went back", "> Second", without=["Two."])
    assert not (warm.project / "made").exists()
    tui.run(" thoughts", "> Second thoughts", "Other.", "○ idle")
    assert "Two." not in model.requests[-1].text
    tui.press("C-t")
    tui.see("+ > Second\n", "+ > Second thoughts", "▌●")
    tui.press("p")
    tui.see("prompts only", without=["One."])
    tui.press("Up", "Up")
    tui.see("[good] Two.")
    tui.press("Enter")
    tui.see("Moved to", "Two.", without=["Other."])


def test_a_cell_that_changed_thousands_of_files_counts_them_all(alone, prime):
    alone.run(f"prime-lsp attach {install(prime, build(2500))}", "It is built.")
    alone.see("2,500 files")


def test_a_long_tree_and_a_long_list_of_sessions_come_in_pages(alone, prime):
    session = install(prime, rounds(200))
    install_many(prime, 120)
    alone.run(f"prime-lsp attach {session}", "answer 199")
    alone.run("/tree", "▌●   answer 199")
    alone.press("Home")
    alone.see("▌  ↑ 100 earlier")
    alone.press("Enter")
    alone.see("▌·   $ step(33)")
    alone.press("Home")
    alone.see("▌· > prompt 0")
    alone.press("/")
    alone.run("answer 177", "▌·   answer 177")
    alone.press("q")
    alone.see("answer 199")
    alone.run("/agents", "Old 0")
    alone.press("End")
    alone.see("Old 98", "▌  ↓ 21 older sessions")
    install_in_a_crash(prime)
    alone.see("Reconnected")
    alone.press("End")
    alone.see("Old 98", "▌  ↓ 22 older sessions")
    alone.press("Enter")
    alone.see("Old 99")
    alone.press("End")
    alone.see("Old 119", without=["older"])
