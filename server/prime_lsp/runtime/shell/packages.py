"""`%pip`, which installs into a virtual environment that only kernels use."""

import importlib
import importlib.util
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

from IPython.core.error import UsageError


class Packages:
    def __init__(self, directory: Path) -> None:
        self._prefix = directory / sys.implementation.cache_tag
        self._site = Path(sysconfig.get_path("purelib", "venv", {"base": str(self._prefix)}))
        self._python = str(self._prefix / "bin" / "python")

    def activate(self) -> None:
        """Make what is installed importable, ahead of prime-lsp's own dependencies."""
        if str(self._site) not in sys.path:
            sys.path.insert(sys.path.index("") + 1 if "" in sys.path else 0, str(self._site))
        if self._site.is_dir():
            site.addsitedir(str(self._site))
            importlib.invalidate_caches()

    def pip(self, line: str) -> None:
        """Run pip for this kernel: `%pip install NAME`. The project's environment is untouched."""
        if not Path(self._python).exists():
            self._create()
        status = subprocess.call(self._command(shlex.split(line)))
        self.activate()
        if status:
            raise UsageError(f"pip ended with exit status {status}.")

    def uv(self, line: str) -> None:
        """`%uv pip install NAME` is the same as `%pip install NAME`."""
        self.pip(line.strip().removeprefix("pip"))

    def _create(self) -> None:
        import venv

        venv.create(self._prefix, symlinks=True)
        # pip counts what the kernel already has as installed, and never removes it from there.
        (self._site / "kernel.pth").write_text("\n".join(site.getsitepackages()) + "\n")

    def _command(self, arguments: list[str]) -> list[str]:
        quiet = ["--disable-pip-version-check", "--no-input"]
        if pip := _find_pip():
            return [self._python, str(pip), *quiet, *arguments]
        if uv := shutil.which("uv"):
            return [uv, "pip", *arguments, "--python", self._python]
        if program := shutil.which("pip3"):
            return [program, "--python", self._python, *quiet, *arguments]
        raise UsageError("Neither pip nor uv was found; ask the user to install one of them.")


def _find_pip() -> Path | None:
    """pip's package, which Python can run as it is: installed, or in the wheel Python ships."""
    if (installed := importlib.util.find_spec("pip")) and installed.origin:
        return Path(installed.origin).parent
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    directory = Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled)
    return next((wheel / "pip" for wheel in directory.glob("pip-*.whl")), None)
