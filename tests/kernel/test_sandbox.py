"""The macOS profile, as far as it can be checked without macOS."""

import re
from pathlib import Path

import pytest

from prime_lsp.kernel.sandbox.policy import Rights
from prime_lsp.kernel.sandbox.rules import sandbox_exec_command


@pytest.mark.quick
def test_paths_are_parameters_and_the_narrower_rules_come_last():
    work = Path('/work/a") (allow file-write*) ("')
    state = work / "state"
    rights = Rights((work,), (state,), (state / "scratch",), state / "private")
    *options, profile = sandbox_exec_command(rights)
    paths = dict(word.split("=", 1) for word in options if "=" in word)
    rules = re.findall(r'\((\w+) (file-\w+)\* \(subpath \(param "(\w+)"\)\)\)', profile)
    assert "/work" not in profile
    assert profile.index("(deny file-write*)") < profile.index("(allow file-write*")
    assert [(verb, what, Path(paths[name])) for verb, what, name in rules] == [
        ("allow", "file-write", work),
        ("deny", "file-write", state),
        ("allow", "file-write", state / "scratch"),
        ("deny", "file-read", state / "private"),
    ]
