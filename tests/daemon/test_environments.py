"""A session runs with its own project's variables and its own client's process settings."""

import os
import stat
import subprocess

import pytest

from support.cells import more
from support.model import Hold, cell
from support.waiting import PATIENCE, is_alive, wait_for

SHOW = cell("!echo url=$DATABASE_URL token=$TOKEN profile=$FROM_PROFILE")
A, B = {"DATABASE_URL": "of-a"}, {"DATABASE_URL": "of-b", "TOKEN": "of-b"}
SETTINGS_LINE = "echo $(umask) $(ulimit -Sn) $(ulimit -Hn) $(nice) $(nproc)"
SETTINGS = cell(f"!{SETTINGS_LINE}")


def echo(request):
    return request.last


@pytest.fixture
def elsewhere(tmp_path):
    """Another project."""
    (folder := tmp_path / "other-project").mkdir()
    return folder


def ask_after(prime, setup, *arguments):
    """`prime-lsp -p` from a shell that has run `setup`, which ends with a command prefix."""
    command = ["bash", "-c", f'{setup} "$@"', "bash", prime.command, "-p", *arguments]
    options = {"stdin": subprocess.DEVNULL, "text": True, "timeout": PATIENCE}
    return subprocess.check_output(command, cwd=prime.project, env=prime.env, **options).strip()


def test_after_a_restart_from_another_project_a_heartbeat_has_a_login_shell(
    prime, model, elsewhere
):
    (prime.user_home / ".profile").write_text("echo Welcome\nexport FROM_PROFILE=yes\n")
    prime.env["SHELL"] = "/bin/bash"
    prime.ask("/name a", env=A)
    prime.ask("-r", "a", "/heartbeat every 2s Look", env=A)
    prime.run("shutdown")
    seen = []
    model.respond(lambda r: seen.append(r) or "Seen." if "url=" in r.last else SHOW)
    assert prime.run("list", cwd=elsewhere, env=B).returncode == 0
    request = wait_for(lambda: seen)[0]
    assert request.last.endswith("url= token= profile=yes")
    assert request.text.count("login shell's") == 1

    prime.ask("-r", "a", "/heartbeat clear", env=A)
    prime.ask("-r", "a", "Look again", env=A)
    assert seen[-1].last.endswith("url=of-a token= profile=")
    assert "variables again" in seen[-1].text


def test_a_session_that_is_long_unused_loses_its_variables_with_its_scratch_data(
    prime, model, elsewhere
):
    prime.env["SHELL"] = "/bin/bash"
    prime.configure(sessions={"scratch_days": 1 / 86_400}, idle_unload_seconds=0.2)
    model.script(SHOW, echo, SHOW, echo)
    assert "url=of-a" in prime.ask("Look", env=A)
    [session] = (agent["sessionId"] for agent in prime.sessions())
    snapshot = prime.home / "session-data" / session / "kernel"
    wait_for(lambda: not snapshot.exists())
    assert "url= token= " in prime.ask("-r", session, "Look again", cwd=elsewhere, env=B)
    assert "login shell's" in model.requests[-1].text


@pytest.mark.parametrize("starter", ["editor", "list"])
def test_after_a_restart_only_an_editor_on_the_project_supplies_variables_unasked(
    prime, model, starter
):
    model.script(hold := Hold(), SHOW, echo)
    client = prime.start("-p", "Work")
    assert hold.reached.wait(60)
    client.kill()
    os.kill(daemon := prime.status()["daemon"]["pid"], 15)
    wait_for(lambda: not is_alive(daemon))
    prime.env |= A
    prime.lsp() if starter == "editor" else prime.run("list")
    wait_for(lambda: len(model.requests) == 3)
    assert ("url=of-a" in model.requests[2].last) == (starter == "editor")
    assert ("login shell" in model.requests[2].text) == (starter == "list")


def test_a_session_whose_key_is_lost_does_not_move_to_another_provider(prime, model, elsewhere):
    keyed = {"api": "chat", "base_url": model.base_url, "api_key_env": "LAB_KEY"}
    prime.configure(providers={"keyed": keyed | {"context_window": 200_000}})
    key = {"LAB_KEY": "a-key-of-the-lab"}
    model.respond("Hi.")
    prime.ask("--model", "keyed/chosen", "Start", env=key)
    session = model.requests[0].session_id
    prime.ask("-r", session, "Go on")  # A shell without the key does not take it away.
    prime.run("shutdown")
    failed = prime.run("-p", "-r", session, "Go on", cwd=elsewhere)
    assert failed.returncode == 1 and "There is no key for keyed" in failed.stderr
    prime.ask("-r", session, "Go on", env=key)
    assert [request.body["model"] for request in model.requests] == ["chosen"] * 3


@pytest.mark.parametrize("place", ["beside", "above", "below home"])
def test_a_message_from_another_folder_brings_none_of_its_variables(warm, model, elsewhere, place):
    home, sender = {
        "beside": (warm.project, elsewhere),
        "above": (warm.project, warm.project.parent),
        "below home": (warm.user_home, warm.user_home / "project"),
    }[place]
    sender.mkdir(exist_ok=True)
    model.script("Hi.", SHOW, echo)
    warm.ask("Start", cwd=home, env=A)
    session = model.requests[0].session_id
    warm.client("prime.stop", sessionId=session)
    assert "url=of-a token= profile=" in warm.ask("-r", session, "Show", cwd=sender, env=B)


def test_a_variable_that_the_next_prompt_lacks_is_gone(warm, model):
    model.script(SHOW, echo, SHOW, echo)
    (below := warm.project / "src").mkdir()
    assert warm.ask("Show", env=B) == "url=of-b token=of-b profile="
    session = model.requests[0].session_id
    assert warm.ask("-r", session, "Show", cwd=below, env=A) == "url=of-a token= profile="


def test_a_live_kernel_follows_its_session_and_no_variable_is_stored(warm, model):
    start = "import os; os.environ['TOKEN'] = 'the-cells'; unsaved = (n for n in [7])"
    model.script(cell(start), "Done.", SHOW, echo, cell("next(unsaved)"), echo)
    warm.ask("Start", env=A)
    session = model.requests[0].session_id
    later = {"DATABASE_URL": "of-a-later", "TOKEN": "the-shells", "UNPRINTED": "never-on-disk"}
    assert warm.ask("-r", session, "Show", env=later) == "url=of-a-later token=the-cells profile="
    assert warm.ask("-r", session, "Go on", env=later) == "7"
    warm.client("prime.stop", sessionId=session)
    stored = (path.read_bytes() for path in warm.home.rglob("*") if path.is_file())
    assert not any(b"never-on-disk" in data for data in stored)


def test_a_refused_prompt_leaves_the_variables(warm, model, elsewhere):
    model.script("Hi.", SHOW, echo)
    warm.ask("Start", env=A)
    session = model.requests[0].session_id
    assert warm.run("-p", "-r", session, "--model", "no/such", "Go", env=B).returncode == 1
    assert warm.ask("-r", session, "Show", cwd=elsewhere) == "url=of-a token= profile="


def test_each_session_has_the_process_settings_of_its_own_client(prime, model):
    model.script(SETTINGS, echo, SETTINGS, echo, SETTINGS, echo)
    usual = subprocess.check_output(["bash", "-c", SETTINGS_LINE], text=True).strip()
    cpu, nice = min(os.sched_getaffinity(0)), os.nice(0) + 5
    narrow = f"umask 027; ulimit -n 300; ulimit -Sn 200; exec taskset -c {cpu} nice -n 5"
    assert ask_after(prime, narrow, "Show") == f"0027 200 300 {nice} 1"
    assert prime.ask("Show") == usual
    assert ask_after(prime, narrow, "Show") == f"0027 200 300 {nice} 1"


def test_a_busy_daemon_that_cannot_grant_a_clients_limits_says_so(prime, model):
    model.script(hold := Hold(), when="First")
    model.respond("Done.")
    ask_after(prime, "exec nice -n 5", "/name first")
    daemon = prime.status()["daemon"]["pid"]
    command = ["nice", "-n", "5", prime.command, "send", "first", "First"]
    subprocess.run(command, cwd=prime.project, env=prime.env, check=True)
    assert hold.reached.wait(60)
    session = prime.client.ask("Second")["sessionId"]
    assert "lower priority" in prime.client.entries(session, "notice")[0]["text"]
    assert prime.status()["daemon"]["pid"] == daemon


def test_a_cell_inherits_no_ignored_signal_from_the_daemons_shell(prime, model):
    model.script(cell("!grep SigIgn /proc/self/status"), echo)
    ask_after(prime, "trap '' HUP QUIT TERM; exec", "/help")
    assert prime.ask("Show").split()[-1] == "0" * 16


@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_new_files_get_the_umask_of_the_session(warm, model, umask):
    model.script(cell("await write('new/a.txt', 'a'); open('b.txt', 'w').close()"), "Done.")
    ask_after(warm, f"umask {umask:o}; exec", "Write")
    modes = [stat.S_IMODE((warm.project / n).stat().st_mode) for n in ("new", "new/a.txt", "b.txt")]
    assert modes == [0o777 & ~umask, 0o666 & ~umask, 0o666 & ~umask]


def test_what_is_stored_in_a_folder_that_exists_is_for_its_owner_alone(prime, model):
    def open_to_others():
        entries = (path for path in prime.home.iterdir() if path.name != "config.toml")
        return [path.name for path in entries if path.stat().st_mode & 0o077]

    prime.home.chmod(0o755)
    prime.cells("kept = 7; print('x' * 100_000); await write('a.txt', 'a')")
    prime.client("prime.stop", sessionId=prime.session)
    assert {"session-data", "store", "roster-1.sqlite"} <= {p.name for p in prime.home.iterdir()}
    assert open_to_others() == []

    prime.run("shutdown")
    for name in ("session-data", "store", "roster-1.sqlite", "daemon.log"):
        (prime.home / name).chmod(0o755)  # as 0.1.0 left them
    prime.run("list")
    assert open_to_others() == [] and stat.S_IMODE(prime.home.stat().st_mode) == 0o755


def test_python_path_is_for_the_project_and_not_for_us(prime, model, tmp_path, elsewhere):
    for name in ("pydantic", "anyio", "httpx", "IPython"):
        (package := tmp_path / "libraries" / name).mkdir(parents=True)
        (package / "__init__.py").write_text("raise SystemExit('the wrong one')\n")
    (tmp_path / "libraries" / "theirs.py").write_text("NAME = 'theirs'\n")
    env = {"PYTHONPATH": str(tmp_path / "libraries")}
    show = "import theirs; print(theirs.NAME)"
    both = cell(f"{show}\n!python3 -c '{show}'")
    model.script(both, echo, cell("import theirs"), echo)
    model.respond("Fine.", purpose="check")
    assert prime.ask("Import", env=env) == "theirs\ntheirs"
    assert "ModuleNotFoundError" in prime.ask("Import", cwd=elsewhere)
    assert "lab/scripted" in prime.run("models", env=env).stdout
    doctor = prime.run("doctor", env=env)
    assert "Cells run on Python" in doctor.stdout and "wrong one" not in doctor.stdout


@pytest.mark.parametrize("permissions", ["workspace", "full"])
@pytest.mark.parametrize("removal", ["rm -r project", "mv project old"])
def test_the_next_cell_works_in_a_folder_that_was_made_again(warm, removal, permissions):
    warm.cells("kept = 7", permissions=permissions)
    subprocess.run(["sh", "-c", f"{removal} && mkdir project"], cwd=warm.project.parent, check=True)
    [result] = more(warm, "open('a.txt', 'w').write(str(kept)); await write('b.txt', 'b')")
    assert "Error" not in result
    assert {p.name: p.read_text() for p in warm.project.iterdir()} == {"a.txt": "7", "b.txt": "b"}


def test_a_cell_whose_working_directory_is_gone_is_told_and_starts_at_the_top(warm):
    (folder := warm.project / "build").mkdir()
    warm.cells("import os; os.chdir('build')")
    folder.rmdir()
    folder.mkdir()
    assert more(warm, "print(os.getcwd())") == [str(folder)]
    folder.rmdir()
    [result] = more(warm, "print(os.getcwd())")
    assert "build is gone" in result and result.endswith(f"\n{warm.project}")
