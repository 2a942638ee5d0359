"""The macOS profile, as far as it can be checked without macOS."""

import re

import pytest

from prime_lsp.kernel.sandbox.rules import Rights, sandbox_exec_command


@pytest.mark.quick
def test_paths_are_parameters_and_the_narrower_rules_come_last():
    work = '/work/a") (allow file-write*) ("'
    state, git = f"{work}/state", f"{work}/.git"
    own = [f"{state}/scratch"]
    rights = Rights([work], [state], own, [state, "/home/.ssh"], [], own, git, git)
    *options, profile = sandbox_exec_command(rights)
    paths = dict(word.split("=", 1) for word in options if "=" in word)
    rules = [
        (line[1:].partition(" (")[0], [paths[name] for name in names])
        for line in profile.splitlines()
        if (names := re.findall(r'\(param "(\w+)"\)', line))
    ]
    assert "/work" not in profile and profile.count("(") == profile.count(")")
    assert profile.index("(deny file-write*)") < profile.index("(allow file-write*")
    assert profile.index("(deny network-outbound)") < profile.index("(allow network-outbound")
    assert rules == [
        ("allow file-write*", [work]),
        ("deny file-write*", [state]),
        ("deny file-write-unlink", ["/", "/work", work]),
        ("allow file-write*", own),
        ("deny file-write*", [f"{git}/hooks", f"{git}/config"]),
        ("deny file-write-unlink", [git]),
        ("deny file-write-unlink", [f"{git}/objects"]),
        ("deny file-read-data", [state, "/home/.ssh"]),
        ("allow file-read-data", own),
        ("allow network-outbound", own),
    ]
