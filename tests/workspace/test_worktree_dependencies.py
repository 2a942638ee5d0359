import json
import subprocess

import pytest

from support.cells import printed
from support.environments import make_shop
from support.model import cell
from support.programs import program

BREAK = "await edit('{}/shop/cart.py', 'RATE = 2', 'RATE = 5')"
DELEGATE = "child = await rlm('Try it', isolate=True)\nawait child.result()"


def in_child(prime, *codes, after=("1",)):
    """The outputs of an isolated child's cells, and then of further cells of its parent."""
    prime.model.script(*map(cell, codes), "Tried.", when="Try it")
    _, *later = prime.cells(DELEGATE, *after)
    (child,) = prime.client("prime.agents", parentId=prime.session)["agents"]
    ran = prime.client.entries(child["sessionId"], "toolResult")
    return [printed(entry["text"]) for entry in ran] + later


@pytest.mark.parametrize(
    ("backend", "layout", "place"),
    [("hatchling", "src", ".venv"), ("setuptools", ".", "venv"), ("setuptools", "src", "../env")],
)
def test_a_childs_test_fails_because_of_its_own_change(prime, backend, layout, place):
    venv = make_shop(prime, backend=backend, layout=layout, at=place).resolve()
    prime.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{prime.env['PATH']}"}
    before, _, after, script, imported, parents, difference = in_child(
        prime,
        "!pytest -q",
        BREAK.format(layout),
        "!pytest -q",
        "!shop-total; python -c 'import shop.cart as c; print(c.RATE)'",
        "import shop.cart\nshop.cart.RATE",
        after=("!pytest -q", "print(await child.diff())"),
    )
    assert "1 passed" in before and "assert 15 == 6" in after
    assert (script, imported) == ("5\n5", "5")
    assert "1 passed" in parents
    assert difference.count("diff a/") == 1


def test_a_grandchild_tests_its_own_code_too(prime, model):
    make_shop(prime)
    model.script(cell(BREAK.format("src")), cell("!shop-total"), lambda r: r.last, when="Deeper")
    deeper = "print(await (await rlm('Deeper', isolate=True)).result())\n!shop-total"
    assert in_child(prime, deeper)[0] == "5\n2"


@pytest.mark.parametrize("manager", ["npm", "pnpm"])
def test_a_child_has_node_modules_and_its_own_workspace_packages(prime, manager):
    version = "workspace:*" if manager == "pnpm" else "*"
    files = {
        "package.json": {
            "private": True,
            "workspaces": ["core"],
            "scripts": {"test": "semver 1.2.3 && node -p \"require('@shop/core')\""},
            "dependencies": {"semver": "7", "@shop/core": version},
        },
        "core/package.json": {"name": "@shop/core", "version": "1.0.0"},
        "core/index.js": "module.exports = 'original';",
        "pnpm-workspace.yaml": "packages: [core]",
        ".gitignore": "node_modules/",
    }
    (prime.project / "core").mkdir()
    for name, text in files.items():
        (prime.project / name).write_text(text if isinstance(text, str) else json.dumps(text))
    subprocess.run([program(manager), "install", "--silent"], cwd=prime.project, check=True)
    prime.git("init", "-q")
    prime.git("add", "-A")
    prime.git("commit", "-qm", "Start")
    change, test = "await edit('core/index.js', 'original', 'changed')", "!npm test --silent"
    assert in_child(prime, change, test, after=[test])[1:] == ["1.2.3\nchanged", "1.2.3\noriginal"]


def test_the_setup_command_runs_once_in_the_worktree_and_its_failure_is_told(prime):
    make_shop(prime)
    prime.configure(worktrees={"setup": "echo once >> setup.txt; echo no registry; exit 1"})
    first, second, _ = in_child(prime, "!shop-total", "!cat setup.txt")
    assert first.startswith("2\n[The setup command") and first.endswith("no registry]")
    assert second == "once"
    assert not (prime.project / "setup.txt").exists()


def test_the_environment_of_a_package_below_the_session_comes_too(prime):
    make_shop(prime, at="backend/.venv")
    (prime.project / "backend/requirements.txt").touch()
    assert in_child(prime, BREAK.format("src"), "!backend/.venv/bin/shop-total")[1] == "5"
