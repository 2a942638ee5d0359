"""All that release 0.1.0 left in its state directory, but for its token and `run/`.

The session "Cart" changed three lines of `cart.py`, of which the user kept one and undid one. Its
subagent "tester" wrote `test_cart.py`. SQLite has folded the index's write-ahead log into it.
"""

import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from prime_lsp.settings.paths import Paths
from support.changes import files, review

EXAMPLE = Path(__file__).parent / "examples" / "state" / "0.1.0"
CART = 'def total(prices):\n    return {}\n\n\nRATE = 2\nCURRENCY = "EUR"\nLIMIT = {}\n'

pytestmark = pytest.mark.quick


def install(prime):
    """Copy the example, and change the paths in it to those of this installation."""

    def moved(data):
        places = {
            "file:///home/user/project": prime.project.as_uri(),
            "/home/user/project": str(prime.project),
            "/home/user/home": str(prime.home),
        }
        for old, new in places.items():
            data = data.replace(old.encode(), new.encode())
        return data

    # With their times, the versions would be old enough to prune.
    for name, target in (("state", prime.home), ("project", prime.project)):
        shutil.copytree(EXAMPLE / name, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    prime.configure()
    [project] = (prime.home / "projects").iterdir()
    project.rename(Paths(prime.home, prime.home).project_dir(prime.project))
    for file in [*prime.home.rglob("*.jsonl"), *prime.home.rglob("stamps-v1")]:
        file.write_bytes(moved(file.read_bytes()))
    for file in prime.home.rglob("snapshot.zip"):
        with zipfile.ZipFile(file) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in members.items():
                archive.writestr(name, moved(data) if name == "index.json" else data)
    with closing(sqlite3.connect(prime.home / "roster-1.sqlite")) as index, index:
        index.execute(
            "UPDATE agents SET info = replace(info, '/home/user/project', ?)", [str(prime.project)]
        )


def test_the_state_directory_of_0_1_0_opens_whole(prime):
    install(prime)
    root, child = prime.sessions()
    assert (root["name"], child["name"], child["parentId"]) == ("Cart", "tester", root["sessionId"])
    assert root["treeUsage"]["tokens"] > root["usage"]["tokens"] > 0  # Only the index has these.
    prime.session = root["sessionId"]

    for agent, answer in ((root, "The cart is fixed."), (child, "The test is written.")):
        assert prime.client.entries(agent["sessionId"], "assistant")[-1]["text"] == answer

    listed = files(prime)
    assert listed["test_cart.py"]["kind"] == "created"
    assert [(hunk["added"], hunk["state"]) for hunk in listed["cart.py"]["hunks"]] == [
        (["    return sum(prices)"], "pending"),
        (["RATE = 2"], "kept"),
        (["LIMIT = 9"], "undone"),
    ]
    cart = prime.project / "cart.py"
    assert review(prime, "undo")["refused"] == []
    assert cart.read_text() == CART.format(0, 5)
    assert not (prime.project / "test_cart.py").exists()
    assert [review(prime, "redo")["refused"] for _ in "12"] == [[], []]
    assert cart.read_text() == CART.format("sum(prices)", 9)
    assert (prime.project / "test_cart.py").read_text() == "from cart import total\n"

    _, variables, memory, schedule = prime.cells(
        "pass",
        "prices, text.count('RATE = 1'), await child.result()",
        "rlm.harness.get('memory', 'prices').content",
        "[beat.prompt for beat in await rlm_heartbeat.list()], (await goal.get()).objective",
        session=root["sessionId"],
    )
    assert variables == "([3, 4], 1, 'The test is written.')"
    assert memory == "'Prices are in cents.'"
    assert schedule == "(['Check the prices.'], 'Ship the cart.')"
    assert "Fix the cart." in prime.model.requests[0].first

    prime.model.respond("Noted.")
    assert prime.cells("checked", session=child["sessionId"])[0].endswith("\n2")
