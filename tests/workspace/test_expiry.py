"""A session that never rests holds only the changes of the last `changes.keep_days`."""

import math
from datetime import UTC, datetime, timedelta

import pytest

from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.stored.changes import Changed, Delta, Marked, Netted, Version
from prime_lsp.settings.paths import Paths
from prime_lsp.workspace.history.change_log import ChangeLogs, Line
from prime_lsp.workspace.history.ledger import Ledgers
from support.changes import pending, review
from support.waiting import wait_for

DAY = 86_400
NEWEST = 200


def on(day):
    return timestamp(datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day))


def delta(name, day):
    after = Version(mode=0o100644, size=1, digest=None)
    return Delta(id=name, timestamp=on(day), uri=f"file:///p/{name}", before=None, after=after)


class Records:
    def __init__(self, folder, days=30):
        self.logs = ChangeLogs(Paths(folder, folder), lambda: days * DAY)
        self.ledgers = Ledgers(self.logs)

    def change(self, name, day):
        made = Changed(
            id=name, entry_id=name, timestamp=on(day), root="/p", deltas=(delta(name, day),)
        )
        self.logs.put("root", made, [])

    def goes_on(self, day, count=NEWEST):
        for number in range(count):
            self.change(f"day{day}-{number}", day)
        return self.ledgers.expire("root")

    def mark(self, day, *parts):
        self.logs.add("root", Line(review=Marked(timestamp=on(day), mark="kept", parts=parts)))

    def net(self, name, *replaces):
        netted = Netted(change_id=name, delta=delta(f"{name}~1", 0), replaces=replaces)
        self.logs.add("root", Line(netted=netted))

    async def early(self):
        """The steps that did not come from `goes_on`."""
        ledger = await self.ledgers.of("root", ["root"])
        assert all(chain.steps for chain in ledger.chains.all)
        return {name for name in ledger.steps if not name.startswith("day")}


@pytest.mark.quick
@pytest.mark.anyio
async def test_old_changes_go_with_their_reviews_and_stay_gone_in_the_next_daemon(tmp_path):
    records = Records(tmp_path)
    for name, day in (("a", 0), ("b", 1), ("c", 20)):
        records.change(name, day)
    records.net("b", "a.0", "b.0")
    records.net("c", "b~1.0", "c.0")
    records.mark(2, "a.3", "b~1")
    assert await records.early() == {"a", "b", "b~1", "c", "c~1"}

    assert records.goes_on(40)
    for each in (records, Records(tmp_path)):
        assert await each.early() == {"c", "c~1"}
        assert [line.netted.replaces for line in each.logs["root"].others] == [["c.0"]]
        assert each.logs["root"].expired_until == on(2)

    assert records.goes_on(80)
    assert len(records.logs["root"].changes) == NEWEST and records.logs["root"].others == []
    assert await Records(tmp_path, days=math.inf).early() == {"a", "b", "b~1", "c", "c~1"}


@pytest.mark.quick
@pytest.mark.anyio
async def test_the_newest_changes_stay_whatever_their_age(tmp_path):
    records = Records(tmp_path)
    records.change("a", 0)
    assert not records.goes_on(400, NEWEST - 1) and await records.early() == {"a"}


@pytest.mark.quick
@pytest.mark.anyio
async def test_a_change_stays_for_the_whole_term_after_its_review(tmp_path):
    records = Records(tmp_path)
    records.change("a", 0)
    records.change("b", 1)
    records.mark(29, "a.0")
    assert not records.goes_on(58) and await records.early() == {"a", "b"}
    assert records.goes_on(60) and await records.early() == set()


@pytest.mark.quick
@pytest.mark.anyio
async def test_a_change_stays_if_it_stands_for_another_sessions_work(tmp_path):
    records = Records(tmp_path)
    for name in "abc":
        records.change(name, 0)
    records.net("a", "childs.0", "a.0")
    records.net("b", "a~1.0", "b.0")
    assert records.goes_on(40) and await records.early() == {"a", "a~1", "b", "b~1"}


@pytest.mark.quick
@pytest.mark.anyio
async def test_nothing_expires_during_a_review(tmp_path):
    records = Records(tmp_path)
    records.change("a", 0)
    assert await records.early() == {"a"}
    async with records.ledgers.locks["root"]:
        assert not records.goes_on(40) and await records.early() == {"a"}
    assert records.ledgers.expire("root") and await records.early() == set()


def test_expired_work_stays_in_its_file_and_a_rewind_says_so(prime):
    prime.cells("1")
    start = prime.client("prime.tree", sessionId=prime.session)["leafId"]
    prime.cells("await write('old.txt', 'old')", session=prime.session)
    assert set(pending(prime)) == {"old.txt"}
    prime.cells(*(f"await write('{n}.txt', 'new')" for n in range(NEWEST)), session=prime.session)
    assert "old.txt" in pending(prime, uri=(prime.project / "old.txt").as_uri())

    prime.configure(changes={"keep_days": 1e-9})
    prime.cells("await write('last.txt', 'last')", session=prime.session)
    for _ in range(2):
        wait_for(lambda: len(pending(prime)) == NEWEST, "the oldest changes to expire")
        assert {"old.txt", "0.txt"}.isdisjoint(pending(prime))
        prime.run("shutdown")
    assert review(prime, "undo", "last.txt")["reply"] == "Undone: last.txt."
    moved = prime.client(
        "prime.tree.goto", sessionId=prime.session, entryId=start, restoreFiles=True
    )
    assert "Changes older than `changes.keep_days` were not restored." in moved["reply"]
    assert {path.name for path in prime.project.iterdir()} == {"old.txt", "0.txt"}


def test_changes_can_be_kept_for_ever(warm):
    warm.configure(changes={"keep_days": 99_999_999})
    warm.cells("await write('a.txt', 'a')")
    assert set(pending(warm, workspace=True)) == {"a.txt"}
