"""A scratch installation: a home, a project, and the ways in which a user reaches them."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import psutil

from prime_lsp.client import fast_start
from prime_lsp.settings.paths import Paths
from support.leftovers import check_log
from support.lsp import LspClient
from support.model import cell
from support.model_clouds import NO_METADATA
from support.waiting import PATIENCE

COMMAND = str(Path(sys.executable).with_name("prime-lsp"))
_MOST_SESSIONS = 30


class Prime:
    def __init__(self, folder, model, sharing=None):
        """With `sharing`, another installation, only the project and the model are its own."""
        self.home = sharing.home if sharing else folder / "home"
        self.project = folder / "project"
        self.user_home = sharing.user_home if sharing else folder / "user"
        for directory in (self.home, self.project, self.user_home):
            directory.mkdir(parents=True, exist_ok=True)
        self.session = None
        """The one in which `cells` last ran."""
        self._sharing = sharing
        self._log_start = 0
        self.skip_log()
        self._expected = []
        self.model = model
        self.command = COMMAND
        unwanted = ("XDG_", "PRIME_", "VIRTUAL_ENV", "PYTEST_")
        # readline, in pytest's first process, exports these to its workers, and they fix a size.
        unwanted += ("COLUMNS", "LINES")
        unwanted += ("AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_", "ANTHROPIC_", "IDENTITY_", "MSI_")
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(unwanted) and not name.endswith("_API_KEY")
        }
        self.env |= NO_METADATA | {
            "PRIME_LSP_HOME": str(self.home),
            "PRIME_LSP_DISCOVER": "",
            "HOME": str(self.user_home),
            "NO_PROXY": "127.0.0.1",
        }
        self._clients = []
        self._processes = []
        self._settings = {
            "model": "lab/scripted",
            "providers": {
                "lab": {"api": "chat", "base_url": model.base_url, "context_window": 200_000}
            },
            "refine": {"auto": False},
        }
        self.configure()

    def wrap(self, *words):
        """Have every later command, and so the daemon, run under these words."""
        wrapper = self.project.parent / f"wrapped-{len(self.command)}-{Path(self.command).name}"
        wrapper.write_text(
            f'#!/bin/sh\nexec {shlex.join(words)} {shlex.quote(self.command)} "$@"\n'
        )
        wrapper.chmod(0o755)
        self.command = str(wrapper)

    def lack(self, what):
        """See `without.py`."""
        self.wrap(sys.executable, str(Path(__file__).with_name("without.py")), what)

    def configure(self, **settings):
        """Merge into `config.toml`. None removes a key."""
        self._settings = _merged(self._settings, settings)
        (self.home / "config.toml").write_text("\n".join(_toml(self._settings)) + "\n")

    def run(self, *arguments, input="", cwd=None, env=None):
        return subprocess.run(
            [self.command, *arguments],
            input=input,
            cwd=cwd or self.project,
            env=self.env | (env or {}),
            capture_output=True,
            encoding="utf-8",
            timeout=2 * PATIENCE,
        )

    def start(self, *arguments):
        """The command, left running. Read it with `communicate`."""
        process = subprocess.Popen(
            [self.command, *arguments],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self._processes.append(process)
        return process

    def ask(self, *arguments, **options):
        """`prime-lsp -p`, which must succeed. Gives the answer."""
        done = self.run("-p", *arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def lsp(self, capabilities=None, handlers=None):
        client = LspClient([self.command, "serve"], self.project, self.env, capabilities, handlers)
        self._clients.append(client)
        return client

    @cached_property
    def client(self):
        """An editor with no file open."""
        if not self._sharing:
            return self.lsp()
        client = self._sharing.client
        client.cwd = self.project
        client.events.clear()
        return client

    def cells(self, *codes, session=None, **options):
        """Have the model run these in one turn, in a new session unless one is given.

        Gives the output of each.
        """
        self.model.script(*(cell(c) if isinstance(c, str) else c for c in codes), "Done.")
        result = self.client.ask("Run the cells.", session, **options)
        assert result["outcome"] == "done", result
        self.session = result["sessionId"]
        ran = self.client.entries(self.session, "toolResult")
        return [entry["text"] for entry in ran[-len(codes) :]]

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def kill_daemon(self):
        os.kill(self.status()["daemon"]["pid"], signal.SIGKILL)

    def processes(self):
        """The daemon and all that it forked, each of which has the home on its command line."""
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if any(word.startswith(str(self.home)) for word in process.info["cmdline"] or [])
        ]

    def worker(self, session):
        """The pid of a root session's worker, or None."""
        workers = self.status()["workers"]
        return next((worker["pid"] for worker in workers if worker["sessionId"] == session), None)

    def sessions(self):
        """Every agent, subagents after their parents, the most recent root first."""
        return json.loads(self.run("list", "--all", "--json").stdout)["agents"]

    def log_path(self, session):
        return self.home / "sessions" / f"{session}.jsonl"

    def log(self, session):
        return [json.loads(line) for line in self.log_path(session).read_bytes().splitlines()]

    def git(self, *arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        command = ["git", *identity, *arguments]
        return subprocess.check_output(command, cwd=self.project, env=self.env, text=True)

    def expect_in_log(self, *texts):
        """Faults that the test causes on purpose, such as "died" for a worker that it kills."""
        self._expected += texts

    def skip_log(self):
        self._log_start += len(self.daemon_log())

    def close(self):
        """Fails if the daemon or a language server has logged a fault."""
        for client in self._clients:
            client.close()
        for process in self._processes:
            process.kill()
            process.communicate()
        if self._sharing:
            # Earlier tests' sessions are stopped, and there are hundreds of them.
            for agent in self.client("prime.agents", limit=_MOST_SESSIONS)["agents"]:
                if agent["state"] != "inactive" or agent["childCount"]:
                    self.client("prime.stop", sessionId=agent["sessionId"])
        else:
            self._end_daemon()
        check_log("daemon.log", self.daemon_log(), self._expected)
        for client in self._clients + ([self.client] if self._sharing else []):
            check_log("prime-lsp serve", client.take_errors(), self._expected)

    def _end_daemon(self):
        """What `prime-lsp shutdown` sends, without the cost of starting that command."""
        paths = Paths.find(self.env)
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(2 * PATIENCE)
            try:
                link.connect(str(paths.socket))
                hello = {"version": "0", "token": paths.token_file.read_text(), "cwd": "/"}
                fast_start.send(link, "daemon.hello", hello | {"pid": os.getpid()})
                with link.makefile("rb") as answers:
                    is_welcome = b'"result"' in answers.readline()
                    if is_welcome:
                        fast_start.send(link, "daemon.shutdown", {})
                        answers.read()
            except OSError:
                is_welcome = False
        if not is_welcome:  # There is none, or only a wrapped command can reach it.
            self.run("shutdown", cwd=self.user_home)

    def daemon_log(self):
        path = self.home / "daemon.log"
        return path.read_text(errors="replace")[self._log_start :] if path.exists() else ""


def _merged(settings, changes):
    merged = dict(settings)
    for key, value in changes.items():
        merged[key] = _merged(merged.get(key, {}), value) if isinstance(value, dict) else value
    return {key: value for key, value in merged.items() if value is not None}


def _toml(table, name=""):
    tables = {key: value for key, value in table.items() if isinstance(value, dict)}
    yield from (f"{key} = {json.dumps(table[key])}" for key in table if key not in tables)
    for key, value in tables.items():
        yield f"[{name}{key}]"
        yield from _toml(value, f"{name}{key}.")
