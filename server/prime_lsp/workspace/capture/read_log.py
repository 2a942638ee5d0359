"""What one agent last saw of each file. It is stored, because the agent's variables are too."""

from contextlib import suppress
from pathlib import Path

from prime_lsp.protocol.base import Model
from prime_lsp.settings.atomic import write_atomically
from prime_lsp.settings.paths import Paths

_SPARE_LINES = 1000


class Seen(Model):
    """Digests of a file as the agent knows it. An empty one stands for no file."""

    path: str
    content: str | None
    """Of the text with what was unsaved. Null once the disk has moved under unsaved text."""
    disk: str
    unsaved: str | None = None
    """Of the unsaved edits alone, if there were any."""
    was_read: bool = True
    """False for a file that the agent has only written."""
    was_told: bool = False
    """The agent knows that the file has changed since."""


def read_log_file(paths: Paths, session_id: str) -> Path:
    return paths.session_dir(session_id) / "reads-v1.jsonl"


class ReadLog:
    """A file's last line holds. On a full disk the log goes on in memory, and catches up later."""

    def __init__(self, file: Path) -> None:
        self.seen: dict[Path, Seen] = {}
        self._file = file
        self._is_behind = False
        lines = []
        with suppress(OSError):
            lines = file.read_bytes().splitlines()
        self._lines = len(lines)
        for line in lines:
            with suppress(ValueError):  # a line that a crash cut short
                seen = Seen.model_validate_json(line)
                self.seen[Path(seen.path)] = seen

    def put(self, seen: Seen) -> None:
        path = Path(seen.path)
        if self.seen.get(path) == seen:
            return
        self.seen[path] = seen
        self._lines += 1
        try:
            if self._is_behind or self._lines > 2 * len(self.seen) + _SPARE_LINES:
                write_atomically(self._file, b"".join(map(_line, self.seen.values())))
                self._is_behind, self._lines = False, len(self.seen)
            else:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with self._file.open("ab") as file:
                    file.write(_line(seen))
        except OSError:
            self._is_behind = True


def _line(seen: Seen) -> bytes:
    """The newline comes first, so that a torn line does not spoil the next."""
    return b"\n" + seen.model_dump_json().encode()
