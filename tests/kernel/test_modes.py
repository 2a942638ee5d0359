"""What each mode lets a cell do. Nobody is there to allow more."""

import tempfile
from ast import literal_eval
from contextlib import closing
from pathlib import Path

import pytest

from support.cells import more, printed, unload
from support.prime import Prime
from support.waiting import is_alive, wait_for

WAYS_TO_WRITE = (
    "_ = open({0!r}, 'w').write('new')",
    "!echo new > {0}",
    "import os; os.truncate({0!r}, 0)",
    "import os; os.remove({0!r})",
    "await write({0!r}, 'new')",
    "await edit({0!r}, 'old', 'new')",
)


@pytest.fixture
def outside(tmp_path):
    file = tmp_path / "elsewhere" / "file"
    file.parent.mkdir()
    file.write_text("old")
    return file


def writable(prime, *paths, **options):
    """Which of these a cell can write, and which the host writes for it. The two must agree."""
    code = f"""
def direct(path):
    try: open(path, 'w').close()
    except PermissionError: return False
    return True
async def hosted(path):
    try: await write(path, '')
    except Exception: return False
    return True
print([(direct(p), await hosted(p)) for p in {list(map(str, paths))!r}])
"""
    (shown,) = prime.cells(code, interactive=False, **options)
    answers = literal_eval(printed(shown).splitlines()[-1])
    assert all(direct == hosted for direct, hosted in answers), answers
    return [direct for direct, _ in answers]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("plan", [False, False, False, False]),
        ("workspace", [True, True, False, False]),
        ("full", [True, True, True, True]),
    ],
)
def test_each_mode_writes_what_it_says(warm, outside, mode, expected):
    (warm.user_home / ".npm").mkdir(exist_ok=True)
    places = (warm.project / "new", warm.user_home / ".npm" / "x", outside, warm.home / "x")
    assert writable(warm, *places, permissions=mode) == expected


@pytest.mark.quick
def test_plan_mode_reads_and_writes_only_scratch_space(warm):
    file = warm.project / "file"
    file.write_text("old")
    *refusals, read, scratch = warm.cells(
        *(way.format(str(file)) for way in WAYS_TO_WRITE),
        "await read('file'), open('file').read()",
        "%%bash\nf=$(mktemp) && echo kept > $f && cat $f",
        permissions="plan",
    )
    assert all("`/permissions workspace`" in refusal for refusal in refusals), refusals
    assert (file.read_text(), read, scratch) == ("old", "('old', 'old')", "kept")


@pytest.mark.quick
@pytest.mark.parametrize("path", ["../elsewhere/file", "link", "folder/file"])
def test_a_blocked_write_says_how_to_allow_it_through_links_too(warm, outside, path):
    (warm.project / "link").symlink_to(outside)
    (warm.project / "folder").symlink_to(outside.parent)
    ways = [way for way in WAYS_TO_WRITE if not (path == "link" and "remove" in way)]
    for refusal in warm.cells(*(way.format(path) for way in ways), interactive=False):
        assert f"`writable` under [kernel] in {warm.home / 'config.toml'}" in refusal
    assert outside.read_text() == "old"


def test_an_outside_file_cannot_be_linked_or_moved_in(warm, outside):
    warm.cells(
        f"!ln {outside} hard; echo new > hard; mv {outside} moved; echo new > moved",
        interactive=False,
    )
    assert outside.read_text() == "old"


def test_a_path_that_the_user_adds_holds_from_the_next_prompt(warm, outside):
    (notes := warm.user_home / "notes").mkdir(exist_ok=True)
    assert writable(warm, outside, notes / "a") == [False, False]
    warm.configure(kernel={"writable": ["../elsewhere", "~/notes"]})
    assert writable(warm, outside, notes / "a", session=warm.session) == [True, True]


def test_a_writable_path_that_a_cell_turns_into_a_link_grants_nothing(warm, outside):
    (build := warm.project.parent / "build").mkdir()
    warm.configure(kernel={"writable": ["cache", str(build), str(build / "out")]})
    warm.cells(f"!ln -s {outside.parent} cache; ln -s {outside.parent} {build}/out", "exit()")
    assert writable(warm, outside, build / "a", session=warm.session) == [False, True]


def test_a_directory_that_a_cell_turns_into_a_link_is_refused(warm, outside):
    warm.git("init", "-q")
    (below := warm.project / "below").mkdir()
    swap = f"!cd .. && rmdir below && ln -s {outside.parent} below"
    _, hosted, _, direct = warm.cells(
        swap,
        f"await write({str(outside)!r}, 'new')",
        "exit()",
        "!echo new > file",
        cwd=str(below),
        interactive=False,
    )
    assert "has become a link" in hosted
    assert "has become a link" in direct
    assert outside.read_text() == "old"


def test_a_linked_work_tree_can_commit_and_a_forged_one_gains_nothing(warm, outside):
    warm.git("init", "-q")
    warm.git("commit", "-q", "--allow-empty", "-m", "first")
    linked = outside.parent / "worktrees" / "linked"
    warm.git("worktree", "add", "-q", str(linked))
    commit = "!git -c user.name=A -c user.email=a@example.invalid commit -q --allow-empty -m second"
    forge = "!echo 'gitdir: .' > .git; echo $PWD/.git > gitdir"
    warm.cells(commit, forge, "exit()", cwd=str(linked), interactive=False)
    assert warm.git("log", "-1", "--format=%s", "linked") == "second\n"
    assert writable(warm, outside, warm.project / "a", session=warm.session) == [False, False]


def test_a_change_of_mode_keeps_the_variables_and_ends_background_work(warm):
    (child,) = warm.cells("import subprocess\nx = 41\nsubprocess.Popen(['sleep', '600']).pid")
    reply = warm.client("prime.chat", sessionId=warm.session, text="/permissions plan")["reply"]
    assert reply == "Permissions are `plan`."
    wait_for(lambda: not is_alive(int(child)))
    assert more(warm, "x + 1")[0].endswith("42")
    unload(warm)
    assert writable(warm, "a", session=warm.session) == [False]


def test_the_temporary_directory_is_writable_except_in_plan_mode(warm):
    with tempfile.TemporaryDirectory() as folder:
        (project := Path(folder, "project")).mkdir()
        places = (Path(folder, "a"), project / "a", warm.user_home / "a", warm.home / "a")
        assert writable(warm, *places) == [True, True, False, False]
        assert writable(warm, *places, cwd=str(project), permissions="plan") == [False] * 4


def test_a_state_directory_under_the_temporary_directory_stays_out_of_reach(model):
    with tempfile.TemporaryDirectory() as folder, closing(Prime(Path(folder), model)) as prime:
        places = (prime.project / "a", prime.home / "a", prime.user_home / "a")
        assert writable(prime, *places) == [True, False, False]


def test_a_state_directory_inside_the_workspace_stays_out_of_reach(prime):
    config = prime.home / "config.toml"
    places = (prime.project / "a", config, prime.home / "private" / "token")
    assert writable(prime, *places, cwd=str(prime.home.parent)) == [True, False, False]
    more(prime, "!mv home moved")
    assert "lab/scripted" in config.read_text()


def test_grep_reads_a_file_made_beside_the_state_after_the_restart_that_is_advised(warm):
    warm.cells("1")
    (late := warm.home.parent / warm.session).write_text("late")
    refused, _, read = more(warm, f"!grep . {late}", "exit()", f"!grep . {late}")
    assert "exit() restarts the kernel" in refused
    assert read == "late"
