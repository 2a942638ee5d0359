"""The interpreter that is chosen in the window goes with each prompt."""

import json
import venv
import zipfile

import pytest

from support.changes import commit
from support.model import cell
from support.waiting import wait_for

MANIFEST = {
    "name": "python",
    "publisher": "ms-python",
    "version": "0.0.0",
    "engines": {"vscode": "^1.106.0"},
    "extensionKind": ["workspace"],
    "activationEvents": ["onCommand:standIn.select"],
    "main": "./main.js",
}
# The real extension is only in a marketplace. This has the part of its API that we call.
STAND_IN = """
const vscode = require("vscode");
exports.activate = () => {
  let selected = "python";
  vscode.commands.registerCommand("standIn.select", (path) => void (selected = path));
  const getActiveEnvironmentPath = (resource) => {
    if (!selected || !vscode.workspace.getWorkspaceFolder(resource)) throw new Error("Not ready.");
    return { id: selected, path: selected };
  };
  return { environments: { getActiveEnvironmentPath } };
};
"""


@pytest.fixture
def python_extension(window, tmp_path):
    """Installs the stand-in when called. It stays inactive until `standIn.select`."""

    def install():
        with zipfile.ZipFile(tmp_path / "python.vsix", "w") as package:
            package.writestr("extension/package.json", json.dumps(MANIFEST))
            package.writestr("extension/main.js", STAND_IN)
        window.api(
            """async (path) => void await vscode.commands.executeCommand(
              "workbench.extensions.installExtension", vscode.Uri.file(path))""",
            str(tmp_path / "python.vsix"),
        )
        wait_for(lambda: window.api("() => !!vscode.extensions.getExtension('ms-python.python')"))

    yield install
    # Once active, it lasts as long as the window, where it must select nothing for later tests.
    if window.api("() => !!vscode.extensions.getExtension('ms-python.python')?.isActive"):
        window.command("standIn.select", "python")
    window.command("workbench.extensions.uninstallExtension", "ms-python.python")


def test_the_python_extension_counts_once_it_answers_and_else_the_setting(
    window, prime, model, python_extension
):
    def prefix():
        model.script(cell("import sys\nprint(sys.prefix)"), "Done.")
        window.ask("Which Python?")
        return model.requests[-1].last

    first, second = (prime.project / "envs" / name for name in ("first", "second"))
    setting = "${workspaceFolder}/envs/first"
    commit(prime, {".gitignore": "envs/\n"})
    for folder in (first, second):
        venv.create(folder, symlinks=True)
    commit(prime, {".vscode/settings.json": json.dumps({"python.defaultInterpreterPath": setting})})
    read = "() => vscode.workspace.getConfiguration('python').get('defaultInterpreterPath')"
    wait_for(lambda: window.api(read) == setting)
    assert str(first) in prefix()

    python_extension()
    assert str(first) in prefix()
    window.command("standIn.select", str(second / "bin" / "python"))
    assert str(second) in prefix()
    window.command("standIn.select", "")
    assert str(first) in prefix()
