"""A cell's pictures in the chat."""

import base64
from pathlib import Path

import pytest

from support import logs
from support.model import cell
from support.waiting import wait_for

FLAG = cell(
    "# Draw\nfrom PIL import Image\n"
    "flag = Image.new('RGB', (400, 200), 'red')\nflag.paste('blue', (0, 100, 400, 200))\nflag"
)


@pytest.fixture
def viewer(tmp_path, terminal):
    """The system's opener, which notes the file that it is given."""
    opener = tmp_path / "xdg-open"
    opener.write_text('#!/bin/sh\nprintf %s "$1" > "$0.new" && mv "$0.new" "$0.opened"\n')
    opener.chmod(0o755)
    terminal.type(f"export COLORTERM=truecolor TMPDIR={tmp_path} PATH={tmp_path}:$PATH", "Enter")
    return opener


def opened(viewer):
    note = viewer.with_suffix(".opened")
    wait_for(note.exists, "the viewer")
    return Path(note.read_text())


def test_a_picture_is_drawn_and_opens_by_key_and_by_click(terminal, viewer, model, warm):
    model.script(FLAG, "Drawn.")
    terminal.run("prime-lsp Draw", "✓ Draw", "▀" * 40, "▣ ", "Drawn.", "○ idle")
    coloured = terminal.tmux("capture-pane", "-p", "-e")
    assert coloured.index("38;2;255;0;0") < coloured.index("48;2;0;0;255")

    terminal.press("Tab", "Up")
    terminal.see("Enter open")
    terminal.press("Enter")
    [entry] = warm.client.entries(model.requests[0].session_id, "toolResult")
    assert [str(opened(viewer))] == entry["imagePaths"]

    viewer.write_text("#!/bin/sh\nexit 3\n")
    terminal.type("\x1b[<0;9;8M\x1b[<0;9;8m")
    terminal.see("xdg-open failed with status 3")


@pytest.mark.parametrize("paths", [None, ["/bin/sh"]], ids=["no file", "a program"])
def test_a_log_without_a_file_of_the_picture_opens_a_copy(terminal, viewer, warm, paths):
    data = b"\x89PNG, cut short"
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}
    result = logs.result("c", [image])
    result["message"]["details"] = {"pictures": paths}
    session = logs.install(warm, [logs.user("Draw"), logs.reply("", ("c", "plot()")), result])
    terminal.run(f"prime-lsp attach {session}", "▣ Picture")
    terminal.press("Tab", "Enter")
    assert opened(viewer).read_bytes() == data
