"""Looking at a project's files and at a session's changes, and pausing a cell halfway."""

import os
import resource
import stat
from contextlib import contextmanager, suppress
from urllib.parse import unquote

from support.model import cell
from support.waiting import wait_for


def lay_out(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(prime, files):
    lay_out(prime.project, files)
    prime.git("init", "-q", "-b", "main")
    prime.git("add", "-A")
    prime.git("commit", "--allow-empty", "-qm", "Files")


def contents(folder):
    """Each file, link and folder outside `.git`, with its mode and bytes."""
    found = {}
    for path in folder.rglob("*"):
        name, mode = str(path.relative_to(folder)), path.lstat().st_mode
        if name.split("/")[0] != ".git":
            data = path.read_bytes() if stat.S_ISREG(mode) else None
            found[name] = (mode, os.readlink(path) if stat.S_ISLNK(mode) else data)
    return found


def review(prime, action, name=None, **argument):
    """Run `prime.changes.ACTION` on the last session."""
    if name:
        argument["uri"] = (prime.project / name).as_uri()
    argument.setdefault("sessionId", prime.session)
    return prime.client(f"prime.changes.{action}", **argument)


def changes(prime, session=None):
    return prime.client("prime.changes", sessionId=session or prime.session)["changes"]


def files(prime, session=None):
    """The latest change to each file, by its name in the project."""
    top = prime.project.as_uri() + "/"
    listed = (file for change in changes(prime, session) for file in change["files"])
    return {unquote(file["uri"].removeprefix(top)): file for file in listed}


def pending(prime, **argument):
    """Each file that is still to review, by its name in the project."""
    top = prime.project.as_uri() + "/"
    argument.setdefault("sessionId", prime.session)
    listed = prime.client("prime.changes.pending", **argument)["files"]
    return {unquote(file["uri"].removeprefix(top)): file for file in listed}


def sides(prime, name="a.txt", **argument):
    """The removed and the added lines of each of a file's pending hunks."""
    hunks = pending(prime, **argument).get(name, {"hunks": []})["hunks"]
    return [(hunk["removed"], hunk["added"]) for hunk in hunks]


@contextmanager
def full_disk(pids, room=0):
    """These processes can make no file longer than `room` bytes."""

    def limit(size):
        for pid in pids:
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit(room)
    try:
        yield
    finally:
        limit(resource.RLIM_INFINITY)


class Paused:
    """A cell that has run `first`, and runs `then` when it is let go.

    The pause opens nothing for writing and starts no program, so it is no evidence of a write.
    """

    def __init__(self, prime, first, then="", name="paused", session=None):
        self._prime = prime
        self._gate = prime.project.parent / f"{name}.gate"
        wait = f"while not os.path.exists({str(self._gate)!r}): time.sleep(0.01)"
        code = f"import os, time\n{first}\nprint('at {name}.', flush=True)\n{wait}\n{then}"
        prime.model.script(cell(code), "Done.", when=None if session else f"[{name}]")
        self.session = prime.session = prime.client.chat(f"[{name}]", session)
        wait_for(lambda: f"at {name}." in self.output(), "the cell to pause")

    def let_go(self):
        self._gate.touch()

    def finish(self):
        """Gives the cell's result."""
        self.let_go()
        result = self._prime.client.wait(self.session)
        assert result["outcome"] == "done", result
        return self.output()

    def output(self):
        ran = self._prime.client.entries(self.session, "toolResult")
        return ran[-1]["text"] if ran else ""
