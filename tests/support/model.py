"""A model server on loopback that answers from a script, in all three wire APIs.

with ModelServer() as model:
    model.script(cell("print(1)"), "done")

A request that breaks a provider's rule gets HTTP 400, and fails the test when the block ends.
"""

import itertools
import json
import re
import socket
import ssl
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.model_replies import Drop, Failure, Hold, Reply, Stream, Tokens, cell, cells, overflow
from support.model_rules import Rules, Violation
from support.model_wires import WIRES

__all__ = [
    "Drop",
    "Failure",
    "Hold",
    "ModelServer",
    "Reply",
    "Request",
    "Stream",
    "Tokens",
    "cell",
    "cells",
    "overflow",
]

_SITUATION = re.compile(r"\[(Where you are|What has changed around you)\]\n")


class Request:
    """Parsed only when it is looked at, so that a benchmark measures the client."""

    def __init__(self, handler, raw):
        self.path = handler.path
        self.headers = headers = handler.headers
        self.method = handler.command
        self.port = handler.client_address[1]
        self.raw = raw
        self.purpose = headers.get("X-Prime-Purpose")
        self.session_id = headers.get("X-Prime-Session")
        self.time = time.monotonic()
        self.listener = lambda event: None
        """Hears each event of the reply."""

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @cached_property
    def _everything(self):
        return self.body.get("messages") or self.body.get("input", [])

    @cached_property
    def system(self):
        inline = [m for m in self._everything if m.get("role") == "system"]
        return text_in(self.body.get("system") or self.body.get("instructions") or inline)

    @cached_property
    def messages(self):
        """As they are on the wire, without the system prompt and `situations`."""
        spoken = (m for m in self._everything if m.get("role") != "system")
        return list(filter(None, map(_without_situation, spoken)))

    @cached_property
    def situations(self):
        """What the model is told of where it is, block by block."""
        contents = [m.get("content") for m in self._everything]
        parts = (part for c in contents for part in (c if isinstance(c, list) else [c]))
        return list(filter(_SITUATION.match, map(text_in, parts)))

    @cached_property
    def text(self):
        return "\n".join([self.system, text_in(self.messages)])

    @property
    def first(self):
        return text_in(self.messages[:1])

    @property
    def last(self):
        return text_in(self.messages[-1:])


def _without_situation(message):
    content = message.get("content")
    if isinstance(content, list) and content:
        rest = [part for part in content if not _SITUATION.match(text_in(part))]
        return rest and message | {"content": rest}
    return None if _SITUATION.match(text_in(content)) else message


def text_in(value):
    """All that a model would read in a wire message, or in a list of them."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(text_in, value)))
    if not isinstance(value, dict):
        return value or ""
    if isinstance(arguments := value.get("arguments"), str):
        return text_in(json.loads(arguments))
    keys = ("text", "content", "output", "tool_calls", "function", "input", "code")
    return text_in([value.get(key) for key in keys])


@dataclass
class _Script:
    replies: deque
    when: str | None
    purpose: str


class ModelServer:
    """A reply is a str, anything in `model_replies`, or a callable that takes the request."""

    def __init__(self, certificate=None, port=0, script=()):
        """With `certificate`, a PEM file that holds its key too, it speaks HTTPS.

        `script` is for a client that is already trying `port`.
        """
        self.requests = []
        self.pages = {}
        """JSON to answer with, by path, such as `/v1/models`. Other paths give 404."""
        self.visits = []
        """The requests for pages."""
        self.keep_bodies = True
        """A benchmark turns this off, so that `requests` does not hold every history."""
        self.rules = Rules()
        """None turns them off, for a benchmark."""
        self.provider = None
        """The well-known provider that it stands in for, whose own rules then hold too."""
        self._violations = []
        self._scripts = []
        self._responders = {}
        self._holds = []
        self._lock = threading.Lock()
        self.script(*script)
        self._numbers = itertools.count(1)
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.model = self
        self._server.connections = set()
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.origin = f"http{'s' * bool(certificate)}://127.0.0.1:{self.port}"
        self.base_url = f"{self.origin}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert not self._violations, f"Requests broke a provider's rules: {self._violations}"

    def take_violations(self):
        """The names of the rules broken so far, which then no longer fail the test."""
        taken, self._violations = self._violations, []
        return [violation.rule for violation in taken]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for hold in self._holds:
            hold.release()

    def script(self, *replies, when=None, purpose="turn"):
        """Replies in order. Those with `when`, text in the first message, go before the others."""
        with self._lock:
            self._scripts.append(_Script(deque(replies), when, purpose))
            self._scripts.sort(key=lambda script: script.when is None)

    def respond(self, reply, purpose="turn"):
        """Answer whatever no script does."""
        self._responders[purpose] = reply

    def of(self, purpose):
        return [request for request in self.requests if request.purpose == purpose]

    def _next_reply(self, request):
        with self._lock:
            self.requests.append(request)
            try:
                if self.rules:
                    request.listener = self.rules.check(request, self.provider)
            except Violation as violation:
                self._violations.append(violation)
                return _rejection(violation, request)
            for script in self._scripts:
                if not script.replies or script.purpose != request.purpose:
                    continue
                if script.when is None or script.when in request.first:
                    return script.replies.popleft()
        if request.purpose in self._responders:
            return self._responders[request.purpose]
        return Failure(400, f"No reply is scripted for this {request.purpose} request")


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        # An aborted turn closes its connection in mid-reply.
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send_page(Request(self, b""))

    do_HEAD = do_GET

    def do_POST(self):
        model = self.server.model
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self, self.rfile.read(length))
        wire = WIRES.get(self.path.rpartition("/")[2])
        if len(request.raw) < length:
            self.close_connection = True
        elif wire is None:
            self._send_page(request)
        else:
            self._answer(model._next_reply(request), request, wire)
            if not model.keep_bodies:
                request.raw = b""

    def _send_page(self, request):
        self.server.model.visits.append(request)
        page = self.server.model.pages.get(self.path.partition("?")[0], Failure(404, "Not found"))
        page = page(request) if callable(page) else page
        if isinstance(page, Failure):
            self._send_failure(page)
        else:
            self._send(200, page, {})

    def _answer(self, reply, request, wire, hold=None):
        if callable(reply):
            self._answer(reply(request), request, wire, hold)
        elif isinstance(reply, Hold):
            self.server.model._holds.append(reply)
            if reply.after is None:
                reply.wait()
            self._answer(reply.reply, request, wire, reply)
        elif isinstance(reply, Drop):
            self.close_connection = True
        elif isinstance(reply, Failure):
            self._send_failure(reply)
        elif isinstance(reply, Stream):
            self._stream(reply.events, request, Reply(), hold)
        else:
            reply = Reply(reply) if isinstance(reply, str) else reply
            if reply.calls and b'"tools":' not in request.raw:
                reply = _as_fence(reply)
            written = len(reply.text) + sum(map(len, reply.calls))
            tokens = reply.usage or Tokens(len(request.raw) // 4, written // 4 + 1)
            self._stream(
                wire(reply, tokens, next(self.server.model._numbers)), request, reply, hold
            )

    def _send_failure(self, failure):
        error = {"message": failure.message, "type": failure.code, "code": failure.code}
        self._send(failure.status, failure.body or {"error": error}, failure.headers)

    def _send(self, status, body, headers):
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        self.close_connection |= int(headers.get("Content-Length", 0)) > len(body)

    def _stream(self, events, request, reply, hold):
        pending = [
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
            b"Transfer-Encoding: chunked\r\n\r\n"
        ]
        for sent, event in enumerate(events):
            holding = hold is not None and hold.after == sent
            if holding or reply.pause:
                self.wfile.write(b"".join(pending))
                pending.clear()
                hold.wait() if holding else time.sleep(reply.pause)
            if isinstance(event, dict):
                # A test may send events that are malformed on purpose.
                with suppress(LookupError, TypeError, AttributeError):
                    request.listener(event)
            data = _frame(event).encode(errors="backslashreplace")
            pending.append(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"".join(pending) + b"0\r\n\r\n")


def _rejection(violation, request):
    error = {"type": "invalid_request_error", "message": violation.message}
    envelope = {"type": "error"} if request.path.endswith("/messages") else {}
    return Failure(400, body=envelope | {"error": error})


def _frame(event):
    if isinstance(event, str):
        return event
    name = f"event: {event['type']}\n" if event and "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"


def _as_fence(reply):
    """A request that offers no tool is in fenced mode."""
    fence = f"```python\n{json.loads(reply.calls[0])['code']}\n```"
    return replace(reply, text=f"{reply.text}\n{fence}".lstrip(), calls=())
