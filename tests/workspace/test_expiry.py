"""A session that never rests holds its pending work, and the rest for `changes.keep_days`."""

import os
from pathlib import Path

import pytest

from prime_lsp.settings.paths import Paths
from prime_lsp.workspace.history.change_log import ChangeLog
from support.ageing import grow_old
from support.changes import changes, commit, contents, lay_out, pending, review, sides
from support.lsp import LspError
from support.model import cell

LINES = "".join(f"line {n}\n" for n in range(1, 10))


def held(prime, name):
    """The steps of that file that a daemon has in memory for the last session."""
    log = ChangeLog(Paths(prime.home, prime.home), prime.session)
    return [delta for delta in log.deltas() if delta.path.name == name]


def by_a_child(prime, code, isolate=False):
    prime.model.script(cell(code), "Finished.", when="[child]")
    prime.model.respond("Noted.")
    prime.cells(f"await (await rlm('[child]', {isolate=})).result()", session=prime.session)
    prime.client.wait(prime.session)


def test_pending_work_is_added_up_and_can_still_be_undone(prime):
    lay_out(prime.project, {"a.txt": LINES})
    prime.cells(*(f"await edit('a.txt', 'line {n}', 'edit {n}')" for n in (1, 3, 4, 6, 9)))
    before = sides(prime), contents(prime.project)
    grow_old(prime)
    assert len(held(prime, "a.txt")) == 3 and sides(prime) == before[0]

    prime.run("shutdown")
    assert sides(prime) == before[0]
    [of_no_cell] = (change for change in changes(prime) if not change["entryId"])
    review(prime, "undo", hunkId=of_no_cell["files"][0]["hunks"][-1]["id"])
    assert (["line 6"], ["edit 6"]) not in sides(prime) and len(sides(prime)) == 3
    review(prime, "redo")
    assert contents(prime.project) == before[1]
    review(prime, "undo")
    assert (prime.project / "a.txt").read_text() == LINES


def test_reviewed_work_goes_with_its_reviews_and_stays_in_its_file(prime):
    prime.cells("!echo 1 | tee kept undone > pending", "!echo 2 | tee -a kept undone")
    review(prime, "keep", "kept")
    review(prime, "undo", "undone")
    grow_old(prime)
    assert held(prime, "kept") == held(prime, "undone") == []
    reviews = ChangeLog(Paths(prime.home, prime.home), prime.session).others
    assert len(reviews) == 1, "only the one of `grow_old`"
    assert set(pending(prime)) == {"pending"}
    assert set(contents(prime.project)) == {"kept", "pending"}


def test_an_undo_that_has_partly_expired_is_not_made_again_in_part(prime):
    prime.cells("!echo 1 > a.txt")
    lay_out(prime.project, {"a.txt": LINES + "1\n"})
    prime.cells(
        "!sed -i 's/line 2/two/' a.txt", "!sed -i 's/line 5/five/' a.txt", session=prime.session
    )
    prime.cells("!sed -i 's/five/5/' a.txt", session=prime.session)
    review(prime, "undo", path="a.txt:5")
    before = contents(prime.project)
    grow_old(prime)
    assert review(prime, "redo")["reply"] == "No files to redo."
    assert contents(prime.project) == before


def test_a_stash_and_its_pop_leave_nothing_to_undo(prime):
    commit(prime, {"a.txt": LINES})
    lay_out(prime.project, {"a.txt": LINES + "mine\n", "notes.txt": "mine\n"})
    before = contents(prime.project)
    prime.cells("!git -c user.name=a -c user.email=a@example.com stash -uq")
    grow_old(prime)
    prime.cells("!git stash pop -q", session=prime.session)
    assert pending(prime) == {}
    review(prime, "undo")
    assert contents(prime.project) == before


def test_a_file_that_one_agent_removed_and_another_put_back_stays(prime):
    commit(prime, {"a.txt": LINES})
    prime.cells("!rm a.txt")
    by_a_child(prime, "!git checkout a.txt")
    grow_old(prime)
    review(prime, "undo")
    assert (prime.project / "a.txt").read_text() == LINES


def test_a_rewind_past_what_has_expired_leaves_every_file(prime):
    prime.cells("1")
    start = prime.client("prime.tree", sessionId=prime.session)["leafId"]
    prime.cells("!echo old > a.txt", session=prime.session)
    grow_old(prime)
    recent = prime.client("prime.tree", sessionId=prime.session)["leafId"]
    prime.cells("!echo new >> a.txt", session=prime.session)

    def go_to(entry):
        argument = {"sessionId": prime.session, "entryId": entry, "restoreFiles": True}
        return prime.client("prime.tree.goto", **argument)["reply"]

    assert "No file was restored: that point is older than `changes.keep_days`." in go_to(start)
    assert (prime.project / "a.txt").read_text() == "old\nnew\n"
    go_to(recent)
    assert (prime.project / "a.txt").read_text() == "old\n"


def test_the_newest_changes_stay_whatever_their_age(prime):
    prime.configure(changes={"keep_days": 1e-9})
    prime.cells("!touch a", "!rm a", "!touch b")
    review(prime, "keep")
    prime.cells("!touch c", session=prime.session)
    review(prime, "keep")
    assert len(held(prime, "a")) == 2 and len(held(prime, "b")) == 1


def test_changes_can_be_kept_for_ever(warm):
    warm.configure(changes={"keep_days": 99_999_999})
    warm.cells("await write('a.txt', 'a')")
    assert set(pending(warm, workspace=True)) == {"a.txt"}


def edits(prime, *pairs):
    prime.cells(*(f"await edit('a.txt', {a!r}, {b!r})" for a, b in pairs), session=prime.session)


def begin(prime):
    commit(prime, {"a.txt": LINES})
    prime.cells("1")


def test_what_is_left_of_a_keep_is_not_listed_or_undone(prime):
    begin(prime)
    edits(prime, ("line 2", "pending"), ("line 8", "bug"), ("bug", "good"))
    review(prime, "keep", path="a.txt:8")
    [kept] = (c["files"][0] for c in changes(prime) if c["files"][0]["state"] == "kept")
    grow_old(prime)
    assert {file["state"] for c in changes(prime) for file in c["files"]} == {"pending"}
    with pytest.raises(LspError, match="There is no change"):
        review(prime, "undo", hunkId=kept["hunks"][0]["id"])
    review(prime, "undo")
    assert (prime.project / "a.txt").read_text() == LINES.replace("line 8", "good")


def test_a_kept_rename_goes_unless_it_leads_pending_work_to_its_file(prime):
    commit(prime, {"a.txt": LINES, "b.txt": LINES})
    prime.cells("!sed -i 's/line 2/two/' a.txt b.txt", "!mv a.txt a2.txt; mv b.txt b2.txt")
    review(prime, "keep", changeId=changes(prime)[-1]["id"])
    review(prime, "keep", "b2.txt")
    grow_old(prime)
    assert held(prime, "b.txt") == held(prime, "b2.txt") == []
    assert set(pending(prime)) == {"a2.txt"}
    review(prime, "undo")
    assert (prime.project / "a2.txt").read_text() == LINES


def test_a_version_that_was_staged_long_ago_is_kept_by_its_commit(prime):
    begin(prime)
    edits(prime, ("line 2", "v1"), ("v1", "v2"))
    prime.git("add", "a.txt")
    edits(prime, ("v2", "v3"), ("v3", "v4"))
    grow_old(prime)
    prime.git("commit", "-qm", "What was staged")
    review(prime, "undo")
    assert (prime.project / "a.txt").read_text() == LINES.replace("line 2", "v2")


def test_what_was_kept_in_a_worktree_long_ago_is_not_pending_after_its_merge(prime):
    begin(prime)
    by_a_child(prime, "await edit('a.txt', 'line 2', 'two')", isolate=True)
    [child] = prime.client("prime.agents", parentId=prime.session)["agents"]
    review(prime, "keep", uri=(Path(child["cwd"]) / "a.txt").as_uri())
    grow_old(prime)
    prime.cells("await (await rlm.list_subagents())[0].merge()", session=prime.session)
    assert "two" in (prime.project / "a.txt").read_text() and pending(prime) == {}


def test_a_change_of_mode_is_not_lost_in_a_sum(prime):
    commit(prime, {"a.txt": LINES})
    made = ("!echo v0 > a.txt", "!chmod +x a.txt", "!echo v1 > a.txt", "!echo v2 > a.txt")
    prime.cells("!rm a.txt", *made)
    grow_old(prime)
    review(prime, "undo", path="a.txt:1")
    review(prime, "undo")
    assert not os.access(prime.project / "a.txt", os.X_OK)


def test_a_move_of_head_is_not_lost_in_a_sum(prime):
    commit(prime, {"a.txt": LINES})
    commit(prime, {"a.txt": LINES + "second\n"})
    first, *rest = (f"await edit('a.txt', 'line {n}', 'edit')" for n in (2, 5, 8))
    prime.cells(first, "!git reset -q --hard HEAD~", *rest)
    grow_old(prime)
    assert "HEAD was at" in review(prime, "undo")["reply"]
