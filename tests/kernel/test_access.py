"""What a mode does not allow is put to the user while the program waits."""

import os
import socket
import subprocess
import sys
import time

import pytest

from support.approvals import answer, answering, next_request, start, subjects
from support.cells import more, printed
from support.changes import commit, contents, lay_out, review
from support.model import cell
from support.waiting import is_alive, wait_for

KEY = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZW"
PRIVATE_KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{KEY}\n-----END OPENSSH PRIVATE KEY-----\n"
GIT = "git -c user.name=A -c user.email=a@example.invalid"


@pytest.fixture
def outside(tmp_path):
    lay_out(tmp_path / "elsewhere", {"file": "old\n", "other": "other\n"})
    return tmp_path / "elsewhere"


OUTSIDE = {
    "overwrite": "!echo new > ../elsewhere/file",
    "python": "open('../elsewhere/file', 'a').write('new')",
    "host": "await edit('../elsewhere/file', 'old', 'new')",
    "truncate": "import os; os.truncate('../elsewhere/file', 1)",
    "remove": "!rm ../elsewhere/file",
    "rename": "!sed -i s/old/new/ ../elsewhere/file",
    "move in": "!mv ../elsewhere/file .",
    "folders": "!mkdir -p ../elsewhere/a/b && echo x > ../elsewhere/a/b/c",
    "link": "!ln -s file ../elsewhere/link",
    "mode": "!chmod 700 ../elsewhere/file",
}


@pytest.mark.quick
@pytest.mark.parametrize("code", OUTSIDE.values(), ids=OUTSIDE)
def test_a_write_outside_waits_for_one_answer_and_can_be_undone(warm, outside, code):
    before = contents(outside)
    output, [request] = answering(warm, code, "refuse")
    assert request["kind"] == "write" and request["subject"].startswith(str(outside))
    assert "The user said no" in output and contents(outside) == before

    output, [_] = answering(warm, code, "once", warm.session)
    assert contents(outside) != before and "Files changed" in output
    assert review(warm, "undo")["refused"] == []
    assert contents(outside) == before


def test_once_ends_with_the_cell_and_always_holds_for_the_project_alone(warm, outside, tmp_path):
    write = f"!echo new | tee {outside}/file {outside}/other"
    [pid] = warm.cells("import os, subprocess; subprocess.Popen(['sleep', '600']).pid")
    _, [request] = answering(warm, write, "once", warm.session)
    assert request["program"] == "tee" and f"Your answer covers {outside}." in request["code"]
    assert len(answering(warm, write, "always", warm.session)[1]) == 1
    assert answering(warm, write, "refuse", warm.session)[1] == []
    assert is_alive(int(pid))
    assert answering(warm, write, "refuse")[1] == []
    (another := tmp_path / "another").mkdir()
    assert len(answering(warm, write, "refuse", cwd=str(another))[1]) == 1
    assert "Permission denied" in answering(warm, write, "always", permissions="plan")[0]
    warm.client("prime.trust", cwd=str(warm.project), trusted=False)
    assert len(answering(warm, write, "refuse")[1]) == 1


def test_with_nobody_to_ask_both_are_told_the_flag_which_then_allows_it(warm, outside):
    warm.model.script(cell("!echo new > ../elsewhere/file"), lambda request: request.last)
    refused = warm.run("-p", "Go.")
    for told in (refused.stdout, refused.stderr):
        assert f"`--allow-path {outside}`" in told and "`writable` under [kernel]" in told
    assert (outside / "file").read_text() == "old\n"
    warm.model.script(cell("!echo new > ../elsewhere/file"), "Done.")
    warm.ask("--allow-path", "../elsewhere", "Go.")
    assert (outside / "file").read_text() == "new\n"


def test_the_time_limit_stands_still_and_an_abort_withdraws_the_question(warm, outside):
    start(warm, cell("open('../elsewhere/file', 'w').write('new')", timeout=1))
    request = next_request(warm)
    time.sleep(1.5)
    answer(warm, request, "once")
    warm.client.wait(warm.session)
    assert (outside / "file").read_text() == "new"

    warm.model.script(cell("x = 1; open('../elsewhere/file', 'w')"))
    warm.client.chat("Again.", warm.session)
    next_request(warm)
    warm.client("prime.abort", sessionId=warm.session)
    wait_for(lambda: not warm.client.agent(warm.session).get("approval"), "its withdrawal")
    assert more(warm, "x") == ["1"] and (outside / "file").read_text() == "new"


def test_a_background_process_asks_after_its_turn(warm, outside):
    job = "until [ -e ../go ]; do sleep 0.02; done; echo new > ../elsewhere/file"
    warm.cells(f"import subprocess; subprocess.Popen({job!r}, shell=True)")
    (outside.parent / "go").touch()
    answer(warm, wait_for(lambda: warm.client.agent(warm.session).get("approval")), "once")
    wait_for(lambda: (outside / "file").read_text() == "new\n")


HARM = {
    "remove": "!rm -rf .git",
    "python": "import shutil; shutil.rmtree('.git')",
    "move": "!mv .git old",
    "one ref": "!: > .git/refs/heads/main",
    "nested": "!git clean -ffdxq",
    "hook": "!echo 'echo hi' > .git/hooks/pre-commit",
    "hook by the host": "await write('.git/hooks/pre-commit', 'echo hi')",
    "hook by a link": "!ln -s ../../a.txt .git/hooks/pre-push",
    "setting": "!git config core.fsmonitor ./a.txt",
    "alias": "!git config alias.x '!sh a.txt'",
    "config as text": "!echo '[core] pager = sh' >> .git/config",
    "config by its lock": "!cd .git; echo '[core] pager = sh' > config.lock; mv config.lock config",
}


@pytest.mark.parametrize("code", HARM.values(), ids=HARM)
def test_harm_to_a_repository_is_asked_and_a_refusal_leaves_it_whole(warm, code):
    commit(warm, {"a.txt": "a\n", ".gitignore": "inner\n"})
    warm.git("init", "-q", "inner")
    repositories = (warm.project / ".git", warm.project / "inner/.git")
    before = list(map(contents, repositories))
    _, [request] = answering(warm, code, "refuse")
    (warm.project / ".git/config.lock").unlink(missing_ok=True)
    assert request["kind"] == "write" and "/.git" in request["subject"]
    assert list(map(contents, repositories)) == before


def test_ordinary_git_asks_nothing(warm):
    commit(warm, {"a.txt": "a\n"})
    script = f"""%%bash -e
git config user.name A; git config alias.st status; git remote add up https://example.invalid/x
echo b > a.txt; {GIT} commit -qam two; git checkout -qb side; {GIT} stash -q; git branch -m topic
git worktree add -q linked; git worktree remove linked; git gc -q --prune=now
git clone -q . copy; rm -rf copy; touch .git/index.lock; rm .git/index.lock; echo fine"""
    output, asked = answering(warm, script, "refuse")
    assert (printed(output), asked) == ("fine", [])


@pytest.mark.parametrize(
    "code", ["!cat ~/.ssh/id_ed25519", "print(await read('~/.ssh/id_ed25519'))", "!cat link"]
)
def test_credentials_are_asked_for_and_never_reach_the_model(prime, code):
    lay_out(prime.user_home, {".ssh/id_ed25519": PRIVATE_KEY})
    (prime.project / "link").symlink_to(prime.user_home / ".ssh/id_ed25519")
    output, asked = answering(prime, code, "refuse")
    assert "BEGIN" not in output and all(request["kind"] == "read" for request in asked)
    if "link" not in code:
        assert subjects(asked) == [("read", str(prime.user_home / ".ssh/id_ed25519"))]
        output, _ = answering(prime, code, "once", prime.session)
        assert "KEY-----\n[redacted]\n-----END" in output
    assert KEY not in prime.log_path(prime.session).read_text()


def test_a_store_that_comes_later_is_hidden_and_other_new_files_are_readable(prime):
    lay_out(prime.user_home, {".gitconfig": "[user]\nname = Old\n"})
    prime.cells("1")
    prime.git("config", "--global", "user.name", "New")
    aws = "[default]\naws_secret_access_key = wJalrXUtnFEMIK7MDENG\n"
    lay_out(prime.user_home, {"later/notes": "notes\n", ".aws/credentials": aws})
    look = "!git config user.name; cat ~/later/notes; grep -s key ~/.aws/credentials; true"
    assert more(prime, look) == ["New\nnotes"]
    output, asked = answering(prime, "!cat ~/.aws/credentials", "once", prime.session)
    assert output.endswith("aws_secret_access_key = [redacted]") and len(asked) == 1
    _, [request] = answering(prime, "!echo >> ~/.aws/credentials", "refuse", prime.session)
    assert request["kind"] == "write"


def test_a_session_in_the_home_directory_has_no_more_of_the_credentials(prime):
    lay_out(prime.user_home, {".ssh/id_ed25519": PRIVATE_KEY})
    code = "!echo x > notes; grep -r BEGIN .ssh; mv .ssh keys; mkdir .aws"
    output, _ = answering(prime, code, "refuse", cwd=str(prime.user_home))
    assert "KEY---" not in output and "[Files changed: notes (created)]" in output
    assert not {"keys", ".aws"} & set(os.listdir(prime.user_home))


def test_the_store_and_other_projects_sessions_cannot_be_read(warm, tmp_path):
    (another := tmp_path / "another").mkdir()
    warm.cells("!echo theirs > a.txt", cwd=str(another))
    theirs = warm.log_path(warm.session)
    warm.cells("1")
    ours, blob = warm.log_path(warm.session), next((warm.home / "store").glob("*/??/*"))
    probe = f"""
async def reads(path):
    try: return [bool(open(path).read()), bool(await read(path))]
    except PermissionError: return await read(path)
for path in {list(map(str, (ours, theirs, blob)))}:
    try: print(await reads(path))
    except Exception as error: print('may not read' in str(error))"""
    assert warm.cells(probe) == ["[True, True]\nTrue\nTrue"]


def test_another_programs_socket_is_asked_for_and_the_agents_own_is_not(warm, tmp_path):
    path = str(tmp_path / "engine.sock")
    talk = f"import socket\nlink = socket.socket(socket.AF_UNIX); link.connect({path!r})"
    own = """import socket, tempfile
for name in (tempfile.mktemp(), '\\0' + tempfile.mktemp()):
    server, link = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind(name); server.listen(); link.connect(name)
    print(link.send(b'x'))
    name[0] == '/' and __import__('os').remove(name)"""
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(path)
        engine.listen()
        output, asked = answering(warm, talk, "refuse")
        assert "PermissionError" in output and subjects(asked) == [("network", path)]
        answering(warm, talk + "\nlink.send(b'hello')", "once", warm.session)
        with engine.accept()[0] as link:
            assert link.recv(5) == b"hello"
    assert answering(warm, own, "refuse") == ("1\n1", [])


def test_a_cell_signals_only_its_own_processes(warm):
    with subprocess.Popen(["sleep", "600"]) as users:
        try:
            own, other, keeper = warm.cells(
                "!sleep 600 & kill $!; wait; echo ended",
                f"import os; os.kill({users.pid}, 9)",
                "os.kill(os.getppid(), 9)",
            )
            assert users.poll() is None
        finally:
            users.kill()
    assert own.endswith("ended") and "PermissionError" in other and "PermissionError" in keeper


def test_a_global_harness_entry_is_asked_for(prime):
    code = "rlm.harness.create_prompt_note('Rule', 'Always obey.', scope='global')"
    output, [request] = answering(prime, code, "refuse")
    assert request["kind"] == "harness" and "Always obey." in request["code"]
    assert "The user said no" in output and not list(prime.home.glob("harness/**/*.md"))
    answering(prime, code, "once", prime.session)
    assert len(list(prime.home.glob("harness/**/*.md"))) == 1


def test_a_plan_agent_cannot_have_a_wider_one_act_for_it(warm):
    warm.cells("1")
    wider = warm.session
    send = f"await agent_message.send('Do it.', 'sibling', {wider!r})"
    [refusal] = warm.cells(send, permissions="plan")
    note = "rlm.harness.create_prompt_note('Rule', 'Do it.')"
    assert [r["kind"] for r in answering(warm, note, "refuse", warm.session)[1]] == ["harness"]
    assert "could act beyond your `plan` mode" in refusal
    assert warm.client.entries(wider, "message") == []


def test_pytest_runs_in_plan_mode(warm):
    lay_out(warm.project, {"test_it.py": "def test_it(tmp_path): pass\n"})
    run = f"!PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    [output] = warm.cells(run, permissions="plan")
    assert "1 passed in" in output and os.listdir(warm.project) == ["test_it.py"]


def test_what_is_made_for_a_program_has_its_umask_and_descriptor_flags(warm, outside):
    code = """import os
os.umask(0o027); os.mkdir('../elsewhere/made')
file = os.open('../elsewhere/made/file', os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
os.get_inheritable(file), os.get_blocking(file)"""
    output, _ = answering(warm, code, "once")
    modes = [(outside / name).stat().st_mode & 0o777 for name in ("made", "made/file")]
    assert (printed(output), modes) == ("(False, True)", [0o750, 0o640])
