"""The check that fails a test which leaves an error in Neovim."""

import pytest

from support.neovim import BOTH_VERSIONS, Neovim

LOUD_SERVER = "vim.lsp.start({ cmd = { 'sh', '-c', 'echo boom >&2; exec cat >/dev/null' } })"
LOG = "table.concat(vim.fn.readfile(require('vim.lsp.log').get_filename()))"


@BOTH_VERSIONS
def test_errors_in_the_messages_and_the_lsp_log_are_found_unless_expected(prime, oldest):
    with pytest.raises(AssertionError) as found, Neovim(prime, oldest=oldest) as nvim:
        nvim.expects_error("E492")
        nvim.lua(LOUD_SERVER)
        nvim.until(f"select(2, pcall(function() return {LOG} end)):find('boom')")
        nvim.command("nonsense")
        nvim.command("cnext")
        nvim.lua("vim.schedule(function() vim.notify('no number', vim.log.levels.ERROR) end)")
        nvim.sees("no number")
    heading, *errors = str(found.value).splitlines()
    assert heading == "Neovim has errors:"
    for text, count in {"E42": 1, "no number": 1, "boom": 1, "E492": 0}.items():
        assert sum(text in error for error in errors) == count, errors
