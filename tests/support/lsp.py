"""A small LSP client of its own, so that the server is not tested with its own library."""

import itertools
import json
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress

from support.waiting import PATIENCE, wait_for


class LspError(Exception):
    pass


class LspClient:
    """`client("prime.chat", text="hi")` runs a command and gives its result."""

    def __init__(self, command, cwd, env, capabilities=None, handlers=None):
        self.cwd = cwd
        """Where `chat` starts a session."""
        self.events = []
        self.notifications = []
        self.handlers = handlers or {}
        """For the server's requests, by method. Others are answered with null."""
        self._ids = itertools.count(1)
        self._waiting = {}
        self._writing = threading.Lock()
        self._errors = []
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(command, cwd=cwd, env=env, **pipes)
        threading.Thread(target=self._read_errors, daemon=True).start()
        threading.Thread(target=self._read, daemon=True).start()
        self.server = self.request(
            "initialize",
            {
                "processId": None,
                "rootUri": cwd.as_uri(),
                "workspaceFolders": [{"uri": cwd.as_uri(), "name": cwd.name}],
                "capabilities": capabilities or {"experimental": {"prime": {"version": 1}}},
            },
        )
        self.notify("initialized", {})

    def __call__(self, command, /, **argument):
        return self.begin(command, **argument).result(PATIENCE)

    def begin(self, command, /, **argument):
        """A future, for a command that takes its time. Once done, it has `events_before`."""
        return self._ask("workspace/executeCommand", {"command": command, "arguments": [argument]})

    def chat(self, text, session=None, **options):
        """Send a prompt, and give the session's id."""
        options.setdefault("cwd", str(self.cwd))
        return self("prime.chat", text=text, sessionId=session, **options)["sessionId"]

    def wait(self, session):
        """The result of the run, once the tree is at rest."""
        return self("prime.wait", sessionId=session)

    def ask(self, text, session=None, **options):
        return self.wait(self.chat(text, session, **options))

    def entries(self, session, kind=None):
        page = self("prime.attach", sessionId=session, limit=10_000)["entries"]
        return [entry for entry in page if kind in (None, entry["kind"])]

    def agent(self, session):
        return self("prime.agent", sessionId=session)

    def event(self, matches):
        """The first event that matches, waiting for it if need be."""
        return wait_for(lambda: next(filter(matches, list(self.events)), None), "an event")

    def request(self, method, params):
        return self._ask(method, params).result(PATIENCE)

    def notify(self, method, params):
        self._send({"method": method, "params": params})

    def close(self):
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self.process.stdin.close()

    def take_errors(self):
        """What the server has written to standard error, which editors log, since the last call."""
        taken, self._errors = self._errors, []
        return b"".join(taken).decode(errors="replace")

    def _read_errors(self):
        with self.process.stderr as stream:
            for line in stream:
                self._errors.append(line)

    def _ask(self, method, params):
        number = next(self._ids)
        answer = self._waiting[number] = Future()
        self._send({"id": number, "method": method, "params": params})
        return answer

    def _send(self, message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            self.process.stdin.flush()

    def _read(self):
        with self.process.stdout as stream:
            while headers := b"".join(iter(lambda: stream.readline().strip(b"\r\n"), b"")):
                length = int(headers.split(b"Content-Length:")[1].split(b"Content")[0])
                if len(body := stream.read(length)) == length:
                    self._take(json.loads(body))
        for answer in list(self._waiting.values()):
            answer.set_exception(LspError("The server ended"))

    def _take(self, message):
        if "method" not in message:
            answer = self._waiting.pop(message["id"])
            answer.events_before = len(self.events)
            if "error" in message:
                answer.set_exception(LspError(message["error"]["message"]))
            else:
                answer.set_result(message.get("result"))
        elif "id" in message:
            threading.Thread(target=self._answer, args=(message,), daemon=True).start()
        elif message["method"] == "prime/event":
            self.events.append(message["params"])
        else:
            self.notifications.append(message)

    def _answer(self, request):
        handler = self.handlers.get(request["method"], lambda params: None)
        answer = {"id": request["id"], "result": handler(request.get("params"))}
        if not self.process.stdin.closed:  # A test may end the editor from within a handler.
            self._send(answer)
