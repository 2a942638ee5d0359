import ast
from pathlib import Path

import pytest

from support.changes import commit, contents, files, lay_out, pending, review
from support.editor import Editor
from support.model import cell
from support.waiting import wait_for

LINES = "".join(f"line {n}\n" for n in range(1, 10))
START = "child = await rlm('[child]', name='helper', isolate=True)\nawait child.result()"
MERGE = "print(dict(await child.merge()))"


def isolate(prime, *codes):
    """Have an isolated child run these. Gives its directory and their outputs."""
    prime.model.script(*map(cell, codes), "Finished.", when="[child]")
    prime.model.respond("Noted.")
    prime.cells(START)
    child = the_child(prime)
    ran = prime.client.entries(child["sessionId"], "toolResult")
    return Path(child["cwd"]), [entry["text"] for entry in ran]


def the_child(prime):
    return prime.client("prime.agents", parentId=prime.session)["agents"][0]


def in_parent(prime, code):
    return prime.cells(code, session=prime.session)[0]


def merge(prime):
    return ast.literal_eval(in_parent(prime, MERGE).splitlines()[0])


def worktrees(prime):
    return prime.git("worktree", "list").splitlines()[1:]


@pytest.mark.quick
def test_a_child_starts_from_the_parents_present_files_and_works_apart(warm):
    commit(warm, {"a.txt": "old\n", "gone.txt": "x", "open.txt": "saved\n", ".gitignore": "out\n"})
    lay_out(warm.project, {"a.txt": b"new\r\n", "untracked.txt": "u\n", "out": "ignored"})
    (warm.project / "gone.txt").unlink()
    Editor(warm).open("open.txt").type("unsaved\n")
    before, index = contents(warm.project), (warm.project / ".git/index").read_bytes()
    tree, [status] = isolate(warm, "!git status --short; echo child >> a.txt")
    assert {name: data for name, (_, data) in contents(tree).items()} == {
        ".gitignore": b"out\n",
        "a.txt": b"new\r\nchild\n",
        "open.txt": b"saved\nunsaved\n",
        "untracked.txt": b"u\n",
    }
    assert "D gone.txt" in status
    assert contents(warm.project) == before
    assert (warm.project / ".git/index").read_bytes() == index
    assert in_parent(warm, "print(await child.diff())").endswith(" new\n+child")
    assert warm.client.wait(warm.session)["filesChanged"] == []


def test_a_merge_brings_every_kind_of_change_as_one_that_can_be_undone(warm):
    commit(warm, {"a.txt": LINES, "old.txt": "o\n", "run.sh": "r\n", "b.bin": b"\0", "d/f": "f"})
    before = contents(warm.project)
    work = (
        "!echo 10 >> a.txt; mkdir x; mv old.txt x/new.txt; chmod +x run.sh; ln -s a.txt link;"
        "printf '\\0\\1' > b.bin; rm -r d; echo d > d;"
        "git add -A; git -c user.name=C -c user.email=c@example.invalid commit -qm Work"
    )
    tree, _ = isolate(warm, work)
    assert merge(warm)["conflicts"] == {}
    assert contents(warm.project) == contents(tree)
    assert merge(warm) == {"merged": [], "conflicts": {}}
    own = warm.client("prime.changes", sessionId=warm.session)["changes"][-1]
    assert own["sessionId"] == warm.session
    assert review(warm, "undo", changeId=own["id"])["refused"] == []
    assert contents(warm.project) == before


def test_a_merge_arrives_as_edits_and_a_conflict_is_reported_not_written(warm):
    commit(warm, {"a.txt": LINES, "b.txt": "b\n", "c.txt": "c\n"})
    isolate(warm, "await edit('a.txt', 'line 2', 'two')\n!echo child | tee new > b.txt; rm c.txt")
    editor = Editor(warm)
    buffer = editor.open("a.txt")
    buffer.replace("line 8", "unsaved")
    mine = {"b.txt": "mine\n", "c.txt": "mine\n", "new": "mine\n"}
    lay_out(warm.project, mine)
    result = merge(warm)
    assert (result["merged"], set(result["conflicts"])) == (["a.txt"], set(mine))
    assert buffer.text == LINES.replace("line 2", "two").replace("line 8", "unsaved")
    assert len(editor.asked("workspace/applyEdit")) == 1
    assert {name: (warm.project / name).read_text() for name in mine} == mine
    lay_out(warm.project, {"b.txt": "b\n"})
    assert merge(warm)["merged"] == ["b.txt"]


def test_a_parent_that_only_plans_cannot_merge(warm):
    commit(warm, {"a.txt": "a\n"})
    isolate(warm, "!echo b > a.txt")
    warm.client.chat("/permissions plan", warm.session)
    output = in_parent(warm, "await (await rlm.list_subagents())[0].merge()")
    assert "`plan` mode" in output
    assert (warm.project / "a.txt").read_text() == "a\n"


def test_isolation_needs_a_repository_and_a_merge_needs_isolation(warm):
    warm.model.script("Finished.", when="[child]")
    warm.model.respond("Noted.")
    plain = "child = await rlm('[child]')\nawait child.result()\nawait child.merge()"
    outputs = warm.cells(START, plain)
    assert "needs a git repository with a commit" in outputs[0]
    assert "start a child with isolate=True" in outputs[1]


def test_deleting_a_child_removes_its_worktree(warm):
    commit(warm, {"a.txt": "a\n"})
    tree, _ = isolate(warm, "!echo b > a.txt")
    assert len(worktrees(warm)) == 1
    in_parent(warm, "await rlm.delete_subagent(child)")
    assert (tree.exists(), worktrees(warm), files(warm)) == (False, [], {})


def test_a_worktree_stays_until_it_is_merged_and_comes_back_for_more_work(prime):
    commit(prime, {"a.txt": "a\n"})
    tree, _ = isolate(prime, "!echo b > a.txt")
    prime.run("shutdown")
    assert (tree / "a.txt").read_text() == "b\n"
    in_parent(prime, "await (await rlm.list_subagents())[0].merge()")
    prime.client("prime.stop", sessionId=prime.session)
    wait_for(lambda: not worktrees(prime), "the worktree to go")
    assert not tree.exists()
    lay_out(prime.project, {"a.txt": "b\nmine\n"})
    prime.model.script(cell("!echo again >> a.txt"), "Finished.", when="[child]")
    prime.client.ask("More.", the_child(prime)["sessionId"])
    assert (tree / "a.txt").read_text() == "b\nmine\nagain\n"
    assert (prime.project / "a.txt").read_text() == "b\nmine\n"


def test_an_unmerged_worktree_goes_once_its_changes_are_too_old_to_keep(warm):
    commit(warm, {"a.txt": "a\n"})
    tree, _ = isolate(warm, "!echo b > a.txt")
    warm.configure(changes={"keep_days": 1e-9})
    warm.client("prime.stop", sessionId=warm.session)
    wait_for(lambda: not worktrees(warm), "the worktree to go")
    assert not tree.exists()


def test_merged_work_is_reviewed_once_in_the_project(warm):
    commit(warm, {"a.txt": LINES})
    tree, _ = isolate(warm, "await edit('a.txt', 'line 2', 'two')")
    assert list(files(warm)) == [(tree / "a.txt").as_uri()]
    merge(warm)
    assert list(files(warm)) == list(pending(warm)) == ["a.txt"]
    review(warm, "undo")
    assert "two" in (tree / "a.txt").read_text() and merge(warm)["merged"] == []


def test_a_merge_that_a_rewind_took_out_is_brought_again(warm):
    commit(warm, {"a.txt": LINES})
    tree, _ = isolate(warm, "await edit('a.txt', 'line 2', 'two')\n!echo new > new.txt")
    before = contents(warm.project)
    entry = warm.client("prime.tree", sessionId=warm.session)["leafId"]
    for _ in range(2):
        assert sorted(merge(warm)["merged"]) == ["a.txt", "new.txt"]
        assert contents(warm.project) == contents(tree) and merge(warm)["merged"] == []
        warm.client("prime.tree.goto", sessionId=warm.session, entryId=entry, restoreFiles=True)
        assert contents(warm.project) == before


def test_a_rewind_says_nothing_of_a_worktree_that_is_gone(warm):
    commit(warm, {"a.txt": LINES})
    tree, _ = isolate(warm, "await edit('a.txt', 'line 2', 'two')")
    merge(warm)
    warm.git("worktree", "remove", "--force", str(tree))
    first = warm.client.entries(warm.session, "user")[0]["id"]
    moved = warm.client("prime.tree.goto", sessionId=warm.session, entryId=first, restoreFiles=True)
    assert "Restored: a.txt." in moved["reply"] and "was not" not in moved["reply"]
    assert (warm.project / "a.txt").read_text() == LINES


def test_a_file_that_a_child_adds_in_a_submodule_is_merged(warm):
    lay_out(warm.project, {"lib/a.txt": "a\n", "lib/.gitignore": "out\n"})
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Library"]):
        warm.git("-C", "lib", *arguments)
    commit(warm, {"b.txt": "b\n"})
    isolate(warm, "!echo new > lib/new.txt; echo more >> lib/a.txt; touch lib/out")
    assert merge(warm) == {"merged": ["lib/a.txt", "lib/new.txt"], "conflicts": {}}


def test_what_a_sparse_checkout_leaves_out_does_not_look_deleted(warm):
    commit(warm, {"here/a.txt": "a\n", "away/b.txt": "b\n"})
    warm.git("sparse-checkout", "set", "here")
    _, [status] = isolate(warm, "!echo more >> here/a.txt; git status --short")
    assert status.splitlines()[0].split() == ["M", "here/a.txt"] and "away" not in status
    assert merge(warm) == {"merged": ["here/a.txt"], "conflicts": {}}


def test_what_was_kept_in_the_worktree_is_not_pending_after_the_merge(warm):
    commit(warm, {"a.txt": LINES, "b.txt": "b\n"})
    tree, _ = isolate(warm, "await edit('a.txt', 'line 2', 'two')\n!echo more >> b.txt")
    review(warm, "keep", uri=(tree / "a.txt").as_uri())
    merge(warm)
    assert list(pending(warm)) == ["b.txt"]
