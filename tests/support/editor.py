"""A simulated editor on the other end of `prime-lsp serve`.

    editor = Editor(warm)            # or plugin=False, encoding="utf-8"
    buffer = editor.open("a.py")
    buffer.type("# unsaved\n", at=0)

It works out positions by itself, so that the server is not tested with its own arithmetic.
"""

import re
import threading
from contextlib import contextmanager
from functools import partial

from support.lsp import LspClient

BOM = b"\xef\xbb\xbf"

_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_ENDING = re.compile(r"\r\n|\r|\n")


class Editor(LspClient):
    """It is an `LspClient` too, and is closed with the installation.

    What the user does has reached the daemon when the method returns, unless `wait=False`.
    """

    def __init__(
        self,
        prime,
        plugin=True,
        encoding="utf-16",
        hides_crlf=False,
        capabilities=None,
        charset="utf-8",
    ):
        self.encoding = encoding
        self.charset = charset
        """In which it reads and saves files."""
        self.hides_crlf = hides_crlf
        """As Emacs does, it holds a CRLF file with LF endings."""
        self.buffers = {}
        self.requests = []
        """The method and the parameters of each request from the server."""
        self.save_warnings = []
        """The paths that were saved, or to be saved, over a disk that had changed."""
        self.answers = {
            "workspace/applyEdit": self._apply_edit,
            "window/showDocument": lambda params: {"success": True},
            "window/showMessageRequest": lambda params: None,
            "window/workDoneProgress/create": lambda params: None,
            "prime/buffer": self._give_buffer,
            "prime/save": partial(self._act, Buffer._save_for_server),
            "prime/reload": partial(self._act, Buffer._reload_for_server),
            "prime/rebase": partial(self._act, Buffer._rebase),
            "prime/language": lambda params: {"error": "No language server is running."},
        }
        """By method. A test may replace one, or use `once`."""
        self.lock = threading.RLock()
        self._reading = threading.Lock()
        declared = {
            "general": {"positionEncodings": [encoding]},
            "workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": True}},
            "window": {"workDoneProgress": True, "showDocument": {"support": True}},
            "experimental": {"prime": {"version": 1}} if plugin else {},
        }
        handlers = {method: partial(self._handle, method) for method in self.answers}
        command = [prime.command, "serve"]
        super().__init__(
            command, prime.project, prime.env, declared | (capabilities or {}), handlers
        )
        prime._clients.append(self)
        assert self.server["capabilities"]["positionEncoding"] == encoding
        self.sync()

    def open(self, name, restored=None):
        """`restored` is unsaved text that the editor has kept from its last run."""
        buffer = Buffer(self, self.cwd / name, restored)
        self.sync()
        return buffer

    def sync(self):
        """Return once the daemon has heard all that was sent before."""
        self("prime.help")

    def once(self, method, answer):
        """Answer the next such request with `answer(params, usual)`."""
        usual = self.answers[method]

        def instead(params):
            self.answers[method] = usual
            return answer(params, usual)

        self.answers[method] = instead

    @contextmanager
    def not_reading(self):
        """Leave the server's output in its pipe, as a busy editor does."""
        with self._reading:
            yield

    def asked(self, method):
        return [params for name, params in self.requests if name == method]

    def told(self, method):
        return [message["params"] for message in self.notifications if message["method"] == method]

    @property
    def messages(self):
        return [params["message"] for params in self.told("window/showMessage")]

    def _take(self, message):
        with self._reading:
            super()._take(message)

    def _handle(self, method, params):
        self.requests.append((method, params))
        return self.answers[method](params)

    def _give_buffer(self, params):
        with self.lock:
            if (buffer := self.buffers.get(params["uri"])) is None:
                return {"text": None}
            return {
                "text": buffer.text,
                "version": buffer.version,
                "dirty": buffer.dirty,
                "encoding": self.charset,
            }

    def _act(self, action, params):
        with self.lock:
            buffer = self.buffers.get(params["uri"])
            reason = action(buffer) if buffer else "it is not open"
            return {"ok": reason is None, "reason": reason}

    def _apply_edit(self, params):
        edit = params["edit"]
        changes = edit.get("documentChanges") or [
            {"textDocument": {"uri": uri}, "edits": edits} for uri, edits in edit["changes"].items()
        ]
        with self.lock:
            for change in changes:
                document = change["textDocument"]
                buffer = self.buffers.get(document["uri"])
                if buffer is None or document.get("version") not in (None, buffer.version):
                    return {"applied": False, "failureReason": "the document has changed"}
                spans = [
                    (buffer.offset(e["range"]["start"]), buffer.offset(e["range"]["end"]), e)
                    for e in change["edits"]
                ]
                spans.sort(key=lambda span: span[0])
                buffer._change([(start, end, e["newText"]) for start, end, e in reversed(spans)])
        return {"applied": True}


class Buffer:
    """Offsets are indexes into `text`, which has the file's endings and no BOM."""

    def __init__(self, editor, path, restored=None):
        self.path = path
        self.uri = path.as_uri()
        self.version = 1
        self._editor = editor
        with editor.lock:
            self.text = self._read()
            self.text = self.text if restored is None else restored
            editor.buffers[self.uri] = self
            self._tell("didOpen", languageId="plaintext", version=1, text=self.text)

    @property
    def dirty(self):
        return self.text != self._saved

    def type(self, text, at=None, over=0, wait=True):
        """Insert at an offset, or at the end, in place of `over` characters."""
        with self._editor.lock:
            at = len(self.text) if at is None else at
            self._change([(at, at + over, text)])
        self._settle(wait)

    def replace(self, old, new, wait=True):
        with self._editor.lock:
            self.type(new, self.text.index(old), len(old), wait=False)
        self._settle(wait)

    def save(self, wait=True):
        """The user saves, and answers any warning with "overwrite"."""
        with self._editor.lock:
            self._warns()
            self._write()
        self._settle(wait)

    def reload(self, wait=True):
        with self._editor.lock:
            if (text := self._read()) != self.text:
                self._change([(0, len(self.text), text)])
        self._settle(wait)

    def close(self, wait=True):
        with self._editor.lock:
            del self._editor.buffers[self.uri]
            self._tell("didClose")
        self._settle(wait)

    def position(self, offset):
        *above, line = _ENDING.split(self.text[:offset])
        codec, size = _UNITS[self._editor.encoding]
        return {"line": len(above), "character": len(line.encode(codec)) // size}

    def offset(self, position):
        starts = [0, *(ending.end() for ending in _ENDING.finditer(self.text))]
        if position["line"] >= len(starts):
            return len(self.text)
        line = _ENDING.split(self.text)[position["line"]]
        codec, size = _UNITS[self._editor.encoding]
        before = line.encode(codec)[: position["character"] * size].decode(codec)
        return starts[position["line"]] + len(before)

    def _change(self, spans):
        changes = []
        for start, end, text in spans:
            place = {"start": self.position(start), "end": self.position(end)}
            changes.append({"range": place, "text": text})
            self.text = self.text[:start] + text + self.text[end:]
        self.version += 1
        document = {"uri": self.uri, "version": self.version}
        params = {"textDocument": document, "contentChanges": changes}
        self._editor.notify("textDocument/didChange", params)

    def _save_for_server(self):
        return "the file on disk is newer" if self._warns() else self._write()

    def _reload_for_server(self):
        if self.dirty:
            return "it has unsaved text"
        return self.reload(wait=False) if self.path.exists() else None

    def _rebase(self):
        self._read()

    def _warns(self):
        if changed := self._stamp() not in (None, self._known):
            self._editor.save_warnings.append(self.path)
        return changed

    def _stamp(self):
        return (
            (self.path.stat().st_mtime_ns, self.path.read_bytes()) if self.path.exists() else None
        )

    def _read(self):
        self._known = self._stamp()
        data = self._known[1] if self._known else b""
        self._bom = BOM * data.startswith(BOM)
        self._hidden = self._editor.hides_crlf and b"\r\n" in data
        text = data.removeprefix(BOM).decode(self._editor.charset, "replace")
        self._saved = text.replace("\r\n", "\n") if self._hidden else text
        return self._saved

    def _write(self):
        text = self.text.replace("\n", "\r\n") if self._hidden else self.text
        self.path.write_bytes(self._bom + text.encode(self._editor.charset))
        self._known, self._saved = self._stamp(), self.text
        self._tell("didSave")

    def _tell(self, what, **more):
        self._editor.notify(f"textDocument/{what}", {"textDocument": {"uri": self.uri, **more}})

    def _settle(self, wait):
        if wait:
            self._editor.sync()
