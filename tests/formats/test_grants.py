"""The file that holds a project's `always` answers."""

from pathlib import Path

import pytest

from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.grants import load_grants
from prime_lsp.supervision.access import Need

pytestmark = pytest.mark.quick


def test_version_1_opens_whole():
    stored = load_grants(Path(__file__).with_name("examples") / "grants" / "version-1.json")
    needs = [
        Need("host", "docs.example", "docs.example"),
        Need("write", "/home/user/datasets/a/b", "/home/user/datasets/a"),
        Need("credentials", "/home/user/.gnupg/pubring.kbx", "/home/user/.gnupg"),
    ]
    assert stored.remotes == ["forge.example"]
    assert [[g.covers(n) for n in needs].index(True) for g in stored.always] == [0, 1, 2]


@pytest.mark.parametrize("content", ['{"version": 2}', '{"vers'])
def test_a_file_that_cannot_be_read_is_named(tmp_path, content):
    (file := tmp_path / "grants.json").write_text(content)
    with pytest.raises(SettingsError, match=r"grants\.json is damaged, or from a newer"):
        load_grants(file)
