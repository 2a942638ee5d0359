"""The tests here share one code-server, one daemon and one window, which is cleared for each."""

import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from playwright.sync_api import Error as PlaywrightError

from support.leftovers import check_no_process
from support.model import ModelServer
from support.prime import Prime
from support.vscode import VsCode

_SHARED = pytest.StashKey()


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.xdist_group("vscode"))
    item.add_marker(pytest.mark.timeout(600))


@contextmanager
def _serving(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def _editor(folder):
    with (
        ModelServer() as unused,
        _serving(folder / "hub") as hub,
        closing(Prime(folder, unused)) as prime,
    ):
        prime.env["HF_ENDPOINT"] = hub
        # Not a plugin, or the server might put an editor's questions to it.
        prime.client = prime.lsp({"general": {}})
        prime.git("init", "-q")
        prime.git("commit", "-q", "--allow-empty", "-m", "Start")
        prime.git("tag", "start")
        with VsCode(folder, prime) as code, code.window(prime.project) as window:
            yield SimpleNamespace(folder=folder, prime=prime, code=code, window=window)
        prime.skip_log()  # Each test has checked its own part.
    check_no_process(folder)
    code.errors.check()


@pytest.fixture
def _shared(request, tmp_path_factory):
    """Ends with this folder's tests: Playwright holds the thread's event loop while it lasts."""
    directory = request.node.getparent(pytest.Dir)
    if _SHARED not in directory.stash:
        stack = ExitStack()
        directory.stash[_SHARED] = stack.enter_context(_editor(tmp_path_factory.mktemp("vscode")))
        stack.callback(directory.stash.__delitem__, _SHARED)
        directory.addfinalizer(stack.close)
    return directory.stash[_SHARED]


@pytest.fixture
def hub(_shared):
    """The folder from which models are downloaded."""
    return _shared.folder / "hub"


@pytest.fixture
def code(_shared):
    return _shared.code


@pytest.fixture
def settings():
    """The user's settings, beyond the usual ones. A test or a module can override this."""
    return {}


@pytest.fixture
def prime(_shared, model, settings):
    """The window's installation, with a new model, an empty repository and no session on show."""
    installation = Prime(_shared.folder, model, sharing=_shared.prime)
    _shared.window.reset()
    _shared.window.use_settings(settings)
    installation.git("reset", "-q", "--hard", "start")
    installation.git("clean", "-qffdx")
    yield installation
    for agent in installation.client("prime.agents")["agents"]:
        for command in ("prime.stop", "prime.archive"):
            installation.client(command, sessionId=agent["sessionId"])
    try:
        with closing(installation):
            _shared.window.flush_logs()
            _shared.code.errors.check()
    except AssertionError as error:  # It would pass for the failure that an xfail mark expects.
        pytest.fail(str(error))


@pytest.fixture
def repository(prime):
    """Makes another repository beside the project."""

    def make(name):
        folder = prime.project.parent / name
        prime.git("init", "-q", str(folder))
        return folder

    return make


@pytest.fixture
def window(_shared, prime):
    return _shared.window


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A failure comes with what the window said, since an error there is often the cause."""
    try:
        return (yield)
    except AssertionError as failure:
        if window := item.funcargs.get("window"):
            with suppress(PlaywrightError):
                failure.add_note(f"Notifications: {window.notifications.all_inner_texts()}")
                failure.add_note(f"The chat: {window.chat.locator('body').all_inner_texts()}")
        raise
