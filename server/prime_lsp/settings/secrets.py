"""The secrets of a session's environment and `.env` files, and keeping them out of text."""

import base64
import json
import os
import re
import stat
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from prime_lsp.settings.dumps import Dump, cut_dump_at, dumps_in

PLACEHOLDER = "[redacted]"
SHORTEST = 8

_SHORTEST_END, _LONGEST_END = 12, 20
"""A secret that was cut is recognised by its first or last two thirds, within these bounds."""
_FRAGMENT = 6
"""So many of its bytes are recognised in a dump, of which `head` and `grep` show only parts."""
_LARGEST_FILE = 2**20
_MOST_ENTRIES_SEARCHED = 20_000
_NOT_SEARCHED = ("node_modules", "venv", "site-packages", "target", "__pycache__")
_ENV_FILE = re.compile(
    r"(\.env(\..*)?|.*\.env|\.envrc)(?<!\.example)(?<!\.sample)(?<!\.template)", re.I
)

_SECRET_NAME = re.compile(
    r"secret|token|passw(or)?d|passphrase|credential|(?<![a-z])(pass|pwd?)(?![a-z])"
    r"|(api|access|private|signing|encryption|master|license)[_-]?key",
    re.IGNORECASE,
)
_DOUBTFUL_NAME = re.compile(r"(?<![a-z])(key|auth|salt|cookie|pat)(?![a-z])", re.IGNORECASE)
"""As in `SORT_KEY`. Its value is no secret if it reads as an identifier."""
_IDENTIFIER = re.compile(r"[A-Z]?[a-z]+([_.:/-][a-z]+|[A-Z][a-z]+)*")
_OTHER_NAME = re.compile(
    r".*(public|publishable|tokeniz).*|(old)?pwd|git_config_key_\d+"
    r"|.*_(file|path|dir|ur[il]|host|name|id|sock|type|mode|method|user(name)?|provider|backend"
    r"|algorithm|header|prefix|domain|env|ttl|limit|timeout|seconds|ms|expiry|tokens)",
    re.IGNORECASE,
)
_SECRET_ADDRESS_NAME = re.compile("webhook", re.IGNORECASE)
_RANDOM_WORD = re.compile(r"[\w-]{20,}(?![\w.-])")
_NO_SECRET = re.compile(
    r"(?i:development|production|password|postgres(ql)?|localhost|changeme|disabled|required"
    r"|optional|undefined)|(~|\.\.?|/[a-z]+|/Users)/.*|\w+://[^?]*|\$[A-Z_]+|\$[{(].*|<.*>"
    r"|.*\[redacted\].*"
)
_SECRET_SHAPE = re.compile(
    r"(sk|rk)[-_][\w-]{16,}|gh[opsur]_\w{20,}|github_pat_\w+|glpat-[\w-]+|xox[a-z]-[\w-]+"
    r"|(AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|(hf|npm)_\w{30,}|pypi-[\w-]{30,}"
    r"|eyJ[\w-]+\.[\w-]+\.[\w-]+|(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+][A-Za-z0-9+/]{31,}=*"
)
_URL_PASSWORD = re.compile(r"://(?:[^/\s:@]*:|(?=[^/\s:@]{20}))([^/\s]+)@")
_PARAMETER = re.compile(
    r"""[?&; ](?:password|pwd|secret|token|api_?key|accountkey|sig)=([^;&\s"']+)""", re.IGNORECASE
)
_ASSIGNMENT = r"""^[ \t]*(?:export[ \t]+)?["']?([\w./:@-]+)["']?[ \t]*SIGN[ \t]*
    (?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\r\n]*?)(?:[ \t]+\#[^\r\n]*|[ \t]*)(?=\r?$))"""
_ASSIGNMENTS = [re.compile(_ASSIGNMENT.replace("SIGN", sign), re.M | re.X) for sign in "=:"]
_LITERAL = re.compile(r"""\b([\w-]+)["'\]]*(?:: *\w+)? *(?::=|=>|[=:,(]) *[a-z]?(["'`])(.+?)\2""")
_BARE_VALUE = re.compile(r"""\b([\w-]+) *[=:] *((?=\S*\d)[^\s"'`()\[\]]+) *$""", re.M)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_NO_WORD = re.compile(r"[^aeiouy]{4}|.{13}", re.IGNORECASE)
_PUNCTUATION = re.compile(r"""[\s"',]""")
_KEY_START = "-----BEGIN "
_PRIVATE_KEY = re.compile(
    r"""(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\s'",]|\\+[rn])+)"""
    r"""[A-Za-z0-9+/=]{40,}(?:(?:\s|\\+[rn])[\s'",]*+(?:\\+n)?[A-Za-z0-9+/=]+)*"""
)
_LONGEST_KEY = 16_000
_BASE64 = "[A-Za-z0-9+/]"
_BEFORE_WRAP = 40
_WRAP = re.compile(
    rf"""(?s)[\r\n\\'"](?<={_BASE64}{{{_BEFORE_WRAP}}}.)"""
    r"""(?:(?<=\\)[rn]|[\s\\'",])*(?:\d+\t)?"""
)
"""What parts two lines of base64, as they are printed, numbered, or shown by `repr`."""
_MAY_WRAP = re.compile(rf"{_BASE64}{{20,}}\Z")


def secrets_in(name: str, value: str) -> Iterator[str]:
    """The parts of one variable that look secret, by its name or by their shape."""
    value = value.strip()
    is_doubtful = _DOUBTFUL_NAME.search(name) and not _IDENTIFIER.fullmatch(value)
    is_named = (_SECRET_NAME.search(name) or is_doubtful) and not _OTHER_NAME.fullmatch(name)
    is_shaped = _SECRET_SHAPE.fullmatch(value) and "public" not in name.lower()
    found = [value] if is_named or is_shaped else []
    if _SECRET_ADDRESS_NAME.search(name) and value.startswith("https://"):
        found += _RANDOM_WORD.findall(value)
    words = [*_URL_PASSWORD.findall(value), *_PARAMETER.findall(value)]
    found += (form for word in words for form in (word, unquote(word)))
    return (part for part in found if len(part) >= SHORTEST and not _NO_SECRET.fullmatch(part))


def is_env_file(path: str) -> bool:
    return bool(_ENV_FILE.fullmatch(os.path.basename(path)))


def without_apparent_secrets(code: str) -> str:
    """For lines that no agent has read, so that no session knows their secrets."""
    found = Secrets()
    for name, _, value in _LITERAL.findall(code):
        found.add(secrets_in(name, value))
    for name, value in _BARE_VALUE.findall(code):
        found.add(secrets_in(name, value))
    for word in re.findall(r"""[^\s"'`,()\[\]{}]+""", code):
        found.add(secret for part in {word, *word.split("=")} for secret in secrets_in("", part))
    return found.redact(code)


def _forms(secret: str) -> set[str]:
    """Each line of it, as it stands and as `repr` and JSON escape it, and all of it encoded."""
    lines = re.split(r"\\[rn]|[\r\n]", secret)
    parts = [line for line in lines if len(line) >= SHORTEST and not line.startswith("-----")]
    if not secret.startswith("-----"):
        parts += [secret, *_encodings(secret.encode(errors="replace"))]
    return {form for part in parts for form in (part, repr(part)[1:-1], json.dumps(part)[1:-1])}


def _encodings(data: bytes) -> Iterator[str]:
    """In hex, as it appears in a URL, and anywhere within base64, such as a Basic header's."""
    yield from (data.hex(), data.hex(" "))
    yield from (quote(data), quote(data, safe=""), quote_plus(data))
    for offset in range(3):
        # The characters at each end also depend on the bytes around the secret.
        own = slice((4 * offset + 2) // 3, 4 * (offset + len(data)) // 3)
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(offset) + data).decode()[own]


def _end_length(value: str) -> int:
    return min(max(len(value) * 2 // 3, _SHORTEST_END), _LONGEST_END)


def _is_commonplace(text: str) -> bool:
    """At most two words, and simple numbers, as in `_password123`. Other text has those too."""
    words, numbers = _WORD.findall(text), re.findall(r"\d+", text)
    return (
        len(words) <= 2
        and all(len(word) > 2 for word in words[1:])
        and not any(map(_NO_WORD.search, words))
        and all(len(n) <= 4 or len(set(n)) == 1 or n in "0123456789" * 3 for n in numbers)
    )


def _merged(found: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if spans and start < spans[-1][1]:
            start, end = spans[-1][0], max(end, spans.pop()[1])
        spans.append((start, end))
    return spans


class _Unwrapped:
    """A text with its lines of base64 joined."""

    def __init__(self, wrapped: str) -> None:
        self.wrapped = wrapped
        ends = list(_WRAP.finditer(wrapped))
        self.text = _WRAP.sub("", wrapped) if ends else wrapped
        self._removed = list(accumulate((len(end[0]) for end in ends), initial=0))
        self._joints = [end.start() - gone for end, gone in zip(ends, self._removed, strict=False)]

    def in_wrapped(self, at: int) -> int:
        return at + self._removed[bisect_right(self._joints, at)]


class Secrets:
    """It never forgets a value, since a replaced one may still be valid."""

    def __init__(self, keys: Callable[[], Iterable[str]] = tuple) -> None:
        """`keys` gives those that are secret whatever they look like."""
        self._keys = keys
        self._known: set[str] = set()
        self._values: dict[str, set[str]] = {}
        """Every form of them, by its first characters."""
        self._tails: dict[str, str] = {}
        """The last characters of each."""
        self._fragments: set[str] = set()
        self._stamps: dict[str, object] = {}
        self._unsearched: list[Path] = []

    def learn(self, env: Mapping[str, str]) -> None:
        self._add(secret for name, value in env.items() for secret in secrets_in(name, value))

    def add(self, values: Iterable[str]) -> None:
        """Values that are secret whatever they look like."""
        self._add(value for value in map(str.strip, values) if len(value) >= SHORTEST)

    def known(self) -> set[str]:
        return set(self._known)

    def watch(self, path: str | Path) -> None:
        """Follow a file of settings, or the `.env` files directly in a folder."""
        self._stamps.setdefault(str(path), None)

    def watch_if_env_file(self, path: str) -> None:
        if is_env_file(path):
            self.watch(path)

    def search(self, root: Path) -> None:
        """Follow a project's `.env` files. They are looked for when they are first needed."""
        if str(root) not in self._stamps:
            self.watch(root)
            self._unsearched.append(root)

    def refresh(self) -> None:
        self.add(self._keys())
        while self._unsearched:
            self._search(self._unsearched.pop())
        checked = 0
        while checked < len(self._stamps):
            paths, checked = list(self._stamps)[checked:], len(self._stamps)
            for path in paths:
                with suppress(OSError):
                    self._check(path)

    def redact(self, text: str) -> str:
        return self.redact_stream(text, final=True)[0]

    def redact_stream(self, text: str, final: bool) -> tuple[str, str]:
        """The redacted text, and an end that may begin a secret and must be given again."""
        if not text:
            return "", ""
        self.refresh()
        joined = _Unwrapped(text)
        hold = len(text) if final else self._unfinished_at(joined)
        parts, done = [], 0
        for start, end in self._spans(joined):
            if start >= hold:
                break
            parts += [text[done:start], PLACEHOLDER]
            done = end
        hold = max(hold, done)
        return _PRIVATE_KEY.sub(rf"\1{PLACEHOLDER}", "".join(parts) + text[done:hold]), text[hold:]

    def is_overwritten(self, before: str, after: str) -> bool:
        """Whether a change would put the placeholder where a secret was."""
        if after.count(PLACEHOLDER) <= before.count(PLACEHOLDER):
            return False
        self.refresh()
        held = [before[start:end] for start, end in self._spans(_Unwrapped(before))]
        held += (key[0] for key in _PRIVATE_KEY.finditer(before))
        return any(after.count(secret) < before.count(secret) for secret in held)

    def restored(self, before: str, after: str) -> str:
        """`after`, with the real values in each line that is a redacted line of `before`.

        Quotes and spaces may differ.
        """
        self.refresh()
        real: dict[str, list[list[str]]] = {}
        for line in before.splitlines():
            if values := [line[start:end] for start, end in self._spans(_Unwrapped(line))]:
                real.setdefault(_PUNCTUATION.sub("", self.redact(line)), []).append(values)
        lines = after.splitlines(keepends=True)
        for index, line in enumerate(lines):
            if PLACEHOLDER in line and (known := real.get(_PUNCTUATION.sub("", line))):
                for value in known.pop(0):
                    lines[index] = lines[index].replace(PLACEHOLDER, value, 1)
        text = "".join(lines)
        for key in _PRIVATE_KEY.finditer(before):
            text = text.replace(key[1] + PLACEHOLDER, key[0], 1)
        return text

    def _add(self, values: Iterable[str]) -> None:
        new = set(values) - self._known
        self._known |= new
        for value in (form for secret in new for form in _forms(secret)):
            self._values.setdefault(value[: _end_length(value)], set()).add(value)
        for value in new:
            tail = value[-_end_length(value) :]
            if not (tail == value or _is_commonplace(tail) or "-----" in value):
                self._tails[value] = tail
        for data in (secret.encode(errors="replace").decode("latin-1") for secret in new):
            self._fragments.update(
                data[at : at + _FRAGMENT] for at in range(len(data) - _FRAGMENT + 1)
            )

    def _spans(self, joined: _Unwrapped) -> list[tuple[int, int]]:
        if not self._values:
            return []
        found = [*self._find(text := joined.wrapped), *self._find_tails(text)]
        if joined.text != text:
            at = joined.in_wrapped
            found += ((at(start), at(end - 1) + 1) for start, end in self._find(joined.text))
        for dump in dumps_in(text):
            found += (part for span in self._dumped(dump) for part in dump.shown(*span))
        return _merged(found)

    def _dumped(self, dump: Dump) -> list[tuple[int, int]]:
        text, fragments = dump.text, self._fragments
        starts = (at for at in range(len(text)) if text[at : at + _FRAGMENT] in fragments)
        return _merged((at, at + _FRAGMENT) for at in starts)

    def _find(self, text: str) -> Iterator[tuple[int, int]]:
        # Plain searches are much faster than one pattern with all the alternatives.
        heads = sorted((head for head in list(self._values) if head in text), key=len, reverse=True)
        if not heads:
            return
        pattern, end = re.compile("|".join(map(re.escape, heads))), 0
        while found := pattern.search(text, end):
            start = found.start()
            pairs = ([value, text[start : start + len(value)]] for value in self._values[found[0]])
            end = start + max(len(os.path.commonprefix(pair)) for pair in pairs)  # noqa: RUF071
            yield start, end

    def _find_tails(self, text: str) -> Iterator[tuple[int, int]]:
        """What is left of one in `output[-100:]`."""
        for value, tail in list(self._tails.items()):
            for found in re.finditer(re.escape(tail), text) if tail in text else ():
                before = text[max(found.end() - len(value), 0) : found.end()]
                shared = os.path.commonprefix([value[::-1], before[::-1]])  # noqa: RUF071
                yield found.end() - len(shared), found.end()

    def _unfinished_at(self, joined: _Unwrapped) -> int:
        hold = self._cut_short_at(wrapped := joined.wrapped)
        if hold < len(wrapped):  # It may begin within another, which then waits with it.
            hold = next((start for start, end in self._find(wrapped) if start < hold < end), hold)
        if joined.text != wrapped:
            hold = min(hold, joined.in_wrapped(self._cut_short_at(joined.text)))
        if self._values and (line := _MAY_WRAP.search(wrapped, max(hold - _BEFORE_WRAP, 0), hold)):
            hold = line.start()
        if self._values and (cut := cut_dump_at(wrapped)) is not None:
            hold = self._before_dumped(wrapped, min(hold, cut))
        key = wrapped.rfind(_KEY_START, max(len(wrapped) - _LONGEST_KEY, 0))
        return min(key, hold) if key >= 0 and "-----END " not in wrapped[key:hold] else hold

    def _before_dumped(self, text: str, hold: int) -> int:
        """The lines of one secret are held together, since the last may have little of it."""
        reaches = [
            (dump.line_start(start), max(dump.shown(start, end))[1])
            for dump in dumps_in(text)
            for start, end in self._dumped(dump)
        ]
        for start, end in sorted(reaches, reverse=True):
            hold = start if start < hold < end else hold
        return hold

    def _cut_short_at(self, text: str) -> int:
        starts = [len(text)]
        for value in (_KEY_START, *(value for group in self._values.values() for value in group)):
            at = text.find(value[0], max(len(text) - len(value) + 1, 0))
            while at >= 0 and not value.startswith(text[at:]):
                at = text.find(value[0], at + 1)
            starts += [at] * (at >= 0)
        for value in list(self._tails):
            at = len(text) - _FRAGMENT
            while at >= 0 and text[at:] in value:
                starts.append(at)
                at -= 1
        return min(starts)

    def _search(self, root: Path) -> None:
        folders, room = deque([str(root)]), _MOST_ENTRIES_SEARCHED
        while folders and room > 0:
            with suppress(OSError), os.scandir(folders.popleft()) as entries:
                for entry in entries:
                    room -= 1
                    if entry.is_dir(follow_symlinks=False):
                        if not entry.name.startswith(".") and entry.name not in _NOT_SEARCHED:
                            folders.append(entry.path)
                    elif "env" in entry.name.lower():
                        self.watch_if_env_file(entry.path)

    def _check(self, path: str) -> None:
        found = os.stat(path)
        stamp = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if stamp == self._stamps[path]:
            return
        self._stamps[path] = stamp
        if stat.S_ISDIR(found.st_mode):
            for name in os.listdir(path):
                if "env" in name.lower() and os.path.isfile(file := os.path.join(path, name)):
                    self.watch_if_env_file(file)
        elif stat.S_ISREG(found.st_mode) and found.st_size <= _LARGEST_FILE:
            self._read(Path(path).read_text("utf-8-sig", "replace"))

    def _read(self, text: str) -> None:
        self._add(secret for line in text.splitlines() for secret in secrets_in("", line))
        self._add(re.findall(r"\bpassword[ \t]+([^\s=:]{8,})", text))
        for line in (line for pattern in _ASSIGNMENTS for line in pattern.finditer(text)):
            self._add(secrets_in(line[1], line[2] or line[3] or line[4] or ""))
