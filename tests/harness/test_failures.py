import pytest

from prime_lsp.harness.failures import failure_in, signature

pytestmark = pytest.mark.quick

TRACE = 'Traceback (most recent call last):\n  File "<cell 3>", line 2, in <module>\n'


@pytest.mark.parametrize(
    ("output", "status", "failure"),
    [
        (TRACE + "    f()\nKeyError: 'port'\n[Files changed: a.txt]", "error", "KeyError: 'port'"),
        (TRACE + "    assert ready\nAssertionError", "error", "assert ready AssertionError"),
        (
            "bash: tox: command not found\n[exit status 127: tox -e py]",
            "ok",
            "bash: tox: command not found",
        ),
        ("FAILED a.py::b\n== 1 failed in 0.2s ==\n[exit status 1]", "ok", "FAILED a.py::b"),
        ("[exit status 1]", "ok", None),
        ("< old\n> new\n[exit status 1]", "ok", None),
        ("ValueError: only printed", "ok", None),
        ("Error: the user stopped it", "interrupted", None),
    ],
)
def test_the_failure_is_the_line_that_names_it(output, status, failure):
    assert failure_in(output, status) == failure


def test_a_failure_is_known_again_despite_numbers_and_temporary_folders():
    first = "OSError: /tmp/tmpab_x/db locked by 4312 at 0x7f3a after 0.52s"
    assert signature(first) == signature("OSError: /tmp/tmpzz/db locked by 77 at 0x1b after 3s")
    assert signature("KeyError: 'port'") != signature("KeyError: 'host'")
