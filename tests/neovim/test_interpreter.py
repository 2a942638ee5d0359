"""The interpreter that a language server is set to goes with each prompt."""

import json
import venv

from support.neovim import BOTH_VERSIONS
from support.programs import program

PREFIX = "import sys\nprint(sys.prefix)"


def start_client(nvim, name, root, python):
    """Any real server will do, since the setting is read from Neovim's client."""
    options = {"name": name, "root_dir": str(root), "cmd": [program("jedi-language-server")]}
    options["settings"] = {"python": {"pythonPath": python}}
    nvim.lua("vim.lsp.start(..., { attach = false })", options)
    nvim.until(f"#vim.lsp.get_clients({{ name = {json.dumps(name)} }}) == 1")


@BOTH_VERSIONS
def test_cells_run_on_the_interpreter_of_the_nearest_root(neovim, prime):
    project = prime.project
    nvim = neovim(prime=prime, files={".gitignore": "envs/\n", "sub/a.py": ""})
    for name in ("first", "second"):
        venv.create(project / "envs" / name, symlinks=True)
    start_client(nvim, "above", project.parent, "/above/bin/python")
    start_client(nvim, "below", project / "sub", "/below/bin/python")
    start_client(nvim, "pyright", project, "envs/first/bin/python")
    assert str(project / "envs/first") in nvim.cells(PREFIX)[0]

    nvim.lua(
        "vim.lsp.get_clients({ name = 'pyright' })[1].settings = { python = { pythonPath = ... } }",
        str(project / "envs/second/bin/python"),
    )
    assert str(project / "envs/second") in nvim.cells(PREFIX)[0]
