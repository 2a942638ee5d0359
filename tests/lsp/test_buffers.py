"""How `read()`, `edit()` and `write()` treat a file that an editor has open."""

import json
import os
import random
import signal
import threading

import pytest

from support.editor import BOM, Editor
from support.waiting import wait_for

APPLY = "workspace/applyEdit"

either_kind = pytest.mark.parametrize("plugin", [True, False], ids=["plugin", "plain"])


def opened(editor, data=b"a\nb\nc\n", name="f.txt"):
    (editor.cwd / name).write_bytes(data)
    return editor.open(name)


@pytest.mark.quick
def test_with_a_plugin_the_smallest_edit_is_applied_and_saved_with_the_unsaved_text(warm):
    editor = Editor(warm)
    buffer = opened(editor)
    buffer.type("mine\n", at=0)
    seen, after = warm.cells("print(await read('f.txt'))", "await edit('f.txt', 'b', 'B')\n!cat f*")
    assert seen.split() == ["mine", "a", "b", "c"]
    assert after.split()[:4] == ["mine", "a", "B", "c"]
    assert buffer.text == buffer.path.read_text() == "mine\na\nB\nc\n"
    assert not buffer.dirty
    [request] = editor.asked(APPLY)
    line = {"start": {"line": 2, "character": 0}, "end": {"line": 3, "character": 0}}
    assert request["edit"]["documentChanges"] == [
        {
            "textDocument": {"uri": buffer.uri, "version": 2},
            "edits": [{"range": line, "newText": "B\n"}],
        }
    ]
    buffer.type("more\n")
    buffer.save()
    assert not editor.save_warnings


@pytest.mark.quick
def test_an_edit_of_a_saved_buffer_asks_for_its_text_once(warm):
    editor = Editor(warm)
    buffer = opened(editor)
    warm.cells("await edit('f.txt', 'b', 'B')")
    assert buffer.text == buffer.path.read_text() == "a\nB\nc\n"
    edit = [method for method, _ in editor.requests if method != "prime/language"]
    assert edit[:3] == ["prime/buffer", APPLY, "prime/save"]


@pytest.mark.parametrize("old", ["b", "mine"])
def test_an_edit_sees_typing_that_the_editor_has_not_reported(warm, old):
    editor = Editor(warm)
    buffer = opened(editor)
    buffer.text = "mine\n" + buffer.text
    warm.cells(f"await edit('f.txt', {old!r}, 'X')")
    assert buffer.text == buffer.path.read_text() == "mine\na\nb\nc\n".replace(old, "X")


@pytest.mark.quick
def test_a_plain_editor_gets_the_edit_and_no_custom_message(warm):
    editor = Editor(warm, plugin=False)
    buffer = opened(editor)
    buffer.type("mine\n", at=0)
    warm.cells("await edit('f.txt', 'b', 'B')", "await edit('f.txt', 'c', 'C')")
    assert buffer.text == buffer.path.read_text() == "mine\na\nB\nC\n"
    assert [method for method, _ in editor.requests] == [APPLY, APPLY]


def test_a_closed_file_is_written_and_not_opened(warm):
    editor = Editor(warm)
    buffer = opened(editor)
    buffer.type("thrown away")
    buffer.close()
    warm.cells("await edit('f.txt', 'b', 'B')")
    assert buffer.path.read_text() == "a\nB\nc\n"
    assert not editor.asked(APPLY)
    assert not editor.asked("window/showDocument")


STYLES = {
    "crlf": (b"a\r\nb\r\n", "a\nb", "A\nB", b"A\r\nB\r\n"),
    "bom": (BOM + b"a\nb\n", "a", "A", BOM + b"A\nb\n"),
    "mixed": (b"a\r\nb\nc\r\n", "a", "A", b"A\r\nb\nc\r\n"),
    "unterminated": ("a\n😀é".encode(), "é", "é\nz", "a\n😀é\nz".encode()),
    "emoji": ("😀😁".encode(), "😁", "x😁", "😀x😁".encode()),
    "form feed": ("a\x0cb\u2028\nc\n".encode(), "c", "C", "a\x0cb\u2028\nC\n".encode()),
    "é #1": (b"", "", "a\n", b"a\n"),
}


@either_kind
@pytest.mark.parametrize("encoding", ["utf-16", "utf-8"])
def test_an_open_file_keeps_its_style(warm, plugin, encoding):
    editor = Editor(warm, plugin, encoding)
    buffers = {name: opened(editor, case[0], name) for name, case in STYLES.items()}
    warm.cells("\n".join(f"await edit{(name, *case[1:3])!r}" for name, case in STYLES.items()))
    for name, buffer in buffers.items():
        expected = STYLES[name][3]
        assert buffer.path.read_bytes() == expected, name
        assert buffer.text == expected.decode("utf-8-sig"), name


def test_an_editor_that_hides_crlf_is_sent_none_and_the_file_keeps_it(warm):
    buffer = opened(Editor(warm, plugin=False, hides_crlf=True), b"a\r\nb\r\n")
    buffer.type("mine\n")
    warm.cells("await edit('f.txt', 'a', 'A\\nx')")
    assert buffer.text == "A\nx\nb\nmine\n"
    assert buffer.path.read_bytes() == b"A\r\nx\r\nb\r\nmine\r\n"


def test_a_byte_that_is_not_utf8_survives_or_the_edit_is_refused(warm):
    buffer = opened(Editor(warm), b"# \xa9\nx=1\n")
    warm.cells("await edit('f.txt', 'x=1', 'x=2')")
    assert buffer.text.endswith("x=2\n")
    buffer.type("mine")
    [output] = warm.cells("await edit('f.txt', 'x=2', 'x=3')")
    assert "is not UTF-8" in output
    assert buffer.path.read_bytes() == b"# \xa9\nx=2\n"


def test_half_an_emoji_in_a_buffer_does_not_put_it_out_of_step(warm):
    editor = Editor(warm, plugin=False)
    buffer = opened(editor, b"ab\n")
    for version, (at, text) in enumerate([(1, "\ud83d"), (3, "!")], start=2):
        place = {end: {"line": 0, "character": at} for end in ("start", "end")}
        document = {"uri": buffer.uri, "version": version}
        change = {"textDocument": document, "contentChanges": [{"range": place, "text": text}]}
        editor.notify("textDocument/didChange", change)
    editor.sync()
    assert warm.cells("print(await read('f.txt'))")[0].strip() == "a\ufffdb!"


def test_a_buffer_that_was_opened_through_a_link_is_found(warm):
    (warm.project / "real.txt").write_text("a\n")
    (warm.project / "link.txt").symlink_to("real.txt")
    buffer = Editor(warm).open("link.txt")
    buffer.type("mine\n")
    warm.cells("await edit('real.txt', 'a', 'A')")
    assert buffer.text == (warm.project / "real.txt").read_text() == "A\nmine\n"


@either_kind
def test_a_buffer_with_no_file_yet_can_be_edited(warm, plugin):
    buffer = Editor(warm, plugin).open("new/f.txt")
    buffer.type("mine\n")
    warm.cells("await edit('new/f.txt', 'mine', 'ours')")
    assert buffer.text == buffer.path.read_text() == "ours\n"


@either_kind
def test_a_stale_buffer_is_never_written_over_a_newer_file(warm, plugin):
    editor = Editor(warm, plugin)
    clean, dirty, clashing = (opened(editor, name=name) for name in ("clean", "dirty", "clashing"))
    dirty.replace("a", "mine")
    clashing.replace("c", "mine")
    for buffer in (clean, dirty, clashing):
        buffer.path.write_text("a\nb\nnewer\n")
    outputs = warm.cells(
        *(f"await edit({name!r}, 'b', 'B')" for name in ("clean", "dirty", "clashing"))
    )
    assert clean.text == clean.path.read_text() == "a\nB\nnewer\n"
    assert dirty.text == dirty.path.read_text() == "mine\nB\nnewer\n"
    assert (clashing.text, clashing.path.read_text()) == ("a\nb\nmine\n", "a\nb\nnewer\n")
    assert "in the same lines as the unsaved text" in outputs[2]
    assert not editor.save_warnings
    assert "mine\nb\nc\n" in [copy.read_text() for copy in (warm.home / "unsaved").iterdir()]


@either_kind
def test_typing_that_overtakes_an_edit_is_kept_and_the_edit_is_made_anew(warm, plugin):
    editor = Editor(warm, plugin)
    buffer = opened(editor)
    editor.once(APPLY, lambda params, usual: buffer.type("mine\n", 0, wait=False) or usual(params))
    warm.cells("await edit('f.txt', 'b', 'B')")
    assert buffer.text == buffer.path.read_text() == "mine\na\nB\nc\n"


def test_typing_between_the_edit_and_its_save_is_kept(warm):
    editor = Editor(warm)
    buffer = opened(editor)
    editor.once("prime/save", lambda params, usual: buffer.type("mine\n") or usual(params))
    warm.cells("await edit('f.txt', 'b', 'B')")
    assert buffer.text == buffer.path.read_text() == "a\nB\nc\nmine\n"


def test_an_editor_that_skips_an_edit_and_says_applied_is_not_believed(warm):
    editor = Editor(warm, plugin=False)
    buffer = opened(editor)
    editor.once(APPLY, lambda params, usual: buffer.type("mine\n") or {"applied": True})
    [output] = warm.cells("await edit('f.txt', 'b', 'B')")
    assert "did not take the change" in output
    assert (buffer.text, buffer.path.read_text()) == ("a\nb\nc\nmine\n", "a\nb\nc\n")


def test_what_the_editor_will_not_do_is_raised_in_the_cell(warm):
    editor = Editor(warm)
    buffer = opened(editor)
    edit = "await edit('f.txt', 'b', 'B')"

    editor.once(APPLY, lambda *_: {"applied": False, "failureReason": "it is locked"})
    assert "(it is locked)" in warm.cells(edit)[0]
    assert len(editor.asked(APPLY)) == 1

    usual = editor.answers[APPLY]
    editor.answers[APPLY] = lambda params: buffer.type("x") or usual(params)
    assert "The user is typing" in warm.cells(edit)[0]
    editor.answers[APPLY] = usual

    editor.once("prime/save", lambda *_: {"ok": False, "reason": "the disk is full"})
    assert "could not be saved (the disk is full)" in warm.cells(edit)[0]
    assert (buffer.text, buffer.path.read_text()) == ("a\nB\nc\nxxxxxx", "a\nb\nc\n")


def test_an_editor_that_does_not_answer_holds_a_cell_only_until_the_deadline(warm):
    """Three editors at once, since each deadline has to pass."""
    mute, deaf, suspended = (Editor(warm) for _ in range(3))
    buffers = [opened(e, name=str(n)) for n, e in enumerate((mute, deaf, suspended))]
    over = threading.Event()
    mute.once(APPLY, lambda params, usual: usual(params) and over.wait())
    deaf.once(APPLY, lambda params, usual: over.wait())
    suspended.process.send_signal(signal.SIGSTOP)
    [output] = warm.cells(
        "import asyncio, json\n"
        "jobs = [*(edit(name, 'b', 'B') for name in '012'), read('2')]\n"
        "print(json.dumps([*map(str, await asyncio.gather(*jobs, return_exceptions=True))]))"
    )
    assert "within 3 s" in warm.cells("await edit('2', 'b', 'B')")[0]
    suspended.process.send_signal(signal.SIGCONT)
    applied, ignored, stopped, seen = json.loads(output.splitlines()[0])
    assert (applied, seen) == ("None", "a\nb\nc\n")
    assert "did not answer in time" in ignored
    assert "may be suspended" in stopped
    assert [len(editor.asked(APPLY)) for editor in (mute, deaf)] == [1, 1]
    assert [b.path.read_text() for b in buffers] == ["a\nB\nc\n", "a\nb\nc\n", "a\nb\nc\n"]

    suspended.sync()
    warm.cells("await edit('2', 'b', 'B')")
    assert buffers[2].text == "a\nB\nc\n"


def test_a_read_takes_the_last_reported_text_of_an_editor_that_waits_at_a_prompt(warm):
    editor = Editor(warm)
    opened(editor).type("mine\n")
    editor.once("prime/buffer", lambda *_: threading.Event().wait())
    assert warm.cells("print(await read('f.txt'))")[0].split() == ["a", "b", "c", "mine"]


@pytest.mark.parametrize("moment", [APPLY, "prime/save"])
def test_an_editor_that_dies_in_mid_edit_leaves_the_edit_and_its_unsaved_text(warm, moment):
    editor = Editor(warm)
    buffer = opened(editor)
    buffer.type("mine\n")
    editor.once(moment, lambda *_: editor.close() or threading.Event().wait())
    [output] = warm.cells("await edit('f.txt', 'b', 'B')\nprint('went on')")
    assert output.startswith("went on")
    assert buffer.path.read_text() == "a\nB\nc\nmine\n"


def test_of_several_editors_the_one_with_unsaved_text_writes_and_else_the_last_used(warm):
    one, other = Editor(warm), Editor(warm, encoding="utf-8")
    first = opened(one)
    first.type("mine\n")
    second = other.open("f.txt")

    warm.cells("await edit('f.txt', 'a', 'A')")
    assert [len(editor.asked(APPLY)) for editor in (one, other)] == [1, 0]
    assert first.text == second.text == "A\nb\nc\nmine\n"

    second.close()
    second = other.open("f.txt")
    warm.cells("await edit('f.txt', 'b', 'B')")
    assert [len(editor.asked(APPLY)) for editor in (one, other)] == [1, 1]

    first.type("first\n", at=0)
    second.type("second\n")
    warm.cells("await edit('f.txt', 'c\\nm', 'C\\nm')")
    assert second.text == second.path.read_text() == "A\nB\nC\nmine\nsecond\n"
    assert first.text == "first\n" + second.text
    first.save()
    assert not one.save_warnings + other.save_warnings


def test_unsaved_text_is_known_to_the_daemon_that_follows_a_crash(prime):
    editor = Editor(prime)
    buffer = opened(editor)
    buffer.type("early\n")
    crashed = prime.status()["daemon"]["pid"]
    os.kill(crashed, signal.SIGKILL)
    buffer.type("late\n", wait=False)
    wait_for(lambda: (prime.status()["daemon"] or {}).get("pid") not in (None, crashed), "a daemon")
    editor.sync()
    prime.cells("await edit('f.txt', 'b', 'B')")
    assert buffer.text == buffer.path.read_text() == "a\nB\nc\nearly\nlate\n"


@pytest.mark.parametrize(
    ("plugin", "encoding", "ending"),
    [
        (True, "utf-8", "\n"),
        (False, "utf-16", "\r\n"),
        (False, "utf-8", "\n"),
        (False, "utf-32", "\n"),
    ],
)
def test_server_and_editor_agree_after_any_typing_and_any_edit(warm, plugin, encoding, ending):
    rng = random.Random(f"{encoding}{plugin}")

    def some(most):
        pieces = ["a", "é", "語", "😀", "e\u0301", "\x0c", "\u2028", "\x85", " ", "\n", "\n"]
        return "".join(rng.choices(pieces, k=rng.randrange(most)))

    def styled(text):
        return text.replace("\n", ending)

    editor, plans = Editor(warm, plugin, encoding), {}
    for name in map(str, range(40)):
        text = "\n" + some(30)
        buffer = opened(editor, BOM * rng.randrange(2) + styled(text).encode(), name)
        for _ in range(15):
            (start, end), typed = sorted(rng.choices(range(1, len(text) + 1), k=2)), some(8)
            at, over = len(styled(text[:start])), len(styled(text[start:end]))
            buffer.type(styled(typed), at, over, wait=False)
            text = text[:start] + typed + text[end:]
        start, end = sorted(rng.choices(range(len(text) + 1), k=2))
        plans[name] = (text, text[:start] + some(8) + text[end:])
    editor.sync()
    [output] = warm.cells(
        f"for name, (old, new) in {plans!r}.items():\n"
        "    assert await read(name) == old, name\n"
        "    await write(name, new)\n"
        "print('agreed')"
    )
    assert output.startswith("agreed")
    for buffer in editor.buffers.values():
        expected = styled(plans[buffer.path.name][1])
        assert buffer.text == buffer.path.read_bytes().decode("utf-8-sig") == expected
