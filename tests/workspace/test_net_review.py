"""Pending work is one difference for each file, whatever the cells and the user did on the way."""

import os
import time

import pytest

from support.changes import Paused, changes, commit, contents, lay_out, pending, review, sides
from support.editor import Editor
from support.lsp import LspError
from support.waiting import wait_for

LINES = "".join(f"line {n}\n" for n in range(1, 10))
AS_AGENT = "git -c user.name=A -c user.email=a@example.invalid"
MEGABYTE = 2**20


def edit(old, new, name="a.txt"):
    return f"await edit({name!r}, {old!r}, {new!r})"


@pytest.fixture
def file(warm):
    commit(warm, {"a.txt": LINES})
    return warm.project / "a.txt"


def ids(prime, name="a.txt"):
    return [hunk["id"] for hunk in pending(prime)[name]["hunks"]]


def slash(prime, text):
    return prime.client("prime.chat", sessionId=prime.session, text=text)["reply"]


def go_to(prime, entry):
    prime.client("prime.tree.goto", sessionId=prime.session, entryId=entry, restoreFiles=True)


def leaf(prime):
    return prime.client("prime.tree", sessionId=prime.session)["leafId"]


@pytest.mark.quick
def test_three_cells_on_one_line_give_one_hunk_under_the_last(warm, file):
    warm.cells(edit("line 5", "A"), "!sed -i s/A/B/ a.txt", edit("B", "C"))
    [hunk] = pending(warm, context=True)["a.txt"]["hunks"]
    assert (hunk["above"][-1], hunk["removed"], hunk["added"]) == ("line 4", ["line 5"], ["C"])
    [change] = changes(warm)
    assert change["entryId"] == warm.client.entries(warm.session, "toolResult")[-1]["id"]
    own = warm.client("prime.changes", sessionId=warm.session, byCell=True)["changes"]
    assert [c["files"][0]["hunks"][0]["added"] for c in own] == [["A"], ["B"], ["C"]]
    review(warm, "undo", hunkId=hunk["id"])
    assert file.read_text() == LINES and pending(warm) == {}
    review(warm, "redo")
    assert sides(warm) == [(["line 5"], ["C"])]


@pytest.mark.parametrize(
    "cells",
    [
        ["!echo a > new; printf '\\0' > b", "!rm new b"],
        [edit("line 5", "five"), edit("five", "line 5")],
        ["!mv a.txt b.txt", "!mv b.txt a.txt"],
        ["!cp a.txt b.txt; rm a.txt", "!cat b.txt > a.txt", "!rm b.txt"],
        ["!chmod +x a.txt", "!chmod -x a.txt"],
    ],
)
def test_no_difference_gives_no_row(warm, file, cells):
    before = contents(warm.project)
    warm.cells(*cells)
    assert pending(warm) == {} and changes(warm) == []
    assert review(warm, "undo")["refused"] == [] and contents(warm.project) == before


def test_an_empty_file_that_comes_or_goes_by_way_of_some_text_is_undone(warm):
    lay_out(warm.project, {"gone": ""})
    before = contents(warm.project)
    warm.cells("!echo x | tee gone > new", "!rm gone; : > new")
    assert [file["kind"] for file in pending(warm).values()] == ["deleted", "created"]
    review(warm, "undo")
    assert contents(warm.project) == before


def test_a_stash_and_its_pop_leave_the_hunks_as_they_were(warm, file):
    file.write_text(LINES.replace("line 1", "mine"))
    warm.cells(edit("line 5", "five"), f"!{AS_AGENT} stash -q", "!git stash pop -q")
    assert sides(warm) == [(["line 5"], ["five"])]
    warm.git("stash", "-q")
    assert pending(warm) == {}
    warm.git("stash", "pop", "-q")
    review(warm, "undo")
    assert file.read_text() == LINES.replace("line 1", "mine")


@pytest.mark.parametrize("first", ["!rm a.txt", "!echo stub > a.txt", "!printf '\\0' > a.txt"])
def test_the_hunks_of_a_file_that_was_written_again_are_reviewed_one_by_one(prime, first):
    lay_out(prime.project, {"a.txt": LINES})
    wanted = LINES.replace("line 2", "two").replace("line 5", "five").replace("line 8", "eight")
    prime.cells(first, f"open('a.txt', 'w').write({wanted!r})")
    two, five, eight = ids(prime)
    review(prime, "keep", hunkId=five)
    review(prime, "undo", hunkId=two)
    prime.run("shutdown")
    assert ids(prime) == [eight]
    review(prime, "undo")
    assert (prime.project / "a.txt").read_text() == LINES.replace("line 5", "five")
    review(prime, "redo")
    review(prime, "redo")
    assert (prime.project / "a.txt").read_text() == wanted and ids(prime) == [two, eight]


def test_an_edited_hunk_is_left_by_a_bulk_undo_and_undone_by_name(warm, file):
    warm.cells(edit("line 2\n", "two\nand more\n"), edit("line 8", "eight"))
    file.write_text(mine := file.read_text().replace("two", "two, mine"))
    assert sides(warm)[0] == (["line 2"], ["two, mine", "and more"])
    [refusal] = review(warm, "undo")["refused"]
    assert refusal.startswith("a.txt:2-3 was not undone") and "`/undo a.txt:2`" in refusal
    assert "Redo brings them back" in slash(warm, "/undo a.txt:2")
    assert file.read_text() == LINES
    slash(warm, "/redo")
    assert file.read_text() == mine.replace("eight", "line 8")


def test_what_the_agent_writes_over_the_users_edit_is_undone_back_to_that(warm, file):
    warm.cells(edit("line 5", "five"))
    file.write_text(mine := LINES.replace("line 5", "five, mine"))
    warm.cells(edit("five, mine", "5"), session=warm.session)
    assert sides(warm) == [(["five, mine"], ["5"])]
    [refusal] = review(warm, "undo")["refused"]
    assert file.read_text() == mine and refusal.startswith("a.txt:5 ")


def test_redo_puts_new_lines_back_on_their_side_of_the_users(warm, file):
    warm.cells(edit("line 5\n", "line 5\nagent\n"))
    file.write_text(both := file.read_text().replace("agent", "mine\nagent"))
    review(warm, "undo")
    review(warm, "redo")
    assert file.read_text() == both


def test_redo_reverses_only_the_last_undo(warm, file):
    warm.cells(edit("line 2", "two"))
    review(warm, "undo")
    warm.cells(edit("line 8", "eight"), session=warm.session)
    review(warm, "undo")
    review(warm, "redo")
    assert file.read_text() == LINES.replace("line 8", "eight")


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_hunk_that_was_taken_back_by_hand_stays_so_through_a_rewind(warm, file, is_kept):
    warm.cells("1")
    first = leaf(warm)
    warm.cells(edit("line 2", "2"), edit("2\n", "two\n"), edit("line 8", "8"), session=warm.session)
    last = leaf(warm)
    if is_kept:
        review(warm, "keep")
    file.write_text(wanted := LINES.replace("line 8", "8"))
    go_to(warm, first)
    assert file.read_text() == LINES
    go_to(warm, last)
    assert file.read_text() == wanted


def test_the_users_commit_keeps_its_hunks_and_the_agents_does_not(warm, file):
    editor = Editor(warm)
    warm.cells(edit("line 2", "two"), f"!{AS_AGENT} commit -qam Agent", edit("line 8", "eight"))
    assert len(sides(warm)) == 2
    editor.events.clear()
    warm.git("commit", "-qam", "Mine")
    editor.event(lambda event: event.get("topic") == "changes")
    assert pending(warm) == {}
    warm.cells(edit("two", "2"), edit("eight", "8"), session=warm.session)
    whole = file.read_text()
    file.write_text(whole.replace("\n8\n", "\neight\n"))
    warm.git("add", "a.txt")
    file.write_text(whole)
    warm.git("commit", "-qm", "Part")
    assert sides(warm) == [(["eight"], ["8"])]


@pytest.mark.parametrize("is_edited", [False, True])
def test_hunks_follow_the_users_rename(warm, file, is_edited):
    warm.cells(edit("line 2", "two"))
    if is_edited:
        file.write_text(file.read_text() + "mine\n")
        assert pending(warm)
    (warm.project / "src").mkdir()
    moved = file.rename(warm.project / "src/b.txt")
    assert list(pending(warm)) == ["src/b.txt"]
    review(warm, "undo")
    assert moved.read_text() == LINES + "mine\n" * is_edited and not file.exists()


def test_every_sessions_hunks_follow_a_rename_and_its_reversal(warm, file):
    warm.cells(edit("line 2", "two"))
    warm.cells(edit("line 8", "eight"))
    editor = Editor(warm)
    for old, new in (("a.txt", "b.txt"), ("b.txt", "a.txt"), ("a.txt", "b.txt")):
        warm.git("mv", old, new)
        rows = editor("prime.changes.pending")["files"]
        assert [row["uri"] for row in rows] == [(warm.project / new).as_uri()] * 2
        assert sorted(hunk["added"] for row in rows for hunk in row["hunks"]) == [
            ["eight"],
            ["two"],
        ]
    assert editor("prime.changes.undo", sessionId=None)["refused"] == []
    assert (warm.project / "b.txt").read_text() == LINES


def test_the_workspaces_work_is_listed_by_session_and_undone_in_order(warm, file):
    warm.cells(edit("line 2", "two"), edit("line 5", "five"))
    first = warm.session
    warm.cells(edit("five", "5"), "!touch new")
    editor = Editor(warm)
    listed = editor("prime.changes.pending")
    assert [(s["sessionId"], s["files"]) for s in listed["sessions"]] == [
        (warm.session, 2),
        (first, 1),
    ]
    assert editor("prime.changes.original", sessionId=None, uri=file.as_uri())["text"] == LINES
    assert editor("prime.changes.undo", sessionId=None)["refused"] == []
    assert file.read_text() == LINES
    assert editor("prime.changes.redo", sessionId=None)["refused"] == []
    assert file.read_text() == LINES.replace("line 2", "two").replace("line 5", "5")


def test_typing_names_only_its_own_file_to_clients(warm, file):
    warm.cells(edit("line 2", "two"), "!echo b > b.txt")
    assert pending(warm)
    editor = Editor(warm)
    buffer = editor.open("a.txt")
    editor.event(lambda event: event.get("uris") == [buffer.uri])
    assert len(pending(warm)) == 2
    editor.events.clear()
    buffer.type("mine\n", at=0)
    assert editor.event(lambda event: event.get("topic") == "changes")["uris"] == [buffer.uri]
    assert [f["hunks"][0]["line"] for f in pending(warm, uri=buffer.uri).values()] == [2]


def test_many_files_are_folded_by_folder_and_paged_but_not_an_open_one(warm):
    many = "for n in range(450): open(f'gen/deep/{n:03}.txt', 'w').write('x')"
    warm.cells(f"!mkdir -p gen/deep; echo a > a.txt\n{many}")
    Editor(warm).open("gen/deep/449.txt")
    rows = {name: file["files"] for name, file in pending(warm).items()}
    assert rows == {"a.txt": 0, "gen": 449, "gen/deep/449.txt": 0}
    asked = {"sessionId": warm.session, "uri": (warm.project / "gen/deep").as_uri(), "after": None}
    uris = []
    while not uris or asked["after"]:
        page = warm.client("prime.changes.pending", **asked)
        assert len(page["files"]) <= 201 and page["sessions"][0]["files"] == 450
        uris, asked["after"] = uris + [file["uri"] for file in page["files"]], page["next"]
    assert len(uris) == len(set(uris)) == 450
    review(warm, "keep", "gen")
    assert list(pending(warm)) == ["a.txt"]


def test_a_folded_folder_has_a_row_for_each_session(warm):
    warm.cells("!mkdir gen; cd gen; touch $(seq 210)")
    first = warm.session
    warm.cells("!touch gen/a gen/b")
    rows = Editor(warm)("prime.changes.pending")["files"]
    assert {row["sessionId"]: row["files"] for row in rows} == {first: 210, warm.session: 2}


ARCHIVING = ["!gzip data/big.csv", "!tar czf d.tgz data && rm -r data"]


@pytest.mark.parametrize("code", ARCHIVING)
def test_an_archived_original_comes_back(warm, code):
    commit(warm, {".gitignore": "data\n", "data/big.csv": os.urandom(17 * MEGABYTE)})
    before = contents(warm.project)
    warm.cells(code)
    assert review(warm, "undo")["refused"] == [] and contents(warm.project) == before


@pytest.mark.parametrize("code", ARCHIVING)
@pytest.mark.parametrize("ignored", ["", "data"])
def test_the_copy_stays_if_the_original_was_not_saved_and_undo_says_so_first(prime, code, ignored):
    prime.configure(permissions="full", changes={"max_file_mb": 1})
    commit(prime, {".gitignore": ignored, "a.txt": LINES})
    lay_out(prime.project, {"data/big.csv": b"0" * 5 * MEGABYTE})
    prime.cells(edit("line 2", "two"), code)
    after = contents(prime.project)
    with pytest.raises(LspError, match=r"Nothing has been undone yet.*big\.csv"):
        slash(prime, "/undo .")
    assert contents(prime.project) == after
    assert "only copy of big.csv" in slash(prime, "/undo .")
    assert contents(prime.project).keys() == after.keys()
    assert (prime.project / "a.txt").read_text() == LINES


@pytest.mark.parametrize("mode", ["workspace", "full"])
def test_a_log_that_grows_for_a_while_takes_two_versions(prime, mode):
    prime.configure(permissions=mode)
    lay_out(prime.project, {"run.log": b"x" * 12 * MEGABYTE})
    prime.cells("!for n in $(seq 40); do echo $n >> run.log; sleep 0.05; done")
    prime.run("shutdown")
    stored = sum(blob.stat().st_size for blob in prime.home.glob("store/*/??/*"))
    assert stored // (12 * MEGABYTE) == 2
    review(prime, "undo")
    assert (prime.project / "run.log").stat().st_size == 12 * MEGABYTE


@pytest.mark.parametrize("mode", ["workspace", "full"])
def test_a_shell_write_reaches_unsaved_text_while_its_cell_runs(prime, mode):
    prime.configure(permissions=mode)
    lay_out(prime.project, {"a.txt": LINES})
    buffer = Editor(prime).open("a.txt")
    buffer.type("mine\n")
    cell = Paused(prime, "!sed -i 's/line 2/two/' a.txt")
    wait_for(lambda: buffer.text == LINES.replace("line 2", "two") + "mine\n", "the merge")
    cell.finish()
    assert sides(prime) == [(["line 2"], ["two"])]


def test_text_that_an_editor_restores_is_merged_with_what_the_agent_did_meanwhile(prime):
    lay_out(prime.project, {"a.txt": LINES})
    editor = Editor(prime)
    editor.open("a.txt").type("mine\n")
    editor.close()
    prime.cells(edit("line 2", "two"))
    prime.run("shutdown")
    editor = Editor(prime)
    buffer = editor.open("a.txt", restored=LINES + "mine\n")
    wait_for(lambda: buffer.text == LINES.replace("line 2", "two") + "mine\n", "the merge")
    assert sides(prime) == [(["line 2"], ["two"])]


@pytest.mark.parametrize("line", ["line 9", "line 3"])
def test_a_hunk_that_is_redone_after_another_edit_is_pending_again(warm, file, line):
    warm.cells(edit("line 2", "two"))
    review(warm, "undo")
    warm.cells(edit(line, "later"), session=warm.session)
    review(warm, "redo")
    assert [added for _, added in sides(warm)] == [["two"], ["later"]]
    review(warm, "undo")
    assert file.read_text() == LINES


@pytest.mark.parametrize("meanwhile", ["commit", "edit", "undo"])
def test_a_stashed_hunk_is_pending_when_it_comes_back(warm, file, meanwhile):
    warm.cells(edit("line 2", "two"))
    warm.git("stash", "-q")
    if meanwhile == "commit":
        file.write_text(LINES.replace("line 9", "mine"))
        warm.git("commit", "-qam", "Mine")
    else:
        warm.cells(edit("line 9", "nine"), session=warm.session)
    if meanwhile == "undo":
        review(warm, "undo")
    assert (["line 2"], ["two"]) not in sides(warm)
    warm.git("add", "-A")
    warm.git("stash", "pop", "-q")
    assert sides(warm)[0] == (["line 2"], ["two"])


def test_a_commit_keeps_its_hunks_although_head_has_moved_on(warm, file):
    warm.cells(edit("line 2", "two"))
    second = int(time.time())
    wait_for(lambda: time.time() > second + 1.1, "a second that git's log can tell apart")
    warm.git("commit", "-qam", "Mine")
    warm.git("checkout", "-qb", "other")
    assert pending(warm) == {}


def test_a_redo_that_is_refused_does_not_stand_in_the_way_of_another(warm, file):
    warm.cells(edit("line 2", "two"), edit("line 9", "nine"))
    slash(warm, "/undo a.txt:2")
    slash(warm, "/undo a.txt:9")
    file.write_text(mine := LINES.replace("line 9", "mine"))
    with pytest.raises(LspError, match=r"a\.txt:9 was not redone.*/redo FILE:LINE"):
        slash(warm, "/redo")
    slash(warm, "/redo a.txt:2")
    assert file.read_text() == mine.replace("line 2", "two")


@pytest.mark.parametrize("by", ["the agent", "another session"])
def test_hunks_follow_a_rename_after_which_the_file_was_edited_unseen(warm, file, by):
    warm.cells(edit("line 2", "two"))
    first = warm.session
    warm.git("mv", "a.txt", "b.txt")
    warm.cells(edit("line 8", "8", "b.txt"), session=first if by == "the agent" else None)
    assert review(warm, "undo", sessionId=first)["refused"] == []
    wanted = LINES if by == "the agent" else LINES.replace("line 8", "8")
    assert (warm.project / "b.txt").read_text() == wanted


def test_a_redo_finds_a_file_that_was_renamed_after_the_undo(warm, file):
    warm.cells(edit("line 2", "two"))
    review(warm, "undo")
    moved = file.rename(warm.project / "b.txt")
    review(warm, "redo")
    assert moved.read_text() == LINES.replace("line 2", "two")


def test_a_hunk_under_another_sessions_waits_for_that_one(warm, file):
    warm.cells(edit("line 2", "A"))
    first, [hunk] = warm.session, ids(warm)
    warm.cells(edit("A", "B"))
    listed = Editor(warm)("prime.changes.pending")
    assert ([f["sessionId"] for f in listed["files"]], listed["count"]) == ([warm.session], 1)
    with pytest.raises(LspError, match="undo or keep its change first"):
        review(warm, "undo", sessionId=first, hunkId=hunk)
    review(warm, "undo")
    review(warm, "undo", sessionId=first, hunkId=hunk)
    assert file.read_text() == LINES


def test_an_undo_after_a_popped_stash_takes_only_the_agents_lines(warm, file):
    file.write_text(LINES.replace("line 1", "mine").replace("line 5", "five"))
    warm.git("stash", "-q")
    warm.cells(edit("line 5", "five"), edit("line 9", "nine"))
    warm.git("add", "-A")
    warm.git("stash", "pop", "-q")
    popped = file.read_text()
    review(warm, "undo")
    assert file.read_text() == LINES.replace("line 1", "mine")
    review(warm, "redo")
    assert file.read_text() == popped
