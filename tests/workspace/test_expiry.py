"""A session that never rests holds its pending work, and the rest for `changes.keep_days`."""

from prime_lsp.settings.paths import Paths
from prime_lsp.workspace.history.change_log import ChangeLog
from support.ageing import grow_old
from support.changes import changes, commit, contents, lay_out, pending, review, sides
from support.model import cell

LINES = "".join(f"line {n}\n" for n in range(1, 10))


def held(prime, name):
    """The steps of that file that a daemon has in memory for the last session."""
    log = ChangeLog(Paths(prime.home, prime.home), prime.session)
    return [delta for delta in log.deltas() if delta.path.name == name]


def by_a_child(prime, code):
    prime.model.script(cell(code), "Finished.", when="[child]")
    prime.model.respond("Noted.")
    prime.cells("await (await rlm('[child]')).result()", session=prime.session)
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
