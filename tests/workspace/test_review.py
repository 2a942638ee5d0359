import re

import pytest

from prime_lsp.protocol.base import timestamp
from support.changes import changes, commit, files, lay_out, pending, review, sides
from support.editor import Editor
from support.lsp import LspError
from support.model import cell

LINES = "".join(f"line {n}\n" for n in range(1, 10))
TWO_HUNKS = "!sed -i.bck 's/line 2/two/; s/line 8/eight/' a.txt; rm a.txt.bck"


@pytest.fixture
def edited(warm):
    """`a.txt`, in which one cell has changed lines 2 and 8."""
    lay_out(warm.project, {"a.txt": LINES})
    warm.cells(TWO_HUNKS)
    return warm.project / "a.txt"


def hunks(prime, name="a.txt"):
    return files(prime)[name]["hunks"]


def next_request(prime):
    prime.model.script("Noted.")
    prime.client.ask("Go on.", prime.session)
    return prime.model.requests[-1].text


def test_hunks_follow_the_users_typing_and_clients_are_told(warm, edited):
    editor = Editor(warm)
    buffer = editor.open("a.txt")
    assert [(h["line"], h["removed"], h["added"]) for h in hunks(warm)] == [
        (1, ["line 2"], ["two"]),
        (7, ["line 8"], ["eight"]),
    ]
    editor.events.clear()
    buffer.replace("line 5\n", "line 5\nmine\nmine\n")
    editor.event(lambda event: event.get("topic") == "changes")
    assert [hunk["line"] for hunk in hunks(warm)] == [1, 9]
    buffer.replace("two", "two!")
    assert [hunk["overlapped"] for hunk in hunks(warm)] == [True, False]


@pytest.mark.quick
def test_one_hunk_is_undone_and_the_agent_is_told_without_a_turn(warm, edited):
    first, second = hunks(warm)
    asked = len(warm.model.requests)
    review(warm, "undo", hunkId=second["id"])
    assert edited.read_text() == LINES.replace("line 2", "two")
    assert [(h["id"], h["state"]) for h in hunks(warm)] == [
        (first["id"], "pending"),
        (second["id"], "undone"),
    ]
    assert len(warm.model.requests) == asked
    assert "The user undid changes to: a.txt (only at line 8)" in next_request(warm)
    review(warm, "redo", hunkId=second["id"])
    assert "eight" in edited.read_text()
    assert "The user put back" in next_request(warm)


@pytest.mark.quick
def test_what_is_kept_is_undone_only_by_name(warm, edited):
    first, _ = hunks(warm)
    review(warm, "keep", hunkId=first["id"])
    assert review(warm, "original", "a.txt")["text"] == LINES.replace("line 2", "two")
    review(warm, "undo")
    assert edited.read_text() == LINES.replace("line 2", "two")
    assert review(warm, "undo")["reply"] == "No files to undo."
    review(warm, "undo", hunkId=first["id"])
    assert edited.read_text() == LINES


def test_a_file_and_a_change_are_undone_alone(warm):
    warm.cells("!echo 1 | tee a > b", "!echo 1 | tee c > d")
    first, second = changes(warm)
    review(warm, "undo", "a")
    review(warm, "undo", changeId=second["id"])
    assert [path.name for path in warm.project.iterdir()] == ["b"]
    review(warm, "keep", changeId=first["id"])
    states = {name: file["state"] for name, file in files(warm).items()}
    assert states == {"a": "undone", "b": "kept", "c": "undone", "d": "undone"}


@pytest.mark.quick
def test_undo_keeps_later_edits_and_refuses_an_overlapped_hunk_by_its_line(warm, edited):
    edited.write_text("top\n" + edited.read_text().replace("two", "two, mine"))
    [refusal] = review(warm, "undo")["refused"]
    assert refusal.startswith("a.txt:3 was not undone: those lines have been edited since;")
    assert edited.read_text() == "top\n" + LINES.replace("line 2", "two, mine")
    with pytest.raises(LspError, match=r"a\.txt:3"):
        review(warm, "undo")


def test_successive_changes_to_one_line_are_undone_newest_first(warm):
    lay_out(warm.project, {"a.txt": "0\n"})
    warm.cells("await edit('a.txt', '0', '1')", "!echo 2 > a.txt", "!mv a.txt b.txt", "!rm b.txt")
    review(warm, "undo")
    assert {path.name: path.read_text() for path in warm.project.iterdir()} == {"a.txt": "0\n"}


def test_hunks_of_a_file_that_was_renamed_later_are_undone_where_it_now_is(warm, edited):
    warm.cells("!mv a.txt b.txt", session=warm.session)
    listed = changes(warm)[0]["files"][0]
    assert listed["uri"].endswith("/b.txt")
    review(warm, "undo", hunkId=listed["hunks"][0]["id"])
    assert (warm.project / "b.txt").read_text() == LINES.replace("line 8", "eight")
    review(warm, "undo")
    assert {path.name: path.read_text() for path in warm.project.iterdir()} == {"a.txt": LINES}


def test_undo_survives_a_change_of_line_endings(warm, edited):
    edited.write_bytes(edited.read_bytes().replace(b"\n", b"\r\n"))
    assert [hunk["overlapped"] for hunk in hunks(warm)] == [False, False]
    review(warm, "undo")
    assert edited.read_bytes() == LINES.replace("\n", "\r\n").encode()


def test_a_change_of_line_endings_is_itself_undone(warm):
    lay_out(warm.project, {"a.txt": b"a\r\nb\r\nc\n"})
    warm.cells("open('a.txt', 'w').write('a\\nb\\nc\\n')")
    review(warm, "undo")
    assert (warm.project / "a.txt").read_bytes() == b"a\r\nb\r\nc\n"


def test_undoing_a_creation_keeps_what_the_user_added(warm):
    warm.cells("await write('a.txt', 'agent\\n')", "!printf '\\0' > b.bin")
    lay_out(warm.project, {"a.txt": "agent\nmine\n", "b.bin": b"\0mine"})
    [refusal] = review(warm, "undo")["refused"]
    assert refusal.startswith("b.bin was not undone: it has been changed since")
    assert (warm.project / "a.txt").read_text() == "mine\n"
    assert (warm.project / "b.bin").read_bytes() == b"\0mine"


def test_undoing_a_deletion_never_overwrites_a_new_file(warm):
    lay_out(warm.project, {"a.txt": "old\n"})
    warm.cells("!rm a.txt")
    lay_out(warm.project, {"a.txt": "mine\n"})
    with pytest.raises(LspError, match="another file there"):
        review(warm, "undo")
    assert (warm.project / "a.txt").read_text() == "mine\n"


def test_undo_does_not_follow_a_link_that_was_put_in_its_way(warm, tmp_path):
    lay_out(warm.project, {"src/a.txt": "a\n"})
    warm.cells("!rm -r src")
    (tmp_path / "elsewhere").mkdir()
    (warm.project / "src").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(LspError, match="symbolic link"):
        review(warm, "undo")
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_undo_touches_only_that_sessions_work(warm, edited):
    first = warm.session
    warm.cells("await edit('a.txt', 'line 5', 'five')")
    review(warm, "undo", sessionId=first)
    assert edited.read_text() == LINES.replace("line 5", "five")


def test_undo_of_an_edit_to_a_dirty_buffer_keeps_the_unsaved_text(warm):
    lay_out(warm.project, {"a.txt": LINES})
    editor = Editor(warm)
    buffer = editor.open("a.txt")
    buffer.type("unsaved\n")
    warm.cells("await edit('a.txt', 'line 2', 'two')")
    buffer.type("later\n", at=0)
    review(warm, "undo")
    assert buffer.text == buffer.path.read_text() == f"later\n{LINES}unsaved\n"
    assert editor.save_warnings == []


def test_a_hunk_that_the_user_took_back_by_hand_is_shown_as_undone(warm, edited):
    edited.write_text(LINES.replace("line 8", "eight"))
    assert [hunk["state"] for hunk in hunks(warm)] == ["undone", "pending"]
    review(warm, "redo", hunkId=hunks(warm)[0]["id"])
    assert "two" in edited.read_text()
    edited.write_text(LINES.replace("line 8", "eight"))
    assert review(warm, "undo")["refused"] == []
    assert edited.read_text() == LINES


def test_listing_and_keeping_start_no_worker_and_outlast_the_daemon(prime):
    lay_out(prime.project, {"a.txt": LINES})
    prime.cells(TWO_HUNKS)
    prime.run("shutdown")
    log = prime.log_path(prime.session).read_text()
    review(prime, "keep", hunkId=hunks(prime)[0]["id"])
    assert prime.status()["workers"] == []
    assert prime.log_path(prime.session).read_text() == log and "prime.change" not in log
    prime.run("shutdown")
    assert [hunk["state"] for hunk in hunks(prime)] == ["kept", "pending"]
    prime.client.chat("/undo", prime.session)
    assert (prime.project / "a.txt").read_text() == LINES.replace("line 2", "two")


def test_a_subagents_changes_are_listed_and_a_comment_goes_to_it(warm):
    lay_out(warm.project, {"a.txt": LINES})
    warm.model.script(cell("await edit('a.txt', 'line 2', 'two')"), "Edited.", when="[child]")
    warm.model.respond("Noted.")
    warm.cells("child = await rlm('[child]', name='helper')\nawait child.result()")
    [child] = warm.client("prime.agents", parentId=warm.session)["agents"]
    [change] = changes(warm)
    assert change["sessionId"] == child["sessionId"]
    reply = review(warm, "comment", hunkId=hunks(warm)[0]["id"], text="Use a digit.")["reply"]
    assert reply == "Sent to helper."
    warm.client.wait(warm.session)
    heard = [r.last for r in warm.model.requests if r.session_id == child["sessionId"]][-1]
    assert heard == "On your change at a.txt:2:\n\n```diff\n-line 2\n+two\n```\n\nUse a digit."
    review(warm, "undo")
    for session in (warm.session, child["sessionId"]):
        assert "The user undid" in warm.client.entries(session)[-1]["text"]


@pytest.mark.parametrize(
    ("action", "argument", "complaint"),
    [
        ("undo", {"hunkId": "nothing"}, "no change nothing"),
        ("undo", {"hunkId": ""}, "hunkId"),
        ("undo", {"changeId": ""}, "changeId"),
        ("keep", {"changeId": "nothing"}, "no change nothing"),
        ("undo", {"uri": "file:///nothing"}, "no change file:///nothing"),
        ("undo", {"path": "nothing.txt"}, "no change nothing.txt"),
        ("undo", {"path": ""}, "path"),
        ("undo", {"path": "a.txt", "uri": "file:///nothing"}, "not by both"),
        ("undo", {"uri": "a.txt"}, "not a file URI"),
        ("undo", {"uri": "file:///a%00b"}, "not a file URI"),
        ("undo", {"sessionId": "nothing"}, "no session nothing"),
        ("comment", {"hunkId": "nothing", "text": "Why?"}, "no change nothing"),
    ],
)
def test_a_wrong_name_is_refused_and_changes_nothing(warm, edited, action, argument, complaint):
    with pytest.raises(LspError, match=complaint):
        review(warm, action, **argument)
    assert [hunk["state"] for hunk in hunks(warm)] == ["pending", "pending"]


def test_undoing_a_mode_keeps_the_users_later_one(warm):
    lay_out(warm.project, {"a.txt": "a\n"})
    path = warm.project / "a.txt"
    path.chmod(0o644)
    warm.cells("!chmod 755 a.txt")
    path.chmod(0o700)
    review(warm, "undo")
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_rename_whose_old_name_is_filled_again_is_a_copy_and_an_edit(warm):
    lay_out(warm.project, {"a.txt": LINES})
    edit = "await edit('a.txt', 'line {}', 'edited')".format
    warm.cells(edit(2), "!mv a.txt b.txt", "!cp b.txt a.txt", edit(8))
    assert (len(sides(warm)), pending(warm)["b.txt"]["kind"]) == (2, "created")
    review(warm, "keep", "b.txt")
    assert review(warm, "undo")["refused"] == []
    assert (warm.project / "a.txt").read_text() == LINES
    assert (warm.project / "b.txt").read_text() == LINES.replace("line 2", "edited")


def test_a_rename_that_cannot_be_undone_yet_leaves_no_copy(warm):
    lay_out(warm.project, {"a.txt": "a\n"})
    warm.cells("!mv a.txt b.txt")
    buffer = Editor(warm).open("b.txt")
    buffer.type("mine\n")
    with pytest.raises(LspError, match="unsaved text"):
        review(warm, "undo")
    buffer.type("more\n")
    buffer.save()
    review(warm, "undo")
    assert {p.name: p.read_text() for p in warm.project.iterdir()} == {"a.txt": "a\nmine\nmore\n"}


def test_a_file_keeps_its_new_name_while_a_later_hunk_is_pending(warm):
    commit(warm, {"a.txt": LINES})
    warm.cells("!mv a.txt b.txt")
    [renamed] = changes(warm)
    warm.cells("!sed -i 's/line 2/two/; s/line 8/eight/' b.txt", session=warm.session)
    with pytest.raises(LspError, match="keeps its new name"):
        review(warm, "undo", changeId=renamed["id"])
    file = warm.project / "b.txt"
    file.write_text(file.read_text().replace("two", "mine"))
    assert "keeps its new name" in review(warm, "undo")["reply"]
    assert file.read_text() == LINES.replace("line 2", "mine")

    review(warm, "undo", path="b.txt:2")
    review(warm, "undo")
    assert (warm.project / "a.txt").read_text() == LINES and pending(warm) == {}


def test_a_redo_of_one_cell_says_that_it_rests_on_undone_work(warm):
    lay_out(warm.project, {"a.txt": LINES})
    warm.cells("await edit('a.txt', 'line 2', 'one')", "await edit('a.txt', 'one', 'two')")
    review(warm, "undo")
    with pytest.raises(LspError, match="an earlier change to them is still undone"):
        review(warm, "redo", changeId=changes(warm)[-1]["id"])


def test_two_agents_edits_of_one_millisecond_keep_their_order(prime):
    lay_out(prime.project, {"a": "END\n", "b": "END\n"})
    add = "await edit('{}', 'END', '{}\\nEND')".format
    prime.model.script(cell(f"{add('a', 2)}; {add('b', 1)}"), "Done.", when="[child]")
    prime.model.respond("Noted.")
    prime.cells(add("a", 1), "await (await rlm('[child]')).result()", add("b", 2))
    prime.client.wait(prime.session)
    prime.run("shutdown")
    moment = f'"timestamp":"{timestamp()}"'
    for log in prime.home.glob("changes/*.jsonl"):
        log.write_text(re.sub('"timestamp":"[^"]*"', moment, log.read_text()))
    review(prime, "undo")
    assert [(prime.project / name).read_text() for name in "ab"] == ["END\n"] * 2


def test_an_edit_that_was_merged_with_the_disk_and_not_saved_leaves_no_conflict(warm):
    lay_out(warm.project, {"a.txt": LINES + "END\n"})
    editor = Editor(warm)
    buffer = editor.open("a.txt")
    buffer.type("mine\n", at=0)
    lay_out(warm.project, {"a.txt": LINES + "outside\nEND\n"})
    usual = editor.answers["prime/save"]
    editor.answers["prime/save"] = lambda params: {"ok": False, "reason": "no space"}
    assert "could not be saved" in warm.cells("await edit('a.txt', 'END', 'one\\nEND')")[0]
    editor.answers["prime/save"] = usual
    warm.cells("await edit('a.txt', 'END', 'two\\nEND')", session=warm.session)
    assert (warm.project / "a.txt").read_text() == f"mine\n{LINES}outside\none\ntwo\nEND\n"


def test_an_edit_that_the_editor_could_not_save_can_be_undone(warm):
    lay_out(warm.project, {"a.txt": LINES})
    editor = Editor(warm)
    buffer = editor.open("a.txt")
    editor.once("prime/save", lambda params, usual: {"ok": False, "reason": "no room"})
    [output] = warm.cells("await edit('a.txt', 'line 2', 'two')")
    assert "no room" in output and "two" in buffer.text
    review(warm, "undo")
    assert buffer.text == buffer.path.read_text() == LINES


def test_a_client_with_no_view_lists_and_reviews_files_by_slash_commands(warm, edited):
    def slash(text):
        return warm.client("prime.chat", sessionId=warm.session, text=text)["reply"]

    warm.cells("!printf '\\0' > 'b c'\nopen('d\\ne', 'w').close()", session=warm.session)
    assert slash("/undo b c") == "Undone: b c."
    assert slash("/keep ./a.txt") == "Kept: a.txt."
    assert slash("/changes").splitlines()[2:] == [
        "    kept    modified a.txt  +2 -2",
        "    undone  created  b c  (binary)",
        "    pending created  'd\\ne'  (empty)",
    ]
    assert slash(f"/redo {warm.project}/b c") == "Redone: b c."


def test_undoing_a_deletion_leaves_unsaved_text_and_says_so(warm):
    lay_out(warm.project, {"a.txt": "old\n"})
    buffer = Editor(warm).open("a.txt")
    buffer.type("mine\n")
    warm.cells("!rm a.txt")
    with pytest.raises(LspError, match="an editor has unsaved text"):
        review(warm, "undo")
    assert buffer.text == "old\nmine\n"
