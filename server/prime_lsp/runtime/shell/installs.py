"""Following what is installed in the kernel's environment while it runs."""

import importlib
import os
import site
import sys
from contextlib import suppress

from prime_lsp.runtime.skills import stamp


class Installs:
    def __init__(self) -> None:
        self._sites = {folder: stamp(folder) for folder in site.getsitepackages()}
        self._path_files = {file: stamp(file) for folder in self._sites for file in _pth(folder)}

    def follow(self) -> bool:
        """Whether there were any. An editable one adds a `.pth` file, which is read only once."""
        moved = [folder for folder, was in self._sites.items() if stamp(folder) != was]
        for folder in moved:
            self._sites[folder] = stamp(folder)
            importlib.invalidate_caches()
            for file in _pth(folder):
                if self._path_files.get(file) != (now := stamp(file)):
                    self._path_files[file] = now
                    for name in [name for name in sys.modules if name.startswith("__editable__")]:
                        del sys.modules[name]
                    site.addpackage(folder, os.path.basename(file), None)
        return bool(moved)


def _pth(folder: str) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(".pth")]
    return []
