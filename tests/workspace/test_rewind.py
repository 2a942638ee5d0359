import pytest

from support.changes import contents, files, lay_out, review
from support.model import cell


def leaf(prime):
    return prime.client("prime.tree", sessionId=prime.session)["leafId"]


def turn(prime, code):
    """Gives the entry that ends it, and the files then."""
    prime.cells(code, session=prime.session)
    return leaf(prime), contents(prime.project)


def go_to(prime, entry, restore=True):
    argument = {"sessionId": prime.session, "entryId": entry, "restoreFiles": restore}
    return prime.client("prime.tree.goto", **argument)["reply"]


@pytest.mark.quick
def test_files_follow_the_conversation_back_forward_and_across_branches(warm):
    lay_out(warm.project, {"a.txt": "0\n", "b.txt": "b\n"})
    trunk = turn(warm, "await edit('a.txt', '0', '1')")
    left = turn(warm, "!echo left > a.txt; mkdir x; mv b.txt x")
    go_to(warm, trunk[0])
    assert contents(warm.project) == trunk[1]
    right = turn(warm, "!echo right > a.txt; chmod +x b.txt; touch c")
    for entry, expected in (left, right, trunk, right, left, trunk, left):
        go_to(warm, entry)
        assert contents(warm.project) == expected


def test_a_move_leaves_the_files_unless_asked(warm):
    first, _ = turn(warm, "1")
    _, written = turn(warm, "!touch a")
    go_to(warm, first, restore=False)
    assert contents(warm.project) == written
    assert files(warm)["a"]["state"] == "pending"


def test_a_rewind_keeps_the_users_edits_and_names_what_it_left(warm):
    lay_out(warm.project, {"a.txt": "a\n", "b.txt": "b\n"})
    first, _ = turn(warm, "1")
    turn(warm, "!echo agent >> a.txt; echo agent > b.txt")
    lay_out(warm.project, {"a.txt": "mine\na\nagent\n", "b.txt": "agent, mine\n"})
    assert "b.txt:1" in go_to(warm, first)
    assert (warm.project / "a.txt").read_text() == "mine\na\n"
    assert (warm.project / "b.txt").read_text() == "agent, mine\n"


def test_going_back_and_forward_leaves_reviews_as_they_were(warm):
    first, _ = turn(warm, "1")
    last, _ = turn(warm, "!echo x | tee kept undone > pending")
    review(warm, "keep", "kept")
    review(warm, "undo", "undone")
    go_to(warm, first)
    assert contents(warm.project) == {}
    go_to(warm, last)
    assert set(contents(warm.project)) == {"kept", "pending"}
    assert all(file["state"] == name for name, file in files(warm).items())


def test_a_subagents_work_is_rewound_with_its_parent(warm):
    first, _ = turn(warm, "1")
    warm.model.script(cell("!touch by-child"), "Made.", when="[child]")
    warm.model.respond("Noted.")
    last, _ = turn(warm, "await (await rlm('[child]')).result()")
    go_to(warm, first)
    assert contents(warm.project) == {}
    go_to(warm, last)
    assert set(contents(warm.project)) == {"by-child"}


def test_a_new_file_that_the_user_added_to_comes_back_whole(warm):
    first, _ = turn(warm, "1")
    middle, _ = turn(warm, "!echo one > a.txt")
    last, _ = turn(warm, "!echo two >> a.txt")
    lay_out(warm.project, {"a.txt": "one\ntwo\nmine\n"})
    go_to(warm, first)
    assert (warm.project / "a.txt").read_text() == "mine\n"
    go_to(warm, middle)
    assert "two" not in (warm.project / "a.txt").read_text()
    assert "was not" not in go_to(warm, last)
    assert (warm.project / "a.txt").read_text() == "one\ntwo\nmine\n"
