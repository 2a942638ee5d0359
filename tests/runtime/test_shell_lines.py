"""What a shell line takes from Python, and what it leaves to the shell."""

import pytest

from support.changes import commit

pytestmark = pytest.mark.quick

AS_WRITTEN = {
    "!echo 2024-05 | sed -E 's/[0-9]{4}/YEAR/'": "YEAR-05",
    '!echo 2024-05 | sed -E "s/[0-9]{4}/YEAR/"': "YEAR-05",
    "!git log --format=%s HEAD@{0}": "Files",
    "!for f in a b; do echo $f; done": "a\nb",
    '!f=shell; echo ${f} "${f}" ${n:-unset}': "shell shell unset",
    "!echo {f,n} {1..3} {unknown} {{n}} \\{n\\}": "f n 1 2 3 {unknown} {{n}} {n}",
    "!find . -name a.txt -exec echo {} \\;": "./a.txt",
    "!echo a | awk '{print}' | awk \"{print}\" | awk '{n++} END {print n}'": "1",
    '!echo a | awk "{exit}"; { echo b; } # it\'s {f}': "b",
    "x = !for f in {a,b}; do echo $f{4}; done\nx": "['a{4}', 'b{4}']",
    "!!f=1; echo $f": "['1']",
    """!python3 -c "for n in range(2): print(f'{n}')\"""": "0\n1",
    "!echo http | grep -E https?": "http",
    "!echo $((1 << 2)); cat <<< text": "4\ntext",
    "%sx f=1; echo $f": "['1']",
    "%%sx\nf=1; echo $f {n}": "['1 {n}']",
    "%%bash\nf=1; echo $f {n}": "1 {n}",
}
LEFT_WITH_A_NOTE = {
    "!echo '{n}'": "{n}",
    "!echo \"$(echo '{n}')\"": "{n}",
    "!echo stash@{n} @{n} HEAD^{n}": "stash@{n} @{n} HEAD^{n}",
}


def test_the_shells_own_braces_and_dollars_run_as_written(warm):
    commit(warm, {"a.txt": ""})
    outputs = warm.cells("f, n = 'python', 7", *AS_WRITTEN, *LEFT_WITH_A_NOTE)[1:]
    assert dict(zip(AS_WRITTEN, outputs, strict=False)) == AS_WRITTEN
    for expected, output in zip(LEFT_WITH_A_NOTE.values(), outputs[len(AS_WRITTEN) :], strict=True):
        note, printed = output.split("\n")
        assert note.startswith("[{n} was left as written")
        assert printed == expected


FILLED = {
    "!awk '{print $2}' {p}": "[Ran: awk '{print $2}' 'my file']\ntwo",
    '!echo "^{n}: {p.name}" {row["a"]} {n + 1}': '[Ran: echo "^7: my file" 1 8]\n^7: my file 1 8',
    "!printf '<%s>' {words}": "[Ran: printf '<%s>' 'a b' c]\n<a b><c>",
    "!{command}": "[Ran: echo a | tr a b]\nb",
    "def f(n):\n    x = !echo {n}\n    return x\nf(3)": "[Ran: echo 3]\n['3']",
    "%cat {p}": "[Ran: cat 'my file']\none two",
    '%%bash -s {p}\necho "$1"': "[Ran with: -s 'my file']\nmy file",
    "%env NAME={p}": "[Ran with: NAME=my file]\nenv: NAME=my file",
}


def test_a_variable_is_filled_in_and_the_line_is_shown_as_it_ran(warm):
    (warm.project / "my file").write_text("one two\n")
    _, *outputs, missing = warm.cells(
        "from pathlib import Path\np, n, row = Path('my file'), 7, {'a': 1}\n"
        "words, command = ['a b', 'c'], 'echo a | tr a b'",
        *FILLED,
        "!touch ran {row['b']}",
    )
    assert dict(zip(FILLED, outputs, strict=True)) == FILLED
    assert "KeyError: 'b'" in missing
    assert not (warm.project / "ran").exists()


def test_a_value_stays_text_wherever_it_is_filled_in(warm):
    value = 'it\'s  "a" $HOME `echo b` $(echo c) \\ \\$ * {n}; echo d\ne'
    lines = [
        "!printf %s {v}",
        '!printf %s "{v}"',
        '!printf %s "$(printf %s {v})"',
        '!printf %s "$( (true); printf %s "{v}")"',
        '!x=`printf %s {v}`; printf %s "$x"',
        '%sx printf %s "{v}"',
    ]
    cells = (f"got = {line}\ngot.n == v" for line in lines)
    _, *outputs = warm.cells(f"v, n = {value!r}, 1", *cells)
    assert [output.rpartition("\n")[2] for output in outputs] == ["True"] * len(lines)


def test_a_here_document_after_a_bang_runs_nothing_and_names_the_remedy(warm):
    commit(warm, {"a.py": "kept"})
    [result] = warm.cells("!cat > a.py <<'EOF'\nprint('ran as Python')\nEOF")
    assert "%%bash" in result and "ran as Python" not in result
    assert (warm.project / "a.py").read_text() == "kept"
