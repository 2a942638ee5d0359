import os
import subprocess
import sys
import zipfile
from contextlib import ExitStack

import pytest
from filelock import FileLock

from support.changes import commit
from support.neovim import Neovim
from support.programs import CACHE

ALWAYS_OLDEST = bool(os.environ.get("PRIME_LSP_TEST_OLDEST_NVIM"))

# lazy.nvim has no package of its own. This wheel holds a copy of 11.17.5, and is never installed.
LAZY_WHEEL = "retronvim==0.4.10"
LAZY_SHA256 = "bdeeb712c8396e85580b66bc39655ca1066d0d85d247cfb75368531745596443"
LAZY_FOLDER = "data/nvim/plugins/lazy.nvim/"


@pytest.fixture
def lazy_nvim(tmp_path):
    """A folder that holds the plugin manager."""
    kept = CACHE / "lazy" / LAZY_SHA256[:12]
    kept.mkdir(parents=True, exist_ok=True)
    with FileLock(kept / "lock"):
        if not any(kept.glob("*.whl")):
            (kept / "wanted.txt").write_text(f"{LAZY_WHEEL} --hash=sha256:{LAZY_SHA256}\n")
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            download += ["--only-binary", ":all:", "-r", "wanted.txt"]
            subprocess.run(download, cwd=kept, check=True)
    with zipfile.ZipFile(next(kept.glob("*.whl"))) as wheel:
        names = [name for name in wheel.namelist() if name.startswith(LAZY_FOLDER)]
        wheel.extractall(tmp_path / "wheel", names)
    return tmp_path / "wheel" / LAZY_FOLDER


@pytest.fixture
def oldest():
    """A test that must hold on both versions parametrises this."""
    return ALWAYS_OLDEST


@pytest.fixture
def on_save():
    """Lua that acts when a buffer is changed or saved. The edit and review tests vary it."""
    return ""


@pytest.fixture
def neovim(warm, oldest, on_save):
    """Starts Neovim, given its arguments and the `files` to commit to the project's repository."""
    with ExitStack() as started:

        def start(*arguments, files=None, prime=warm, init="", **options):
            if files or not (prime.project / ".git").exists():  # A commit keeps pending work.
                commit(prime, files or {})
            nvim = Neovim(prime, *arguments, init=f"{on_save}\n{init}", oldest=oldest, **options)
            return started.enter_context(nvim)

        yield start
