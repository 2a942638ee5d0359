"""`PRIME_LSP_FAULTS=500 tests/run tests/faults -rP` is the long one. `PRIME_LSP_SEED` varies it."""

import os
from collections import Counter

import pytest

from prime_lsp.sessions.log import SessionLog
from support.campaign import Campaign
from support.prime import Prime
from support.waiting import wait_for

FAULTS = int(os.environ.get("PRIME_LSP_FAULTS", "21"))
SEED = int(os.environ.get("PRIME_LSP_SEED", "1"))


@pytest.mark.timeout(240 + 20 * FAULTS)
def test_nothing_acknowledged_is_lost_or_doubled(tmp_path, model):
    prime = Prime(tmp_path, model)
    prime.expect_in_log("died")
    campaign = Campaign(prime, SEED)
    try:
        campaign.run(FAULTS)
        changes = prime.client("prime.changes", sessionId=campaign.root)["changes"]
        agents = prime.sessions()
        for agent in agents:
            assert prime.client("prime.tree", sessionId=agent["sessionId"])["nodes"]
    finally:
        prime.close()
    began, edited, sent = (
        [number for number, _ in campaign.noted(what)] for what in ("began", "edited", "sent")
    )
    print(f"{dict(campaign.thrown)}: {len(began)} cells, {len(edited)} edits, {len(sent)} messages")

    assert campaign.thrown.total() == FAULTS
    assert len(began) == len(set(began))
    lines = Counter((prime.project / "shared.txt").read_text().split())
    assert set(lines.values()) == {1} and set(edited) <= set(lines)
    hunks = (hunk for change in changes for file in change["files"] for hunk in file["hunks"])
    recorded = Counter(line for hunk in hunks for line in hunk["added"])
    assert {line: recorded[line] for line in edited if recorded[line] != 1} == {}
    delivered = campaign.delivered()
    assert [text for text in sent + campaign.prompts if delivered[text] != 1] == []
    assert [text for text in began if delivered[text] > 1] == []
    assert campaign.invalid == []
    for agent in agents:
        assert SessionLog.open(prime.log_path(agent["sessionId"])).damaged == []
    wait_for(lambda: not prime.processes(), "every process to end")
