"""Real tools give the same result in the default mode as outside, after one question at most."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.approvals import answering
from support.cells import printed
from support.packages import wheel
from support.programs import program

NPM_PACKAGE = """
mkdir lib && cd lib && echo '{"name": "lib", "version": "1.0.0"}' > package.json
echo 'module.exports = 42' > index.js && npm pack --silent --offline && cd ..
echo '{"scripts": {"check": "node check.js"}}' > package.json
echo 'console.log(require("lib") + "")' > check.js
"""
REPOSITORY = "git init -q . && git config user.name A && git config user.email a@example.invalid\n"

# What each does, and how many questions that may take.
WORK = {
    "git": (
        REPOSITORY
        + """echo 1 > a && git add a && git commit -qm one && git checkout -qb other
        echo 2 > a && git stash -q && git stash pop -q && git commit -qam two
        git clone -q . "$TMP/copy" && git gc -q && echo $((40 + $(cat a)))""",
        0,
    ),
    "signed commit": (
        REPOSITORY + """git commit -q -S --allow-empty -m 42 && git log --format='%G? %s'""",
        1,
    ),
    "pip": (
        """python -m venv --without-pip env
        python -m pip --python env/bin/python install -q --no-index *.whl
        env/bin/python -c 'import sample; print(sample.VALUE)'""",
        0,
    ),
    "uv": (
        """uv venv -q --python "$(command -v python)" env
        uv pip install -q --offline -p env *.whl
        env/bin/python -c 'import sample; print(sample.VALUE)'""",
        0,
    ),
    "npm": (
        NPM_PACKAGE
        + "npm install --silent --offline --no-audit ./lib/*.tgz; npm run --silent check",
        0,
    ),
    "pnpm": (
        NPM_PACKAGE
        + """pnpm add --silent --offline ./lib/*.tgz; pnpm store path | sed "s|$HOME||"
        stat -Lc %h node_modules/lib/index.js; pnpm --silent check""",
        0,
    ),
    "cargo": (
        """cargo new -q --lib dep && echo 'pub const N: i32 = 42;' > dep/src/lib.rs
        cargo new -q app && cd app && echo 'dep = { path = "../dep" }' >> Cargo.toml
        echo 'fn main() { println!("{}", dep::N) }' > src/main.rs && cargo run -q --offline""",
        0,
    ),
    "pre-commit": (
        REPOSITORY
        + """hook='{id: n, name: n, entry: "echo 42", language: system, verbose: true}'
        echo "repos: [{repo: local, hooks: [$hook]}]" > .pre-commit-config.yaml
        git add .pre-commit-config.yaml && pre-commit install
        git commit -qm one 2>&1 | grep -o ^42""",
        1,
    ),
    "jupyter": (
        """python - <<'END'
import json
cell = dict(cell_type="code", id="a", metadata={}, outputs=[], execution_count=None, source="6 * 7")
json.dump(dict(cells=[cell], metadata={}, nbformat=4, nbformat_minor=5), open("a.ipynb", "w"))
END
        jupyter execute --inplace a.ipynb 2> /dev/null && grep -o '"42"' a.ipynb | tr -d '"'""",
        1,
    ),
    "pytest": (
        """echo 'def test_it(tmp_path): (tmp_path / "a").write_text("a")' > test_it.py
        PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q > /dev/null && echo 42""",
        0,
    ),
    "gcc": (
        """echo 'int printf(const char *, ...); int main() { printf("%d", 42); }' > a.c
        gcc a.c -o a && ./a > /dev/null && ./a > /dev/stdout""",
        0,
    ),
    "multiprocessing": (
        """python -c 'import multiprocessing as m
with m.Manager() as boss, m.Pool(2) as pool: print(sum(pool.map(abs, boss.list([40, 2]))))'""",
        0,
    ),
}


@pytest.mark.parametrize("tool", WORK)
def test_a_tool_works_on_its_first_run(prime, tmp_path, tool):
    script, most = WORK[tool]
    script = f"TMP=$(mktemp -d); trap 'rm -rf $TMP' EXIT\n{script}"
    folders = [
        Path(sys.executable).parent,
        *(Path(program(n)).parent for n in ("pnpm", "pre-commit")),
    ]
    # The kernel's Python has Jupyter's launcher, but not the command that runs a notebook.
    folders = folders[::-1] if tool == "jupyter" else folders
    prime.env["PATH"] = os.pathsep.join(map(str, [*folders, prime.env["PATH"]]))
    (outside := tmp_path / "outside").mkdir()
    (outside_home := tmp_path / "outside-home").mkdir()
    env = prime.env | {"HOME": str(outside_home)}
    for folder in (prime.project, outside):
        wheel(folder, "sample")
    if tool == "signed commit":
        key = ["--batch", "--passphrase", "", "--quick-gen-key", "A <a@example.invalid>", "ed25519"]
        subprocess.run(["gpg", *key], env=env, check=True, capture_output=True)
        shutil.copytree(outside_home, prime.user_home, dirs_exist_ok=True, ignore=_sockets)
    try:
        expected = subprocess.check_output(["bash", "-ec", script], cwd=outside, env=env, text=True)
    finally:
        subprocess.run(["gpgconf", "--kill", "all"], env=env, check=True)
    output, asked = answering(prime, f"%%bash -e\n{script}", "once")
    assert printed(output) == expected.strip() and expected.strip().endswith("42")
    assert len(asked) <= most, asked
    assert sorted(os.listdir(prime.project)) == sorted(os.listdir(outside))


def _sockets(folder, names):
    return [name for name in names if name.startswith("S.")]
