"""`read()`, `edit()` and `write()` on files that no editor has open."""

import os
import stat

import pytest

pytestmark = pytest.mark.quick

BOM = b"\xef\xbb\xbf"

EDITS = {
    "crlf": (b"a\r\nb\r\n", "a\nb", "A\nB", b"A\r\nB\r\n"),
    "crlf_spelled_out": (b"a\r\nb\r\n", "a\r\nb", "A\r\nB", b"A\r\nB\r\n"),
    "cr": (b"a\rb\r", "a\n", "A\nx\n", b"A\rx\rb\r"),
    "mixed_endings": (b"a\r\nb\nc\r\n", "c", "C\nD", b"a\r\nb\nC\r\nD\r\n"),
    "bom": (BOM + b"a\nb\n", "a", "A", BOM + b"A\nb\n"),
    "bom_without_final_newline": (BOM + b"a\nb", "a", "A", BOM + b"A\nb"),
    "no_final_newline": (b"a\nb", "a", "A", b"A\nb"),
    "final_newline": (b"a\nb\n", "a", "A", b"A\nb\n"),
    "latin_1": (b"# \xa9\nx=1\n", "x=1", "x=2", b"# \xa9\nx=2\n"),
    "emoji": ("😀😁\n".encode(), "😁", "x😁", "😀x😁\n".encode()),
    "form_feed": (b"a\x0cb\nc\n", "c", "C", b"a\x0cb\nC\n"),
    "empty": (b"", "", "a\n", b"a\n"),
    "a b é#?%20": (b"a\n", "a", "", b"\n"),
}


def test_an_edit_changes_its_match_and_no_other_byte(warm):
    for name, (before, *_) in EDITS.items():
        (warm.project / name).write_bytes(before)
    warm.cells("\n".join(f"await edit{(name, *case[1:3])!r}" for name, case in EDITS.items()))
    on_disk = {name: (warm.project / name).read_bytes() for name in EDITS}
    assert on_disk == {name: case[3] for name, case in EDITS.items()}


def test_modes_and_links_stay_as_they_were(warm):
    script, link, twin = (warm.project / name for name in ("run.sh", "link", "twin"))
    script.write_text("a\nb\nc\n")
    script.chmod(0o751)
    link.symlink_to("run.sh")
    warm.cells("await edit('run.sh', 'a', 'A')\nawait edit('link', 'b', 'B')")
    os.link(script, twin)
    warm.cells("await edit('twin', 'c', 'C')")
    assert (script.read_text(), stat.S_IMODE(script.stat().st_mode)) == ("A\nB\nC\n", 0o751)
    assert os.readlink(link) == "run.sh"
    assert sorted(os.listdir(warm.project)) == ["link", "run.sh", "twin"]


def test_read_gives_plain_text_and_write_stores_it_as_the_file_was(warm):
    file = warm.project / "a.txt"
    file.write_bytes(BOM + b"a\r\nb\r\n")
    [output] = warm.cells("t = await read('a.txt')\nawait write('a.txt', t + 'c\\n')\nprint([t])")
    assert output.startswith(r"['a\nb\n']")
    assert file.read_bytes() == BOM + b"a\r\nb\r\nc\r\n"


def test_a_subprocess_of_the_same_cell_sees_a_new_file(warm):
    [output] = warm.cells("await write('new/deep/a.txt', 'fresh')\n!cat new/deep/a.txt")
    assert output.startswith("fresh")


def test_a_relative_path_follows_the_kernels_directory(warm):
    (warm.project / "sub").mkdir()
    warm.cells("import os, pathlib\nos.chdir('sub')\nawait write(pathlib.Path('a'), 'x')")
    assert (warm.project / "sub/a").read_text() == "x"


def test_edits_to_one_file_take_turns(warm):
    file = warm.project / "a.txt"
    file.write_text("".join(f"<{n}>\n" for n in range(20)))
    warm.cells(
        "import asyncio\n"
        "await asyncio.gather(*(edit('a.txt', f'<{n}>', f'[{n}]') for n in range(20)));"
    )
    assert file.read_text() == "".join(f"[{n}]\n" for n in range(20))


REFUSALS = {
    "edit('a.py', 'if x:\\n  go()', '')": "only in white space:\n2|     if x:\n3|         go()",
    "edit('a.py', 'def mian(x):', '')": "The nearest text is:\n1| def main(x):",
    "edit('a.py', 'go()', '')": "single one out, or pass all=True.\n3|         go()\n4|     go()",
    "edit('a.py', 'zzzzzz', '')": "Nothing there is like it",
    "edit('a.py', '', 'x')": "old_str is empty",
    "edit('b.py', 'a', 'b')": "does not exist; the nearest name is a.py",
    "read('wide')": "is binary or UTF-16",
    "read('.')": "is a directory",
    "read('pipe')": "is not a regular file",
    "read('loop')": "a link that loops",
    "read('huge')": "is larger than 32 MB",
    "read('x' * 5000)": "File name too long",
    "write('a.py', 'x' * (32 * 2**20 + 1))": "is larger than 32 MB",
    "write('a.py', b'x')": "must be a str, not bytes",
    "write('a.py', '\\ud800')": "surrogates not allowed",
    "write('a.py/b', 'x')": "Not a directory",
}


def test_a_refusal_names_its_cause_and_changes_nothing(warm):
    files = {
        "a.py": b"def main(x):\n    if x:\n        go()\n    go()\n",
        "wide": "a\n".encode("utf-16"),
    }
    for name, data in files.items():
        (warm.project / name).write_bytes(data)
    os.mkfifo(warm.project / "pipe")
    (warm.project / "loop").symlink_to("loop")
    with (warm.project / "huge").open("wb") as huge:
        huge.truncate(32 * 2**20 + 1)
    outputs = warm.cells(*(f"await {call}" for call in REFUSALS))
    for (call, expected), output in zip(REFUSALS.items(), outputs, strict=True):
        assert expected in output, call
    assert {name: (warm.project / name).read_bytes() for name in files} == files


def test_a_read_only_file_is_refused_though_its_folder_is_writable(warm):
    file = warm.project / "a.txt"
    file.write_text("a\n")
    file.chmod(0o444)
    *refused, _ = warm.cells(
        "await edit('a.txt', 'a', 'b')",
        "await write('a.txt', 'c')",
        "!chmod u+w a.txt\nawait edit('a.txt', 'a', 'd')",
    )
    assert all("a.txt is read-only" in output for output in refused)
    assert file.read_text() == "d\n"


def test_the_nearest_text_is_found_at_the_end_of_a_long_file(warm):
    (warm.project / "a.py").write_text("".join(f"v{n} = f({n})\n" for n in range(60_000)))
    [output] = warm.cells("await edit('a.py', 'v59999 = g(59999)', '')")
    assert "60000| v59999 = f(59999)" in output


def test_plan_mode_reads_and_does_not_write(warm):
    (warm.project / "a").write_text("seen")
    calls = ("print(await read('a'))", "await edit('a', 'seen', '')", "await write('b', '')")
    seen, *refused = warm.cells(*calls, permissions="plan")
    assert seen.strip() == "seen"
    assert all("plan" in output for output in refused)
    assert [file.read_text() for file in warm.project.iterdir()] == ["seen"]
