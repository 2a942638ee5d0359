"""The tests' own world: it is like a user's, and its checks can fail."""

import os
import subprocess
from pathlib import Path

import pytest

from support.leftovers import check_no_process
from support.model import Hold
from support.prime import Prime

pytestmark = pytest.mark.quick


def test_cells_run_as_an_ordinary_user_with_a_home_that_they_cannot_write(warm):
    code = "import os; print(os.getuid()); open(os.path.expanduser('~/.bashrc'), 'w')"
    [result] = warm.cells(code, interactive=False)
    assert os.getuid() != 0, "Use tests/run, which leaves root."
    assert result.startswith(f"{os.getuid()}\n") and "PermissionError" in result
    assert not warm.user_home.is_relative_to(Path("/tmp").resolve())


def test_a_process_that_is_left_fails_the_test(tmp_path):
    left = subprocess.Popen(["sleep", "600"], cwd=tmp_path)
    with pytest.raises(AssertionError, match="sleep 600"):
        check_no_process(tmp_path, seconds=0)
    assert left.wait() < 0


def test_a_worker_that_dies_fails_the_test(tmp_path, model):
    prime = Prime(tmp_path, model)
    model.script(hold := Hold(), "Done.")
    session = prime.client.chat("Work")
    assert hold.reached.wait(60)
    os.kill(prime.worker(session), 9)
    prime.client.wait(session)
    with pytest.raises(AssertionError, match="died"):
        prime.close()
