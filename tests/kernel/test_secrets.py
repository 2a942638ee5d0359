"""Keys, settings and the daemon are out of a confined cell's reach."""

import os
import socket

import pytest

from prime_lsp.settings.paths import Paths
from support.cells import more
from support.model import cell

STORED, EXPORTED = "stored-key-0123456789", "exported-key-0123456789"


@pytest.mark.parametrize("mode", ["plan", "workspace"])
def test_a_cell_reaches_no_key(prime, mode):
    prime.configure(providers={"lab": {"api_key_env": "LAB_KEY"}})
    prime.env |= {"LAB_KEY": EXPORTED, "COPY_OF_IT": EXPORTED, "ORDINARY": "seen"}
    (prime.home / "private").mkdir(mode=0o700)
    (keys := prime.home / "private" / "keys.json").write_text(
        f'{{"version": 1, "keys": {{"openai": "{STORED}"}}}}'
    )
    (prime.project / "link").symlink_to(keys)
    prime.cells("import os", permissions=mode)
    status = prime.status()
    ours = [status["daemon"]["pid"], status["workers"][0]["pid"], prime.client.process.pid]
    direct, hosted, linked, environment, processes = more(
        prime,
        "open('link').read()",
        "await read('link')",
        f"os.link({str(keys)!r}, os.environ['TMPDIR'] + '/hard')",
        "['-key-' in text for text in (str(os.environ), open('/proc/self/environ').read())],"
        " os.getenv('ORDINARY')",
        f"""
def opens(path):
    try: return not open(path, 'rb').close()
    except PermissionError: return False
pids = [os.getppid(), *{ours}]
any(opens(f'/proc/{{pid}}/{{part}}') for pid in pids for part in ('mem', 'environ'))
""",
    )
    assert "PermissionError" in direct
    assert "among the stored keys" in hosted
    assert "Error" in linked
    assert environment == "([False, False], 'seen')"
    assert processes == "False"


def test_each_session_brings_its_own_environment_and_not_ours(warm):
    for value in ("one", "two"):
        warm.model.script(cell("!echo $MINE $PATH [$VIRTUAL_ENV]"), lambda request: request.last)
        env = {"MINE": value, "PATH": "/usr/bin:/bin"}
        assert warm.ask("Go.", env=env) == f"{value} /usr/bin:/bin []"


@pytest.mark.quick
def test_a_cell_changes_neither_settings_nor_logs_nor_trust(warm):
    warm.cells("1")
    config, log = warm.home / "config.toml", warm.log_path(warm.session)
    before = config.read_text()
    refusals = more(
        warm,
        f"open({str(config)!r}, 'a')",
        f"!rm {config}",
        f"open({str(log)!r}, 'a')",
        f"!mkdir -p {warm.home}/private/trusted/x",
        f"await write({str(config)!r}, '')",
    )
    assert all("Permission denied" in refusal for refusal in refusals[:-1]), refusals
    assert "prime-lsp's own settings" in refusals[-1]
    assert config.read_text() == before


def test_our_own_command_in_a_cell_cannot_widen_the_cells_rights(warm):
    warm.cells("1")
    shown = more(
        warm,
        f"!{warm.command} send {warm.session} '/permissions full'",
        f"!{warm.command} trust",
    )
    for text in shown:
        assert "[exit status 1: " in text
        assert "Traceback" not in text
    assert warm.client.agent(warm.session)["permissions"] == "workspace"


def test_the_daemon_serves_a_cell_nothing_without_the_token(warm):
    hello = {"version": "0", "token": "", "pid": 1, "cwd": "/", "env": {}}
    (shown,) = warm.cells(f"""
import json, socket
link = socket.socket(socket.AF_UNIX); link.connect({str(run_dir(warm) / "daemon.sock")!r})
lines = link.makefile('rw')
for method, params in [('daemon.hello', {hello}), ('daemon.status', {{}})]:
    request = dict(jsonrpc='2.0', id=1, method=method, params=params)
    print(json.dumps(request), file=lines, flush=True)
    print(json.loads(lines.readline())['error']['message'])
""")
    assert shown.splitlines() == [
        "The token is not this daemon's; end the daemon and try again.",
        "Send daemon.hello first.",
    ]


@pytest.mark.parametrize(("file", "flags"), [("private/token", os.O_PATH), ("config.toml", 0)])
def test_the_fork_server_hangs_up_on_a_caller_who_cannot_read_the_token(warm, file, flags):
    warm.cells("1")
    proof = os.open(warm.home / file, flags)
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(50)
        link.connect(str(run_dir(warm) / "fork.sock"))
        socket.send_fds(link, [b"t"], [proof])
        assert link.recv(1) == b""
    os.close(proof)


def run_dir(prime):
    return Paths(prime.home, prime.home).run
