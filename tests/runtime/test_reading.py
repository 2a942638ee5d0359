import re
import subprocess

import pytest

from support.cells import last_result, more

pytestmark = pytest.mark.quick


def test_read_takes_a_range_of_lines(warm):
    (warm.project / "a.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\x0c2\r\nthree")
    ranges, past, backwards = warm.cells(
        "[await read('a.txt', *r) for r in [(2, 2), (2,), (None, 1), (3, 99)]]",
        "await read('a.txt', 4)",
        "await read('a.txt', 0, 2)",
    )
    assert ranges == repr(["two\f2\n", "two\f2\nthree", "one\n", "three"])
    assert "a.txt has only 3 line(s)" in past and "Lines count from 1" in backwards


def test_a_range_does_not_allow_writing_over_what_the_user_changed(warm):
    (file := warm.project / "a.txt").write_text("one\ntwo\n")
    warm.cells("text = await read('a.txt')")
    file.write_text("one\nmine\n")
    assert "HostError" in more(warm, "await read('a.txt', 1, 1)\nawait write('a.txt', text)")[0]
    assert file.read_text() == "one\nmine\n"


def test_edit_replaces_all_when_asked(warm):
    (file := warm.project / "a.txt").write_bytes(b"a b\r\na c\r\n")
    several, _, none = warm.cells(
        "await edit('a.txt', 'a', 'aa')",
        "await edit('a.txt', 'a', 'aa', all=True)",
        "await edit('a.txt', 'z', 'y', all=True)",
    )
    assert "pass all=True" in several and "is not in" in none
    assert file.read_bytes() == b"aa b\r\naa c\r\n"


def test_cut_output_names_the_missing_lines_and_a_command_that_gives_them(warm):
    (output,) = warm.cells("!seq 20000")
    head, command, tail = re.fullmatch(
        r"(?s)(.*)\[\.\.\. .* !(sed .*) \.\.\.\]\n(.*)", output
    ).groups()
    missing = subprocess.check_output(command, shell=True, text=True)
    assert (head + missing + tail).split() == [str(n) for n in range(1, 20_001)]
    assert f"Lines {missing.split()[0]} to {missing.split()[-1]} of 20000 of this output" in output


def test_a_failed_command_is_named(warm):
    assert warm.cells(
        "!true\n!test -e nothing\n!true",
        "%%bash -e\ntrue\ngrep -q x /dev/null\necho never",
        "%%bash\nfalse\nexit 3",
    ) == [
        "[exit status 1: test -e nothing]",
        "[exit status 1: grep -q x /dev/null]",
        "[exit status 3: %%bash]",
    ]


def test_a_skill_with_code_is_imported_when_a_cell_names_it(warm):
    create = "rlm.harness.create_skill('Doubler', 'Doubles.', code='def of(n): return 2 * n');"
    update = "_ = rlm.harness.update_skill('doubler', code='def of(n): return n + n + 1')"
    warm.cells(create)
    unused, first, _, second, unknown, own = warm.cells(
        "import sys\n'doubler' in sys.modules",
        "doubler.of(2)",
        update,
        "doubler.of(2)",
        "tripler.of(2)",
        "doubler = 'mine'\ndoubler",
    )
    assert (unused, first, second, own) == ("False", "4", "5", "'mine'")
    assert "NameError" in unknown


def test_a_picture_has_a_file(warm):
    warm.cells("from PIL import Image\nImage.new('RGB', (3, 2))")
    (path,) = last_result(warm, warm.session)["imagePaths"]
    with open(path, "rb") as file:
        assert path.endswith(".png") and file.read(4) == b"\x89PNG"
