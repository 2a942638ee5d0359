import re
import subprocess
import sys

from support.neovim import PLUGIN


def test_the_lua_types_are_those_of_the_server(tmp_path):
    fresh = tmp_path / "protocol.lua"

    subprocess.run([sys.executable, PLUGIN / "scripts" / "generate_protocol.py", fresh], check=True)

    committed = (PLUGIN / "lua" / "prime" / "protocol.lua").read_text()
    assert committed == fresh.read_text(), "Run clients/neovim/scripts/generate_protocol.py"


def test_every_type_that_the_plugin_names_is_declared():
    source = "".join(path.read_text() for path in PLUGIN.rglob("*.lua"))

    declared = re.findall(r"---@(?:class|alias) (prime\.\w+)", source)

    assert set(re.findall(r"prime\.[A-Z]\w*", source)) == set(declared)
