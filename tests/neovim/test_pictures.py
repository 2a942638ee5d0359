"""A cell's pictures in the chat."""

import base64
import io
from pathlib import Path

import pytest
from PIL import Image

from support import logs
from support.neovim import BOTH_VERSIONS
from support.waiting import wait_for

FLAG = (
    "# Draw\nfrom PIL import Image\n"
    "flag = Image.new('RGB', (400, 200), 'red')\nflag.paste('blue', (0, 100, 400, 200))\nflag"
)


@pytest.fixture
def viewer(tmp_path):
    """The system's opener, which notes the file that it is given."""
    opener = tmp_path / "xdg-open"
    opener.write_text('#!/bin/sh\nprintf %s "$1" > "$0.new" && mv "$0.new" "$0.opened"\n')
    opener.chmod(0o755)
    return opener


@pytest.fixture
def nvim(neovim, viewer):
    return neovim(
        init=f"vim.o.termguicolors = true vim.env.PATH = '{viewer.parent}:' .. vim.env.PATH"
    )


def press_enter_on_the_path(nvim):
    nvim.lua("vim.cmd.stopinsert() vim.fn.win_gotoid(vim.fn.bufwinid('prime://chat'))")
    nvim.go_to("▣")
    nvim.keys("<CR>")


def opened(viewer):
    note = viewer.with_suffix(".opened")
    wait_for(note.exists, "the viewer")
    return Path(note.read_text())


@BOTH_VERSIONS
def test_a_picture_is_drawn_follows_the_width_and_opens(nvim, viewer, warm):
    def is_red_over_blue():
        screen = nvim.screen(colours=True)
        return 0 <= screen.find("38;2;255;0;0") < screen.find("48;2;0;0;255")

    nvim.cells(FLAG)
    nvim.sees("✓ Draw", "▣ ", "▀" * 46, "Done.")
    assert is_red_over_blue() and "▀" not in nvim.chat()
    nvim.command("colorscheme habamax")
    nvim.resize(160, 36)
    nvim.sees("▀" * 63, "Done.")
    wait_for(is_red_over_blue)

    press_enter_on_the_path(nvim)
    [entry] = warm.client.entries(nvim.session, "toolResult")
    assert [str(opened(viewer))] == entry["imagePaths"]

    viewer.write_text("#!/bin/sh\nexit 3\n")
    press_enter_on_the_path(nvim)
    nvim.chat_has("viewer could not open")


def test_a_log_that_names_no_picture_file_opens_a_copy(nvim, viewer, warm):
    Image.new("RGB", (20, 10), "red").save(file := io.BytesIO(), "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    result = logs.result("c", [{"type": "image", "mimeType": "image/png", "data": data}])
    result["message"]["details"] = {"pictures": ["/bin/sh"]}
    session = logs.install(warm, [logs.user("Draw"), logs.reply("", ("c", "plot()")), result])
    nvim.command(f"Prime attach {session}")
    wait_for(lambda: nvim.screen().count("▀" * 20) == 5, "all the rows of the picture")
    press_enter_on_the_path(nvim)
    assert opened(viewer).read_bytes() == file.getvalue()
