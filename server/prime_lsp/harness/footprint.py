"""The files that a harness's listing depends on, and the folders to watch for changes to them."""

import os
from dataclasses import dataclass, field

from prime_lsp.harness.catalog import Harness
from prime_lsp.harness.folder import names_in

_DEEPEST = 3
"""Below `skills/`: a skill, its `src/`, and a package in that."""
_OF_THE_HISTORY = [".history/refinements", ".history/cells", ".history/verdicts.json"]
_MOST_PATHS = 20_000


@dataclass
class Footprint:
    digest: int = 0
    """Of each file's path and stamp. If two are equal, so are the listings."""
    files: int = 0
    contents: set[str] = field(default_factory=set)
    """Real folders in which any change counts."""
    places: set[str] = field(default_factory=set)
    """Real paths that count if they appear, go or change."""

    @property
    def folders(self) -> set[str]:
        return self.contents | set(map(os.path.dirname, self.places))

    def concerns(self, path: str) -> bool:
        return path in self.places or os.path.dirname(path) in self.contents

    def add(self, path: str, depth: int) -> None:
        if os.path.islink(path):
            self.expect(path)
            self.expect(os.path.realpath(path))
        if not os.path.isdir(path):
            self.digest = hash((self.digest, path, _stamp(path)))
            self.files += 1
        elif depth >= 0 and self.files + len(self.contents) < _MOST_PATHS:
            self.contents.add(os.path.realpath(path))
            for name in names_in(path):
                if name not in ("__pycache__", "node_modules"):
                    self.add(os.path.join(path, name), depth - 1)

    def expect(self, path: str) -> None:
        """Watch for it from the nearest folder above that exists."""
        while not os.path.isdir(above := os.path.dirname(path)):
            path = above
        self.places.add(os.path.join(os.path.realpath(above), os.path.basename(path)))


def footprint(harness: Harness) -> Footprint:
    found = Footprint()
    for folder in harness.folders:
        found.expect(str(folder.path))
        found.expect(str(folder.path.parent))  # `.prime-lsp` may be moved away as a whole.
        below = [name for _, name in folder.layout.entries]
        below += _OF_THE_HISTORY * (folder.source == "own")
        for path in (os.path.join(folder.path, name) for name in below):
            found.expect(path)
            if os.path.lexists(path):
                found.add(path, _DEEPEST)
    found.expect(str(harness.trust_mark))
    found.add(str(harness.trust_mark), 0)
    return found


def _stamp(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_ctime_ns
