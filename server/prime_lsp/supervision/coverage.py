"""Which changes are recorded: all but those to what can be made again."""

import math
import os
import stat

from prime_lsp.supervision.access import Access
from prime_lsp.supervision.file_status import born_at, lstat
from prime_lsp.supervision.repositories import repository_of, run_git

GENERATED_FOLDERS = frozenset(
    {
        *("node_modules", "site-packages", "__pycache__", ".ipynb_checkpoints", ".pnpm-store"),
        *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".nox", ".gradle"),
        *(".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"),
    }
)
MARKERS = frozenset({"pyvenv.cfg", "CACHEDIR.TAG"})
"""A folder that holds one of these is a virtual environment or a cache."""

_IN_AN_ENVIRONMENT = MARKERS | {
    *("bin", "lib", "lib64", "include", "share", "etc", "man", ".gitignore", ".lock"),
}
_PYTEST_DRAFT = "pytest-cache-files-"
"""pytest fills such a folder, and then renames it to `.pytest_cache`."""
_NEVER = math.inf
_MARKER_LAG_SECONDS = 0.004


class Coverage:
    def __init__(self, access: Access, kept: list[str]) -> None:
        """`kept` are recorded even if they lie in a temporary folder."""
        self._access = access
        unrecorded = (*access.disposable, *access.own, *access.credentials, *access.groups)
        self._zones = dict.fromkeys([*unrecorded, *access.agents], False)
        self._zones |= dict.fromkeys([access.workspace, *kept, ""], True)
        self._markers: dict[str, tuple[float, bool]] = {}
        """For each marked folder: since when, and whether it is an environment.

        It is remembered because `rm -r` may remove the marker first.
        """
        self._folders: dict[str, tuple[bool, float]] = {}

    def add(self, path: str) -> None:
        """Record this file too, even in a temporary folder."""
        self._zones[path] = True

    def is_in_zone(self, path: str) -> bool:
        """Whether it is the user's, and so not in a cache or a temporary folder."""
        zone = self._zones.get(path)
        return self._folder(path.rpartition("/")[0])[0] if zone is None else zone

    def covers(self, path: str, found: os.stat_result | None) -> bool:
        """A file that was in a folder before that became an environment is still the user's."""
        if not self.is_in_zone(path) or repository_of(path, self._access):
            return False
        since = self._generated_since(*path.rpartition("/")[::2])
        if since == _NEVER:
            return True
        if found is None or not since or found.st_nlink > 1:
            return False
        if path.endswith("/lib64") and stat.S_ISLNK(found.st_mode):
            return False  # `venv` makes this link before its marker.
        return (born_at(path) or found.st_mtime) < since - _MARKER_LAG_SECONDS

    def is_generated(self, folder: str) -> bool:
        return self._folder(folder)[1] != _NEVER or self._marker(folder) is not None

    def forget(self, folder: str | None = None) -> None:
        """Markers may have come, or that folder has gone."""
        self._folders.clear()
        self._markers.pop(folder or "", None)

    def reset(self) -> None:
        self._folders.clear()
        self._markers.clear()

    def _folder(self, folder: str) -> tuple[bool, float]:
        """Whether it is in a recorded zone, and since when its files are generated."""
        if known := self._folders.get(folder):
            return known
        if folder in self._zones:
            known = (self._zones[folder], _NEVER)
        else:
            parent, _, name = folder.rpartition("/")
            in_zone, since = self._folder(parent)
            if in_zone and since:
                self._marker(folder)
                is_named = name in GENERATED_FOLDERS and not _is_tracked(parent, name)
                is_named = is_named or name.startswith(_PYTEST_DRAFT)
                since = 0 if is_named else self._generated_since(parent, name)
            known = (in_zone, since)
        self._folders[folder] = known
        return known

    def _generated_since(self, folder: str, name: str) -> float:
        since = self._folder(folder)[1]
        if (marker := self._markers.get(folder)) and (not marker[1] or name in _IN_AN_ENVIRONMENT):
            return min(since, marker[0])
        return since

    def _marker(self, folder: str) -> tuple[float, bool] | None:
        paths = [path for name in MARKERS if lstat(path := f"{folder}/{name}")]
        if paths:
            since = min(born_at(path) or 0 for path in paths)
            is_environment = f"{folder}/pyvenv.cfg" in paths
            earlier = self._markers.get(folder, (since, is_environment))
            self._markers[folder] = (min(since, earlier[0]), is_environment or earlier[1])
        return self._markers.get(folder)


def _is_tracked(parent: str, name: str) -> bool:
    """Tools for JavaScript often keep such a folder among their tests."""
    is_fixture = name == "node_modules" and not os.path.exists(f"{parent}/{name}/.bin")
    return is_fixture and "test" in parent and bool(run_git("-C", parent, "ls-files", name))
