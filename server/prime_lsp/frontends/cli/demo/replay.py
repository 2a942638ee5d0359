"""A stand-in for a model: fixed replies, served on loopback to a daemon of the demo's own."""

import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from prime_lsp.frontends.cli.demo.project import CHECK
from prime_lsp.settings.paths import Paths

_CELLS = (
    f"# See how the test fails\n!{CHECK}",
    '# Read the code under test\nprint(await read("stats.py"))',
    f'''\
# Average the middle two when the count is even
await edit("stats.py", "    return ordered[middle]\\n", """\\
    if len(ordered) % 2:
        return ordered[middle]
    return (ordered[middle - 1] + ordered[middle]) / 2
""")
!{CHECK}''',
)
_ANSWER = "`median` took the upper middle value of an even count. It now averages the middle two."

_CONFIG = """\
model = "replay/script"

[providers.replay]
api = "chat"
base_url = "http://127.0.0.1:{port}/v1"
context_window = 100000
tool_calls = "fenced"

[refine]
auto = false
"""


@contextmanager
def replayed_model() -> Iterator[Paths]:
    """A temporary home whose model is the stand-in."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Replies)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        paths = Paths(Path(folder).resolve(), Path(folder).resolve())
        paths.config_file.write_text(_CONFIG.format(port=server.server_port))
        try:
            yield paths
        finally:
            server.shutdown()


class _Replies(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = sum(message["role"] == "assistant" for message in request.get("messages", []))
        text = f"```python\n{_CELLS[step]}\n```" if step < len(_CELLS) else _ANSWER
        chunk = {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": "stop"}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
