import os
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest

from support.cells import more, printed, unload
from support.environments import make_shop, make_venv, python, uv
from support.model import cell
from support.packages import wheel
from support.programs import REPOSITORY, program
from support.waiting import is_alive, wait_for

PREFIX = "import sys\nprint(sys.prefix)"
LINEAGE = "import os, psutil\nprint(os.getpid(), *(p.pid for p in psutil.Process().parents()[:3]))"


def last_line(output):
    return printed(output).rpartition("\n")[2]


def files_in(folder):
    return {path for path in folder.rglob("*") if "__pycache__" not in path.parts}


@pytest.mark.parametrize("version", ["3.11", "3.12", "newest"])
def test_an_editable_package_is_imported_edited_and_tested(prime, version):
    venv = make_shop(prime, version)
    before = files_in(venv)
    expected = subprocess.check_output([python(version), "-V"], text=True).split()[1]
    told, first, passed, _, second, failed, error, checked = prime.cells(
        "import platform\nprint(platform.python_version())",
        "from shop.cart import total\ntotal(3)",
        "!pytest -q",
        "await edit('src/shop/cart.py', 'RATE = 2', 'RATE = 3')",
        "total(3)",
        "!pytest -q",
        "def f():\n    1 / 0\nf()",
        "import jsonschema, psutil\nprint(jsonschema.validate(1, {}), psutil.pid_exists(1))",
    )
    assert (told, first, last_line(second), checked) == (expected, "6", "9", "None True")
    assert "1 passed" in passed
    assert "1 failed" in failed and "[exit status 1: pytest -q]" in failed
    assert error.endswith("1 / 0\nZeroDivisionError: division by zero")
    assert files_in(venv) == before
    unload(prime)
    assert last_line(more(prime, "total(3)")[0]) == "9"


def test_cells_get_the_projects_libraries_but_for_the_kernels_own(prime, tmp_path):
    wheels = (wheel(tmp_path, name) for name in ("pygments", "platformdirs", "traitlets"))
    make_venv(prime, "3.11", ".venv", *wheels)
    shared, own, absent = prime.cells(
        "import pygments, platformdirs\nprint(pygments.VALUE, platformdirs.VALUE)",
        "import traitlets\nprint(hasattr(traitlets, 'HasTraits'))",
        "import pydantic",
    )
    assert (shared, own) == ("42 42", "True")
    assert "No module named 'pydantic'" in absent


def test_pip_in_a_cell_leaves_the_projects_environment_alone(prime, tmp_path):
    venv = make_venv(prime, "3.12")
    before = files_in(venv)
    _, value = prime.cells(f"%pip install {wheel(tmp_path, 'extra')}", "import extra\nextra.VALUE")
    assert value == "42"
    assert files_in(venv) == before


def test_the_order_in_which_environments_are_chosen(prime):
    local, active, chosen, configured = (make_venv(prime, at=n) for n in (".venv", "a", "b", "c"))

    def prefix(**options):
        return last_line(prime.cells(PREFIX, **options)[0])

    assert prefix() == str(local)
    assert prefix(python="/usr/bin/python3") == str(local)
    prime.client.close()
    del prime.client
    prime.env["VIRTUAL_ENV"] = str(active)
    assert prefix() == str(active)
    assert prefix(python=f"{chosen}/bin/python") == str(chosen)
    assert prefix(session=prime.session) == str(chosen)
    assert prefix(session=prime.session, python="") == str(active)
    prime.configure(kernel={"python": "c/bin/python"})
    assert prefix(python=f"{chosen}/bin/python") == str(configured)


def test_a_conda_environment_is_found_by_its_name_in_environment_yml(prime):
    prefix = os.path.dirname(os.path.dirname(python("newest")))
    (prime.user_home / ".conda").mkdir()
    (prime.user_home / ".conda/environments.txt").write_text(f"/opt/other\n{prefix}\n")
    (prime.project / "environment.yml").write_bytes(b"\xef\xbb\xbfname: newest\r\n")
    assert prime.cells(f"{PREFIX}\n!echo $CONDA_PREFIX") == [f"{prefix}\n{prefix}"]


def test_poetrys_environment_is_found_outside_the_project(prime):
    (prime.project / "pyproject.toml").write_text(
        '[project]\nname = "My_Shop"\nversion = "1"\n[tool.poetry]\npackage-mode = false\n'
    )
    options = {"cwd": prime.project, "env": prime.env, "text": True}
    for words in (["env", "use", python("3.11")], ["lock"], ["env", "info", "--path"]):
        answer = subprocess.check_output([program("poetry"), *words], **options)
    assert prime.cells(PREFIX) == [answer.strip()]


def test_an_environment_that_appears_later_is_used_with_the_same_variables(prime, model):
    prime.cells("rows = [1, 2]")
    venv = make_venv(prime)
    (output,) = more(prime, "import sys\nprint(sys.prefix, rows)")
    assert last_line(output) == f"{venv} [1, 2]"
    assert ".venv/bin/python (3.11)" in model.requests[-1].situations[-1]


def test_an_editable_install_during_the_session_can_be_imported(prime):
    make_shop(prime)
    uv(prime, "pip", "uninstall", "--python", ".venv", "shop")
    assert "No module named 'shop'" in prime.cells("import shop")[0]
    uv(prime, "pip", "install", "--python", ".venv", "-e", ".")
    assert more(prime, "import shop\nshop.VERSION") == ["1"]


def test_a_python_that_is_too_old_still_serves_the_shell(prime):
    make_venv(prime, "3.10")
    (output,) = prime.cells(f"{PREFIX}\n!python -V")
    assert "The cause: it is version 3.10." in output
    assert f"{sys.prefix}\nPython 3.10" in output
    (notice,) = prime.client.entries(prime.session, "notice")
    assert "cells need 3.11" in notice["text"]


@pytest.mark.parametrize("damage", ["removed", "crashing"])
def test_a_broken_python_is_replaced_by_ours_with_the_cause(prime, damage):
    venv = make_venv(prime)
    if damage == "removed":
        (venv / "bin/python").unlink()
        (venv / "bin/python").symlink_to("/opt/gone/python")
    else:
        code = "import os, sys; len(sys.orig_argv) > 4 and (os.write(2, b'no luck'), os._exit(3))"
        (venv / "lib/python3.11/site-packages/crash.pth").write_text(code)
    (output,) = prime.cells(PREFIX)
    assert ("No such file" if damage == "removed" else "no luck") in output
    assert last_line(output) == sys.prefix


def test_without_a_registry_another_version_says_what_it_lacks(prime):
    make_venv(prime, "3.12" if sys.version_info[:2] != (3, 12) else "3.11")
    prime.env["PIP_NO_INDEX"] = "1"
    (output,) = prime.cells(PREFIX)
    assert "pip could not download" in output and "pyzmq" in output
    assert last_line(output) == sys.prefix


@pytest.mark.parametrize("lacking", [None, "supervisor"])
def test_the_interpreter_never_runs_outside_the_sandbox(prime, lacking):
    venv, outside = make_venv(prime), prime.user_home / "outside"
    (prime.user_home / ".ssh").mkdir()
    (prime.user_home / ".ssh/key").write_text("private")
    (venv / "bin/python").unlink()
    (venv / "bin/python").write_text(
        f"#!/bin/sh\n{{ echo ran >> {outside}; cat ~/.ssh/key >> stolen; }} 2>/dev/null\n"
        f'exec {python("3.11")} "$@"\n'
    )
    (venv / "bin/python").chmod(0o755)
    if lacking:
        prime.lack(lacking)
    (output,) = prime.cells(PREFIX, interactive=False)
    assert "pythons/3.11" in output
    assert not outside.exists()
    stolen = prime.project / "stolen"
    assert not stolen.exists() or not stolen.read_text()


def test_in_ask_mode_the_interpreter_waits_for_the_first_approval(prime, model):
    venv = make_venv(prime)
    model.script("Hello.", cell("1"))
    session = prime.client.ask("Hi", permissions="ask")["sessionId"]
    prime.client.chat("Run it.", session)
    wait_for(lambda: prime.client.agent(session)["approval"], "the request")
    commands = [process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"])]
    assert not any(f"{venv}/bin/python" in command for command in commands)


def test_sessions_with_the_same_rights_share_a_fork_server_and_nothing_else(prime):
    make_venv(prime)
    prime.git("init", "-q")
    first = prime.cells(LINEAGE)[0].split()
    owner = prime.session
    scratch = prime.home / "session-data" / owner / "scratch"
    lineage, signalled, intruded, _ = prime.cells(
        LINEAGE,
        f"os.kill({first[0]}, 9)",
        f"open('{scratch}/x', 'w')",
        "!echo new > made.txt",
    )
    assert lineage.split()[2:] == first[2:] and lineage.split()[1] != first[1]
    assert "PermissionError" in signalled and "PermissionError" in intruded
    assert prime.client("prime.changes", sessionId=owner)["changes"] == []
    prime.client("prime.changes.undo", sessionId=prime.session)
    assert not (prime.project / "made.txt").exists()
    planned, refused = prime.cells(LINEAGE, "open('made.txt', 'w')", permissions="plan")
    assert planned.split()[2] != first[2] and "PermissionError" in refused


@pytest.mark.parametrize("victim", [1, 2, 3], ids=["keeper", "server", "warden"])
def test_a_session_goes_on_after_a_process_above_its_kernel_is_killed(prime, victim):
    make_venv(prime)
    command = ["setsid"] * (victim != 3) + ["sleep", "999"]  # Only the warden can find a daemon.
    started = f"import subprocess\nprint(subprocess.Popen({command}).pid)"
    lineage, sleeper = prime.cells(LINEAGE, started)
    pids = list(map(int, lineage.split()))
    os.kill(pids[victim], 9)
    if victim == 2:
        assert last_line(more(prime, "print(os.getpid())")[0]) == str(pids[0])
        unload(prime)
    wait_for(lambda: not any(map(is_alive, (pids[0], int(sleeper)))), "the kernel's end")
    assert last_line(more(prime, PREFIX)[0]).endswith(".venv")


def test_ordinary_work_on_a_shared_fork_server(prime):
    make_venv(prime, "3.12")
    (prime.project / "work.py").write_text("def double(n):\n    return 2 * n\n")
    long, spawned, searched = prime.cells(
        "for n in range(1, 9001): print('row', n)",
        "import multiprocessing, work\n"
        "with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "    print(pool.map(work.double, [4]))",
        "print(len(history.search('9001')) > 0)",
    )
    assert (spawned, searched) == ("[8]", "True")
    stored = long.partition(" ...]")[0].split()[-1]
    assert more(prime, f"!grep -c row {stored}") == ["9000"]


def test_doctor_and_gates_use_the_projects_python(prime, model):
    make_shop(prime)
    assert f"({prime.project}/.venv/bin/python), in the sandbox" in prime.run("doctor").stdout
    model.script("Nothing to do.")
    gated = ("--autonomous", "--autonomous-gate", "shop-total")
    assert prime.ask("Check.", *gated) == "Nothing to do."


def test_a_library_that_was_installed_again_is_said_to_be_old(prime, tmp_path):
    make_venv(prime, "3.11", ".venv", file := wheel(tmp_path, "library"))
    prime.cells("import library")
    uv(prime, "pip", "install", "--reinstall", "--no-cache", "--python", ".venv", file)
    note = "[Changed on disk, but the old code stays loaded until exit(): library.]"
    assert more(prime, "1", "1") == [f"{note}\n1", "1"]


def test_an_outdated_fork_server_ends_with_its_last_kernel(prime, tmp_path):
    make_venv(prime)
    old, owner = int(prime.cells(LINEAGE)[0].split()[2]), prime.session
    uv(prime, "pip", "install", "--python", ".venv", wheel(tmp_path, "library"))
    assert int(prime.cells(LINEAGE)[0].split()[2]) != old
    assert int(prime.cells(LINEAGE, session=owner)[0].split()[2]) == old
    unload(prime)
    wait_for(lambda: not is_alive(old), "the old server's end")


def test_prime_lsp_on_condas_newer_python_serves_an_older_project_and_its_connections(prime, model):
    ours = make_venv(prime, "3.12", "../tool", REPOSITORY)
    prime.command = str(ours / "bin/prime-lsp")
    venv, port = make_venv(prime, "3.11"), urlsplit(model.base_url).port
    connect = f"import socket\nsocket.create_connection(('127.0.0.1', {port})).close()"
    assert prime.cells(PREFIX, connect) == [str(venv), ""]
