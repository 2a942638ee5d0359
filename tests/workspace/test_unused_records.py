"""The records of sessions that nobody uses leave the daemon's memory."""

import time
import weakref

import pytest

from prime_lsp.settings.paths import Paths
from prime_lsp.workspace.history.change_log import ChangeLogs, Line

pytestmark = [pytest.mark.quick, pytest.mark.anyio]


async def test_a_log_is_let_go_once_it_is_unused_and_on_disk_and_comes_back_whole(tmp_path):
    logs = ChangeLogs(Paths(tmp_path, tmp_path))
    for session in ("used", "unused", "unwritten"):
        logs.add(session, Line(commits=[session]))
    (blocked := tmp_path / "changes" / "unwritten.jsonl").unlink()
    blocked.mkdir()
    logs.add("unwritten", Line(commits=["more"]))
    held, since = weakref.ref(logs["unused"]), time.time()
    await logs.load("used")

    assert logs.close_unused(since) == {"unused"} and held() is None
    assert [line.commits for line in logs["unused"].others] == [["unused"]]
