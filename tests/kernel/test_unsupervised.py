"""With no supervisor, as on WSL with mirrored networking, the promises hold as far as they can."""

import shutil
import socket

import pytest

from support.approvals import answering, subjects
from support.cells import more
from support.changes import Paused, commit, contents, files, lay_out, review


@pytest.fixture
def prime(prime):
    prime.lack("supervisor")
    return prime


def test_doctor_says_what_is_in_force(prime):
    prime.model.respond("Hello.")
    assert "There is no supervisor (another program supervises" in prime.run("doctor").stdout


def test_small_ignored_files_come_back_and_an_unknown_write_is_left(prime):
    commit(prime, {".gitignore": ".env\ndata/\n", ".env.example": "KEY=\n", "a.txt": "a\n"})
    lay_out(prime.project, {".env": "KEY=1\n", "data/b": "b\n", "src/mine.py": "mine\n"})
    before = contents(prime.project)
    harm = "!git status -s; cp .env.example .env; rm -r data; python3 -m venv --without-pip src"
    cell = Paused(prime, harm, "!rm -rf src")
    lay_out(prime.project, {"a.txt": "saved elsewhere\n"})
    cell.finish()
    assert files(prime)["(ignored files)"]["note"] == "2 files: .env, data/b"
    [refusal] = review(prime, "undo")["refused"]
    assert refusal.startswith("a.txt was not undone")
    assert contents(prime.project) == before | {"a.txt": (before["a.txt"][0], b"saved elsewhere\n")}


def test_a_project_that_is_cloned_again_is_still_captured(prime):
    lay_out(prime.project, {"a.txt": "a\n"})
    prime.cells("1")
    shutil.rmtree(prime.project)
    lay_out(prime.project, {"a.txt": "again\n"})
    assert prime.cells("!echo b > a.txt") == ["[Files changed: a.txt]"]
    review(prime, "undo")
    assert (prime.project / "a.txt").read_text() == "again\n"


def test_the_question_follows_the_failure_and_the_next_cell_may(prime, tmp_path):
    lay_out(prime.user_home, {".aws/config": "region\n"})
    lay_out(tmp_path, {"elsewhere/file": "old\n"})
    for code, path, kind, result in (
        ("!cat ~/.aws/config", prime.user_home / ".aws/config", "read", "region"),
        ("!echo new | tee ../elsewhere/file", tmp_path / "elsewhere/file", "write", "new"),
    ):
        output, asked = answering(prime, code, "always")
        assert subjects(asked) == [(kind, str(path))] and "try again" in output
        assert more(prime, code)[0].endswith(f"\n{result}")


def test_git_works_after_its_global_config_is_replaced(prime):
    lay_out(prime.user_home, {".gitconfig": "[user]\nname = Old\n"})
    prime.cells("x = 1")
    prime.git("config", "--global", "user.name", "New")
    assert more(prime, "!git config user.name; echo {x}")[0].endswith("New\n1")


def test_another_programs_socket_is_out_of_reach(prime, tmp_path):
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(name := f"\0{tmp_path}")
        engine.listen()
        [output] = prime.cells(f"import socket; socket.socket(socket.AF_UNIX).connect({name!r})")
    assert "PermissionError" in output
