"""No call changes a file's encoding, or leaves two in one file."""

import pytest

from support.changes import Paused, commit, files, lay_out, review
from support.editor import Editor
from support.lsp import LspError
from support.model import cell

pytestmark = pytest.mark.quick

# Each of the East Asian ones has a character whose bytes are also valid UTF-8.
FOREIGN = {
    "gbk": "# 一\n# 中文\nx = 1\n",
    "shift_jis": "# ﾂｱ\n# 表示\nx = 1\n",
    "euc_kr": "# 치\n# 한글\nx = 1\n",
    "latin_1": "# ©\nx = 1\n",
    "utf_16": "# 中文\nx = 1\n",
    "utf_16_le": "# é\nx = 1\n",
}
SPOILERS = [
    "edit(p, 'x = 1', 'x = \"中文\"')",
    "write(p, await read(p) + '# 中文\\n')",
    "write(p, (await read(p)).replace('#', '//', 1))",
    "write(p, (await read(p)).replace('\\n', '\\r\\n'))",
    "write(p, '# 中文\\n')",
    "write(p, '\\ufeffx = 1\\n')",
]


def attempt(name, call):
    return f"p = {name!r}\ntry: await {call}\nexcept HostError as error: print(error)\n"


@pytest.mark.parametrize("is_open", [False, True])
def test_a_change_that_needs_an_unknown_encoding_is_refused(warm, is_open):
    stored = {name: text.encode(name) for name, text in FOREIGN.items()}
    calls = [(name, call) for name in stored for call in SPOILERS]
    calls += [
        ("shift_jis", "edit(p, '\\\\', '/')"),
        ("one line", "write(p, 'x\\n' + await read(p))"),
    ]
    stored["one line"] = "中文".encode("utf-16")
    lay_out(warm.project, stored)
    if is_open:
        editor = Editor(warm)
        for name in stored:
            editor.open(name)
    [output] = warm.cells("".join(attempt(*call) for call in calls))
    assert {name: (warm.project / name).read_bytes() for name in stored} == stored
    assert output.count("; use open()") == len(calls)


def test_ascii_lines_can_be_changed_among_foreign_ones(warm):
    names = ["gbk", "shift_jis", "euc_kr", "latin_1"]
    lay_out(warm.project, {name: FOREIGN[name].encode(name) for name in names})
    [output] = warm.cells(
        f"for p in {names}:\n    await edit(p, '1', '2')\n"
        "    await write(p, await read(p) + 'y\\n')"
    )
    for name in names:
        assert (warm.project / name).read_text(name) == FOREIGN[name].replace("1\n", "2\ny\n")
    assert "[Not UTF-8: gbk, shift_jis, euc_kr, latin_1." in output


def test_undo_does_not_put_utf_8_into_a_file_converted_since(warm):
    file = warm.project / "a.txt"
    file.write_text("中文\n\n汉字\n")
    warm.cells("await edit('a.txt', '汉字', 'words')")
    file.write_text("中文\n\nwords\n", "gbk")
    with pytest.raises(LspError, match="two encodings"):
        review(warm, "undo")
    assert file.read_text("gbk") == "中文\n\nwords\n"


def test_a_conversion_is_undone_whole_or_not_at_all(warm):
    file = warm.project / "a.txt"
    file.write_text("中文\n\n汉字\n", "gbk")
    warm.cells("text = open('a.txt', encoding='gbk').read()\nopen('a.txt', 'w').write(text)")
    first, _ = files(warm)["a.txt"]["hunks"]
    with pytest.raises(LspError, match="two encodings"):
        review(warm, "undo", hunkId=first["id"])
    assert review(warm, "undo")["refused"] == []
    assert file.read_text("gbk") == "中文\n\n汉字\n"


def test_a_merge_does_not_join_two_encodings(warm):
    commit(warm, {"a.txt": "a\n\nb\n"})
    warm.model.script(cell("await edit('a.txt', 'a', 'é')"), "Edited.", when="Accent")
    warm.model.respond("Noted.")
    warm.cells("child = await rlm('Accent it.', isolate=True)\nawait child.result()")
    (warm.project / "a.txt").write_text("a\n\nü\n", "latin_1")
    [output] = warm.cells("(await child.merge()).conflicts", session=warm.session)
    assert "encoding" in output
    assert (warm.project / "a.txt").read_text("latin_1") == "a\n\nü\n"


def test_a_save_in_another_encoding_during_a_cell_is_not_converted_by_undo(warm):
    file = warm.project / "a.txt"
    file.write_text("中文\n", "gbk")
    buffer = Editor(warm, charset="gbk").open("a.txt")
    paused = Paused(warm, "!touch other")
    buffer.type("汉字\n")
    buffer.save()
    paused.finish()
    review(warm, "undo")
    assert file.read_bytes() == "中文\n汉字\n".encode("gbk")


@pytest.mark.parametrize("stored", ["a\n", "a\né\n"])
def test_an_editor_that_saves_in_another_encoding_is_given_only_ascii(warm, stored):
    file = warm.project / "a.txt"
    file.write_text(stored)
    buffer = Editor(warm, charset="latin_1").open("a.txt")
    buffer.type("typed\n", at=0)
    [output] = warm.cells("await edit('a.txt', 'a', 'ü')")
    assert "latin_1" in output
    assert file.read_text() == stored
