import json
import os
import random
import shutil
import socket
import stat
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

import prime_lsp
from prime_lsp.client.launch import start_daemon_if_absent
from prime_lsp.settings.paths import Paths
from support.cells import begin, last_result
from support.lsp import LspError
from support.model import Hold, cell
from support.prime import Prime
from support.waiting import is_alive, wait_for


def test_ten_clients_at_once_start_one_daemon(prime, model):
    model.respond("Hello.")
    clients = [prime.start("-p", f"Client {n}") for n in range(10)]
    assert [client.communicate(timeout=180)[0] for client in clients] == ["Hello.\n"] * 10
    status = prime.status()
    assert len({worker["pid"] for worker in status["workers"]}) == 10
    daemon = psutil.Process(status["daemon"]["pid"])
    assert set(prime.processes()) <= {daemon, *daemon.children(recursive=True)}
    paths = Paths.find(prime.env)
    assert stat.S_IMODE(paths.run.stat().st_mode) == 0o700
    assert stat.S_IMODE(paths.socket.stat().st_mode) == 0o600


def test_a_state_directory_whose_path_is_too_long_for_a_socket_works(tmp_path, model):
    with closing(Prime(tmp_path / ("long" * 20), model)) as prime:
        assert prime.cells("6 * 7") == ["42"]


def test_two_state_directories_have_two_daemons(warm, model, tmp_path):
    other = Prime(tmp_path / "other", model)
    try:
        assert other.sessions() == [] and warm.client("prime.agents") is not None
        assert other.status()["daemon"]["pid"] != warm.status()["daemon"]["pid"]
    finally:
        other.close()


def test_each_session_has_the_environment_of_its_own_shell(warm, model):
    for value in "ab":
        model.script(cell("!echo $COLOUR"), lambda request: request.last)
        assert warm.ask("Show it", env={"COLOUR": value}) == value


def test_a_newer_client_replaces_the_daemon_and_the_turn_goes_on(prime, model, tmp_path):
    older = shutil.copytree(Path(prime_lsp.__file__).parent, tmp_path / "older" / "prime_lsp")
    (older / "__init__.py").write_text('__version__ = "0.0.1"\n')
    model.script(cell("kept = 7"), hold := Hold(), cell("kept"), lambda request: request.last)
    prime.env["PYTHONPATH"] = str(older.parent)
    running = prime.start("-p", "Work")
    assert hold.reached.wait(60)
    before = prime.status()["daemon"]
    del prime.env["PYTHONPATH"]
    assert len(prime.sessions()) == 1
    assert running.communicate(timeout=90)[0].endswith("7\n")
    after = prime.status()["daemon"]
    assert (before["version"], after["version"]) == ("0.0.1", prime_lsp.__version__)
    assert not is_alive(before["pid"])


def test_new_code_replaces_a_daemon_of_the_same_version_and_sessions_keep_their_variables(
    prime, model, tmp_path
):
    def installed(name):
        copy = shutil.copytree(Path(prime_lsp.__file__).parent, tmp_path / name / "prime_lsp")
        return copy, {"PYTHONPATH": str(copy.parent)}

    model.script(hold := Hold(), cell("!echo $COLOUR"), lambda request: request.last)
    prime.ask("/name work")
    prime.run("send", "work", "Work", env={"COLOUR": "red"})
    assert hold.reached.wait(60)
    first = prime.status()["daemon"]["pid"]
    prime.run("list", cwd=prime.user_home, env=installed("same")[1])
    assert prime.status()["daemon"]["pid"] == first

    copy, newer = installed("newer")
    (copy / "added.py").touch()
    prime.run("list", cwd=prime.user_home, env=newer)
    second = prime.status()["daemon"]["pid"]
    assert second != first and not is_alive(first)
    assert prime.client.wait(model.requests[0].session_id)["answer"] == "red"
    assert prime.status()["daemon"]["pid"] == second


def test_an_idle_agent_is_unloaded_and_comes_back_with_its_variables(warm):
    warm.configure(idle_unload_seconds=1)
    [pid] = warm.cells("import os\nwith open('a.txt', 'w') as fh: fh.write('kept')\nos.getpid()")
    wait_for(lambda: warm.worker(warm.session) is None)
    assert warm.client.agent(warm.session)["state"] == "inactive"
    assert not is_alive(int(pid.split()[0]))

    assert len(warm.client.entries(warm.session)) == 3 and warm.client("prime.agents")["agents"]
    assert warm.worker(warm.session) is None
    assert warm.cells("os.sep", session=warm.session)[0].endswith("'/'")
    assert (warm.project / "a.txt").read_text() == "kept"


@pytest.mark.quick
def test_events_keep_a_view_of_the_tree_live(warm, model):
    def states(name):
        agents = [event["agent"] for event in warm.client.events if event["type"] == "agent"]
        return [agent["state"] for agent in agents if agent["name"] == name]

    warm.client("prime.agents")
    model.script("Hi.", when="Child task")
    warm.cells("await (await rlm('Child task', name='seen')).result()")
    warm.client("prime.stop", sessionId=warm.session)
    wait_for(lambda: states("seen")[-1] == "inactive")
    assert list(dict.fromkeys(states("seen"))) == ["running", "idle", "inactive"]


@pytest.mark.quick
def test_garbage_on_the_socket_costs_only_that_connection(warm):
    warm.client("prime.agents")
    pid, chance = warm.status()["daemon"]["pid"], random.Random(1)
    token = (warm.home / "private" / "token").read_text()
    hello = {"version": "9", "token": token, "pid": os.getpid(), "cwd": "/", "env": {}}
    greeting = json.dumps({"id": 0, "method": "daemon.hello", "params": hello}).encode()
    values = [None, 1, -1, 1.5, "", "\ud800", "\0", [], [1], {}, {"sessionId": {}}, True, "x" * 999]
    methods = ["prime.attach", "prime.agents", "prime.agent", "prime/event", "daemon.hello", "?"]

    def frame():
        fields = ("sessionId", "parentId", "cwd", "limit", "before")
        params = {name: chance.choice(values) for name in chance.sample(fields, 2)}
        whole = {"id": 1, "method": chance.choice(methods), "params": params}
        whole[chance.choice(["id", "method", "params", "error", "result"])] = chance.choice(values)
        data = json.dumps(whole).encode()
        cut = data[: chance.randrange(len(data))]
        return chance.choice([data, data, data, cut, chance.randbytes(20), b"[" * 50_000])

    for _ in range(300):
        with socket.socket(socket.AF_UNIX) as peer, suppress(ConnectionError):
            peer.connect(str(Paths.find(warm.env).socket))
            peer.sendall(b"\n".join([greeting] * chance.randrange(2) + [frame(), frame(), b""]))
    assert warm.status()["daemon"]["pid"] == pid


@pytest.mark.quick
def test_any_line_that_starts_with_a_slash_gets_an_answer_or_a_remedy(warm, model):
    model.respond("Fine.")
    chance, session = random.Random(2), warm.client("prime.new")["sessionId"]
    names = [
        "goal",
        "heartbeat",
        "autonomous",
        "thinking",
        "name",
        "label",
        "goto",
        "fork",
        "rollback",
        "usage",
        "Help",
        "x",
    ]
    words = ["", "every", "at", "cron", "--gate", "--budget", "'", "-1", "0", "9" * 30, "*", "²"]
    words += ["\0", "\u2028", "99:99", "0001-01-01", "9999-12-31T23:59", "--max-turns", "delete"]
    for _ in range(400):
        line = " ".join([f"/{chance.choice(names)}", *chance.choices(words, k=chance.randrange(5))])
        try:
            warm.client.chat(line, session)
        except LspError as refusal:
            assert "daemon.log" not in str(refusal), line
        warm.client("prime.abort", sessionId=session)


def test_a_daemon_whose_socket_was_removed_makes_way_and_the_turn_goes_on(prime, model):
    model.script(hold := Hold(), "Went on.")
    prime.start("-p", "Work")
    assert hold.reached.wait(60)
    old = prime.status()["daemon"]["pid"]
    Paths(prime.home, prime.home).socket.unlink()
    assert prime.ask("-r", "Work", "/name Working") and not is_alive(old)
    wait_for(lambda: "Went on." in prime.log_path(model.requests[0].session_id).read_text())


def test_a_daemon_that_nobody_has_greeted_ends_on_sigterm(prime):
    paths = Paths(prime.home, prime.home)
    start_daemon_if_absent(paths)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(paths.socket))
        connection.sendall(b"not JSON\n")
        assert connection.recv(1)
    [daemon] = [p for p in prime.processes() if p.parent() not in prime.processes()]
    daemon.terminate()
    wait_for(lambda: not prime.processes())


def test_an_editor_reconnects_after_a_slash_command_that_has_no_session(prime):
    assert prime.client("prime.chat", text="/help")["reply"]
    old = prime.status()["daemon"]["pid"]
    psutil.Process(old).kill()
    wait_for(lambda: not is_alive(old))
    assert prime.client("prime.agents") == {"agents": [], "more": 0}
    assert prime.client("prime.chat", text="/help")["reply"]


def test_a_cell_goes_on_while_its_subagent_is_unloaded(warm, model):
    warm.configure(idle_unload_seconds=1, hung_worker_seconds=10)
    model.script("Hi.", when="Child task")
    code = "await (await rlm('Child task')).result(); ready()\n"
    code += "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\nprint('finished')"
    session = begin(warm, code)
    model.script("Done.")
    worker = warm.worker(session)
    [child] = warm.client("prime.agents", parentId=session)["agents"]
    wait_for(lambda: warm.client.agent(child["sessionId"])["state"] == "inactive")
    assert warm.worker(session) == worker
    (warm.project / "go").touch()
    warm.client.wait(session)
    assert last_result(warm, session)["text"].startswith("finished")
