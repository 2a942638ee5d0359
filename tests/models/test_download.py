"""Fetching the local model, from a hub on loopback."""

import hashlib
import random
import threading

import pexpect
import pytest

from support.model import Failure, ModelServer
from support.programs import program
from support.waiting import PATIENCE, wait_for

WEIGHTS = random.Random(0).randbytes(300_000)


class Hub:
    """Like Hugging Face, it redirects to a store that takes ranges."""

    def __init__(self, prime, store):
        self.prime, self.store = prime, store
        self.name = f"owner/{prime.project.parent.name}/tiny.gguf"
        self.file = prime.home / "models" / self.name
        self.content = WEIGHTS
        self.breaks_at = None
        self.open = threading.Event()
        self.open.set()
        facts = {
            "Location": f"{store.origin}/blob",
            "X-Linked-Size": len(WEIGHTS),
            "X-Linked-Etag": f'"{hashlib.sha256(WEIGHTS).hexdigest()}"',
        }
        repository, _, file = self.name.rpartition("/")
        prime.model.pages[f"/{repository}/resolve/main/{file}"] = Failure(302, headers=facts)
        store.pages["/blob"] = self._blob
        prime.env["HF_ENDPOINT"] = prime.model.origin
        prime.configure(local={"model": self.name, "server": program("llama-server")})

    @property
    def ranges(self):
        return [visit.headers["range"] for visit in self.store.visits if visit.method == "GET"]

    def download(self, **options):
        return self.prime.run("models", "--download", **options)

    def terminal(self, *arguments):
        prime = self.prime
        return pexpect.spawn(
            prime.command, list(arguments), env=prime.env, cwd=prime.project, timeout=PATIENCE
        )

    def _blob(self, request):
        if request.method == "GET":
            self.open.wait(PATIENCE)
        start = int(request.headers.get("range", "bytes=0-")[6:-1])
        length = {"Content-Length": len(self.content) - start}
        return Failure(
            206 if start else 200, body=self.content[start : self.breaks_at], headers=length
        )


@pytest.fixture
def hub(warm):
    with ModelServer() as store:
        hub = Hub(warm, store)
        yield hub
        hub.open.set()


def test_broken_download_goes_on_from_where_it_stopped(hub):
    hub.breaks_at = 100_000
    failed = hub.download()
    assert (failed.returncode, hub.file.exists()) == (1, False)
    assert "goes on from where it stopped" in failed.stderr
    hub.breaks_at = None
    assert hub.download().stdout == f"The model is in {hub.file}.\n"
    assert (hub.file.read_bytes(), hub.ranges) == (WEIGHTS, [None, "bytes=100000-"])


def test_damaged_download_is_not_kept(hub):
    hub.content = WEIGHTS[::-1]
    assert "arrived damaged" in hub.download().stderr
    assert list(hub.file.parent.iterdir()) == []


def test_sha256_is_checked_after_a_redirect_within_the_hub(hub, model):
    (path,) = model.pages
    model.pages["/renamed"] = model.pages[path]
    model.pages[path] = Failure(307, headers={"Location": "/renamed"})
    hub.content = WEIGHTS[::-1]
    assert "arrived damaged" in hub.download().stderr
    assert not hub.file.exists()


def test_token_goes_to_the_hub_and_not_to_where_it_redirects(hub, model):
    assert hub.download(env={"HF_TOKEN": "hf_0123456789"}).returncode == 0
    assert {visit.headers["authorization"] for visit in model.visits} == {"Bearer hf_0123456789"}
    assert {visit.headers["authorization"] for visit in hub.store.visits} == {None}


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("local/owner/other/none.gguf", "(HTTP 404); check the name"),
        ("local/owner/../../../escape.gguf", "is not a local model"),
        ("local//nowhere/none.gguf", "There is no file /nowhere/none.gguf"),
    ],
)
def test_bad_name_is_explained(hub, warm, name, told):
    failed = warm.run("models", "--download", name)
    assert (failed.returncode, told in failed.stderr) == (1, True), failed.stderr


def test_missing_llama_server_is_explained_before_anything_is_fetched(hub, warm, model):
    warm.configure(local={"server": "no-such-llama-server"})
    assert "install llama.cpp (`brew install llama.cpp`" in hub.download().stderr
    assert model.visits == []


def test_nothing_is_fetched_when_nobody_can_be_asked(hub, warm, model):
    failed = warm.run("-p", "--model", "local", "Hello", env={"TMPDIR": str(warm.project)})
    assert f"send `/download local/{hub.name}`" in failed.stderr
    assert (failed.returncode, model.visits) == (1, [])


def test_terminal_asks_first_and_takes_no_for_an_answer(hub, warm):
    warm.env["TMPDIR"] = str(warm.project)
    terminal = hub.terminal("-p", "--model", "local", "Hello")
    terminal.expect(r"Download tiny.gguf \(300 kB\) from 127.0.0.1 to .*\? \[y/N\]")
    terminal.sendline("")
    assert b"was not downloaded" in terminal.read()
    assert hub.ranges == []


def test_terminal_shows_a_bar_and_an_interrupt_ends_the_download(hub, warm):
    hub.open.clear()
    terminal = hub.terminal("models", "--download")
    terminal.expect(r"0\.0/300\.0 kB")
    terminal.sendintr()
    terminal.read()
    assert terminal.wait() == 130
    assert warm.lsp()("prime.models.download", action="describe")["state"] == "absent"


def test_editor_learns_the_size_starts_the_download_and_follows_it(hub, warm):
    editor = warm.lsp()
    offer = editor("prime.models.download", action="describe")
    assert (offer["state"], offer["size"], hub.ranges) == ("absent", len(WEIGHTS), [])
    hub.open.clear()
    assert "Downloading from 127.0.0.1: 0%" in editor("prime.chat", text="/download")["reply"]
    assert editor("prime.models.download")["state"] == "running"
    hub.open.set()
    wait_for(lambda: editor("prime.models.download", action="describe")["state"] == "done")
    assert (hub.file.read_bytes(), hub.ranges) == (WEIGHTS, [None])
    assert not editor("prime.models")["models"][-1]["needsDownload"]


def test_file_that_is_no_model_is_explained_with_the_servers_log(hub, warm):
    warm.env["TMPDIR"] = str(warm.project)
    terminal = hub.terminal("-p", "--model", "local", "Hello")
    terminal.expect(r"\[y/N\]")
    terminal.sendline("Y")
    shown = terminal.read().decode()
    assert "llama-server stopped while loading the model" in shown
    assert "llama-server.log" in shown
