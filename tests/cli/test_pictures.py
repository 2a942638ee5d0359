"""A cell's pictures under `-p`, and `prime-lsp picture`."""

import base64
import io
import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

from support.model import cell
from support.terminal import open_terminal

FLAG = cell(
    "# Draw\nfrom PIL import Image\n"
    "flag = Image.new('RGB', (400, 200), 'red')\nflag.paste('blue', (0, 100, 400, 200))\nflag"
)
NOISE = cell(
    "import random\nfrom PIL import Image\n"
    "Image.frombytes('RGB', (90, 60), random.Random(1).randbytes(90 * 60 * 3))"
)


def on_terminal(prime, *arguments, **variables):
    """Standard output, and the bytes of standard error, which is a terminal of that kind."""
    ours, theirs = pty.openpty()
    known = ("TERM", "COLORTERM", "NO_COLOR", "LC_TERMINAL", "TMUX", "STY", "NVIM", "ZELLIJ")
    env = {name: value for name, value in prime.env.items() if not name.startswith(known)}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": theirs}
    command = [prime.command, *arguments]
    with subprocess.Popen(command, cwd=prime.project, env=env | variables, **streams) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while data := terminal.read(65536):
                shown += data
        return process.stdout.read().decode(), shown.decode()


def path_in(text):
    [path] = re.findall(r"Picture: (/\S+)", text)
    return Path(path)


@pytest.mark.quick
def test_without_a_terminal_the_path_goes_to_standard_error(warm, model):
    model.script(FLAG, "Drawn.", "Nothing new.")
    done = warm.run("-p", "Draw")
    assert (done.stdout, done.stderr) == ("Drawn.\n", f"Picture: {path_in(done.stderr)}\n")
    with Image.open(path_in(done.stderr)) as picture:
        assert picture.size == (400, 200)
    assert warm.run("-p", "-c", "Go on").stderr == ""


def test_json_mode_stays_json_on_a_terminal_with_graphics(warm, model):
    model.script(FLAG, "Drawn.")
    warm.client("prime.help")
    printed, shown = on_terminal(warm, "--mode", "json", "Draw", TERM="xterm-kitty")
    entries = [json.loads(line).get("entry", {}) for line in printed.splitlines()]
    assert shown == "" and any(entry.get("imagePaths") for entry in entries)


@pytest.mark.parametrize(
    ("variables", "sequence"),
    [
        ({"TERM": "xterm-kitty"}, r"\x1b_G[^;]*q=2,m=[01];([\w+/=]{1,4096})\x1b\\"),
        ({"TERM_PROGRAM": "WezTerm"}, r"\x1b]1337;File=inline=1:([\w+/=]+)\a"),
    ],
    ids=["kitty", "iterm"],
)
def test_a_terminal_with_graphics_is_sent_every_pixel(warm, model, variables, sequence):
    model.script(NOISE, "Drawn.")
    warm.client("prime.help")
    printed, shown = on_terminal(warm, "-p", "Draw", **variables)
    sent = io.BytesIO(base64.b64decode("".join(re.findall(sequence, shown))))
    with Image.open(sent) as drawn, Image.open(path_in(shown)) as stored:
        assert (drawn.format, drawn.tobytes()) == ("PNG", stored.tobytes())
    assert printed == "Drawn.\n"


def test_a_terminal_without_colours_gets_the_path_alone(warm, model):
    model.script(FLAG, "Drawn.")
    warm.client("prime.help")
    _, shown = on_terminal(warm, "-p", "Draw", TERM="vt100")
    assert path_in(shown).exists() and "▀" not in shown


def test_tmux_gets_half_blocks_even_inside_kitty(warm, model):
    model.script(FLAG, "Drawn.")
    with open_terminal(warm) as terminal:
        terminal.shell()
        line = "TERM=xterm-kitty COLORTERM=truecolor prime-lsp -p Draw"
        terminal.run(line, "✓ Draw", "▀" * 60, "Picture: /", "Drawn.")
        coloured = terminal.tmux("capture-pane", "-p", "-e", "-S", "-")
    assert coloured.index("38;2;255;0;0") < coloured.index("48;2;0;0;255")


@pytest.mark.quick
def test_cells_are_upright_on_white_and_a_broken_file_is_refused(prime):
    picture = Image.new("RGBA", (2, 2), (0, 0, 0, 0))
    picture.putpixel((1, 0), (255, 0, 0, 255))
    picture.save(prime.project / "dot.png")
    white, red = [255, 255, 255], [255, 0, 0]
    cells = json.loads(prime.run("picture", "dot.png", "--cells", "80", "24").stdout)
    assert cells == [[[white, white], [red, white]]]

    (prime.project / "broken.png").write_bytes(b"\x89PNG\x1b[2J")
    for name, reason in (("broken.png", "cannot be read"), ("dot.png", "needs a terminal")):
        done = prime.run("picture", name)
        assert (done.returncode, done.stdout) == (1, "") and reason in done.stderr
