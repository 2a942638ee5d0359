"""A script that gives a new worktree the dependencies of the project that it was copied from.

    dependencies.py SOURCE WORKTREE PYTHON_PREFIX ENVIRONMENT

Nothing is downloaded: libraries are linked. Whatever led to the source's own code, such as an
editable install or a workspace package, leads to the worktree's. It runs in the worktree's sandbox,
and imports only the standard library.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

_BASE_PATHS = "00-original.pth"
_MANIFESTS = {"package.json", "pyproject.toml", "setup.py", "requirements.txt"}
_ENVIRONMENTS = (".venv", "venv")
_BUILT = (".py", ".pyi", ".so", ".dylib")
_NODE_CACHES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")
_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python|#!/bin/sh\n'{3}exec'")
_LAUNCHER = """#!/bin/sh
'{0}exec' {1} "$0" "$@"
' {0}'
import runpy
runpy.run_path({2!r}, run_name="__main__")
"""


def layer_python(source: Path, top: Path, prefix: Path, new: Path) -> None:
    """A virtual environment on top of the one at `prefix`, which it never changes."""
    (new / "bin").mkdir(parents=True)
    settings = prefix / "pyvenv.cfg"
    home = f"home = {prefix}/bin\ninclude-system-site-packages = false\n"
    (new / "pyvenv.cfg").write_bytes(settings.read_bytes() if settings.exists() else home.encode())
    (new / ".gitignore").write_text("*\n")
    (new / "lib64").symlink_to("lib")
    for program in (prefix / "bin").iterdir():
        _add_program(program, prefix, new)
    in_source = re.compile(
        b"(?!%s/)%s(?![^/'\"\\s])" % tuple(re.escape(bytes(path)) for path in (prefix, source))
    )
    for site in {found.resolve() for found in prefix.glob("lib/python*/site-packages")}:
        (ours := new / "lib" / site.parent.name / site.name).mkdir(parents=True)
        for file in {*site.glob("*.pth"), *site.glob("*editable*.py")}:
            text = file.read_bytes()
            if file.suffix == ".pth":
                text = b"".join(_absolute(line, site) + b"\n" for line in text.splitlines())
            (ours / file.name).write_bytes(in_source.sub(lambda _: bytes(top), text))
        below = (ours / _BASE_PATHS).read_bytes() if (ours / _BASE_PATHS).exists() else b""
        (ours / _BASE_PATHS).write_bytes(bytes(site) + b"\n" + below)


def _absolute(line: bytes, site: Path) -> bytes:
    is_path = line.strip() and not line.startswith((b"#", b"import ", b"import\t"))
    return os.path.normpath(os.path.join(bytes(site), line.rstrip())) if is_path else line


def _add_program(program: Path, prefix: Path, new: Path) -> None:
    copy = new / "bin" / program.name
    if not (program.is_file() and os.access(program, os.R_OK)):
        return
    with program.open("rb") as file:
        start = file.read(512)
    if program.name.lower().startswith(("activate", "deactivate")):
        copy.write_bytes(program.read_bytes().replace(bytes(prefix), bytes(new)))
    elif _PYTHON_SCRIPT.match(start):
        python = shlex.quote(f"{new}/bin/python")
        copy.write_text(_LAUNCHER.format("''", python, str(program)))
        copy.chmod(0o755)
    else:
        copy.symlink_to(program.resolve())


def link_node_modules(source: Path, top: Path, original: Path, new: Path) -> None:
    new.mkdir()
    for entry in original.iterdir():
        real, copy = entry.resolve(), new / entry.name
        if real.is_relative_to(source) and "node_modules" not in real.relative_to(source).parts:
            copy.symlink_to(top / real.relative_to(source))
        elif entry.is_dir() and (entry.name == ".bin" or entry.name.startswith("@")):
            link_node_modules(source, top, entry, copy)
        elif entry.is_file() and not entry.is_symlink():
            if original.name == ".bin":  # pnpm's are scripts that look beside themselves.
                shutil.copy(entry, copy)
        elif entry.name not in _NODE_CACHES:
            copy.symlink_to(real)


def copy_built_modules(source: Path, top: Path) -> None:
    """Those that git ignores among a package's sources, such as `_version.py` and extensions."""
    command = ["git", "ls-files", "-z", "-o", "--ignored", "--exclude-standard", "--directory"]
    listed = subprocess.run(command, cwd=source, stdout=subprocess.PIPE, check=False).stdout
    for name in map(os.fsdecode, listed.split(b"\0")):
        copy = top / name
        if name.endswith(_BUILT) and copy.parent.is_dir() and not os.path.lexists(copy):
            shutil.copy(source / name, copy, follow_symlinks=False)


def _packages(top: Path) -> Iterator[Path]:
    for folder, below, names in os.walk(top):
        below[:] = [name for name in below if name not in ("node_modules", ".git", *_ENVIRONMENTS)]
        if _MANIFESTS.intersection(names):
            yield Path(folder).relative_to(top)


def _main(source: Path, top: Path, prefix: str, environment: Path) -> None:
    copy_built_modules(source, top)
    if prefix and not (environment / "pyvenv.cfg").exists():
        layer_python(source, top, Path(prefix), environment)
    for package in _packages(top):
        original, new = (tree / package / "node_modules" for tree in (source, top))
        if original.is_dir() and not os.path.lexists(new):
            link_node_modules(source, top, original, new)
        # At the session's own level, a second one could be found before the chosen one.
        for name in _ENVIRONMENTS if not Path.cwd().is_relative_to(top / package) else ():
            original, new = (tree / package / name for tree in (source, top))
            if (original / "pyvenv.cfg").exists() and not os.path.lexists(new):
                layer_python(source, top, original, new)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], Path(sys.argv[4]))
