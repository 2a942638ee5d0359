"""The index of sessions, of which only the active trees are in the daemon's memory."""

import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from support.changes import full_disk
from support.logs import install, user
from support.model import cell
from support.waiting import wait_for

pytestmark = pytest.mark.quick


def family(prime):
    """A root and its child, of which neither is loaded. Gives their ids."""
    prime.model.script("Hi.", when="Child task")
    prime.model.script(cell("await (await rlm('Child task', name='kid')).result()"), "Done.")
    prime.ask("The first prompt")
    root, child = (agent["sessionId"] for agent in prime.sessions())
    unload(prime, root)
    return root, child


def unload(prime, root):
    prime.client("prime.stop", sessionId=root)
    wait_for(lambda: not prime.status()["workers"])


def rows(prime):
    return [(agent["name"], agent["childCount"]) for agent in prime.sessions()]


def test_a_lost_index_is_made_again_from_the_logs(prime):
    family(prime)
    prime.run("shutdown")
    for file in prime.home.glob("roster*"):
        file.write_bytes(b"not a database" * 100)
    assert rows(prime) == [("The first prompt", 1), ("kid", 0)]


def test_usage_is_listed_without_opening_a_session_after_a_loss_and_an_import(prime):
    def usage():
        return [(agent["usage"], agent["treeUsage"]) for agent in prime.sessions()]

    root, _ = family(prime)
    before = usage()
    assert 0 < before[0][0]["tokens"] < before[0][1]["tokens"]
    prime.run("shutdown")
    for file in prime.home.glob("roster*"):
        file.unlink()
    assert usage() == before
    copy = prime.run("import", prime.home / "sessions" / f"{root}.jsonl").stdout.strip()
    [row] = (agent for agent in prime.sessions() if agent["sessionId"] == copy)
    assert row["usage"] == row["treeUsage"] == before[0][0]


def test_heartbeats_names_and_archive_marks_outlive_the_index(prime, model):
    model.respond("Seen.")
    for name in ("beating", "cleared", "away"):
        prime.ask(f"/name {name}")
        prime.ask("-r", name, "/heartbeat every 1h Look")
    prime.ask("-r", "cleared", "/heartbeat clear")
    prime.ask("-r", "away", "/archive")
    prime.run("shutdown")
    for file in prime.home.glob("roster*"):
        file.unlink()

    def found():
        return {a["name"]: (a["archived"], bool(a["standing"])) for a in prime.sessions()}

    wanted = {"beating": (False, True), "cleared": (False, False), "away": (True, False)}
    wait_for(lambda: found() == wanted)
    assert len(prime.status()["workers"]) == 1


def test_a_worker_that_starts_as_the_daemon_ends_leaves_quietly(prime):
    root, _ = family(prime)
    prime.client.close()
    prime.run("shutdown")
    wait_for(lambda: not prime.processes())
    command = [sys.executable, "-m", "prime_lsp.worker", prime.home, prime.home, root]
    ended = subprocess.run(command, env=prime.env, capture_output=True, text=True, check=True)
    assert ended.stderr == ""


def test_damage_that_shows_only_later_costs_an_active_session_nothing(prime, model):
    _, child = family(prime)
    prime.run("shutdown")
    with closing(sqlite3.connect(prime.home / "roster-1.sqlite")) as index, index:
        index.execute("UPDATE infos SET info = 'garbage' WHERE id = ?", [child])
    model.script("Hello.")
    active = prime.client.ask("Stay")["sessionId"]
    before = prime.client.agent(active)
    assert before["usage"]["tokens"] and prime.daemon_log() == ""

    assert rows(prime) == [("Stay", 0), ("The first prompt", 1), ("kid", 0)]
    assert prime.sessions()[0]["usage"] == before["usage"]
    prime.expect_in_log("roster-1.sqlite again")


def test_rows_of_a_release_with_other_fields_are_listed_with_those_of_this_one(prime):
    family(prime)
    before = prime.client("prime.agents", descendants=True)
    prime.client.close()
    prime.run("shutdown")
    with closing(sqlite3.connect(prime.home / "roster-1.sqlite")) as index, index:
        index.execute("UPDATE infos SET info = json_remove(info, '$.badges', '$.treeUsage')")
        index.execute("PRAGMA user_version = 1")
    assert prime.lsp()("prime.agents", descendants=True) == before


def test_a_resting_trees_sums_follow_its_members(prime):
    root, child = family(prime)
    prime.run("shutdown")
    above, below = prime.sessions()
    assert above["treeUsage"]["tokens"] == above["usage"]["tokens"] + below["usage"]["tokens"]
    assert below["usage"]["tokens"] > 0

    prime.log_path(child).unlink()
    [above] = prime.sessions()
    assert (above["sessionId"], above["childCount"]) == (root, 0)
    assert above["treeUsage"] == above["usage"]


def test_rows_that_change_on_a_full_disk_are_listed_and_saved_later(prime):
    root, _ = family(prime)
    prime.client("prime.rename", sessionId=root, name="Before")
    with full_disk([prime.status()["daemon"]["pid"]]):
        prime.client("prime.rename", sessionId=root, name="Meanwhile")
        unload(prime, root)
        assert rows(prime) == [("Meanwhile", 1), ("kid", 0)]
    prime.run("shutdown")
    assert rows(prime) == [("Meanwhile", 1), ("kid", 0)]
    prime.skip_log()


def test_half_a_surrogate_pair_in_a_reference_is_only_an_unknown_name(prime):
    family(prime)
    refused = prime.run("-p", "-r", "caf\udce9", "Go on")
    assert refused.returncode and "There is no session caf" in refused.stderr
    assert prime.sessions()[0]["usage"]["tokens"] > 0


def test_a_page_of_roots_has_the_newest_of_a_folder(prime):
    chance, made = random.Random(7), []
    folders = [prime.project / name for name in ("a", "a/b", "ab", "%", "_", "A")]
    for number in range(60):
        folder, time = chance.choice(folders), 10**9 + chance.randrange(20)
        session = install(prime, [user(f"Old {number}")], time=time, cwd=str(folder))
        made.append((time, session, folder))
    made.sort(reverse=True)
    for folder in (prime.project, *folders):
        for limit in (None, 1, 7, 60):
            wanted = [session for _, session, cwd in made if cwd.is_relative_to(folder)]
            page = prime.client("prime.agents", cwd=str(folder), limit=limit)
            assert [agent["sessionId"] for agent in page["agents"]] == wanted[:limit]
            assert page["more"] == len(wanted) - len(wanted[:limit])
