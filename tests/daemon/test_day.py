"""A day in a minute: ordinary use, with every timer scaled down alike and no fault injected.

`PRIME_LSP_SOAK_SECONDS=3600 tests/run tests/daemon/test_day.py -rP` lives one day after another.
"""

import itertools
import os
import time
from contextlib import suppress

import psutil
import pytest

from support.changes import commit
from support.editor import Editor
from support.gauge import Gauge, files_below
from support.harness import history, plan
from support.model import Failure, cell
from support.waiting import wait_for

SOAK = float(os.environ.get("PRIME_LSP_SOAK_SECONDS", "0"))
HOUR = 2.5
"""Seconds."""
SCALE = HOUR / 3600
ROUNDS = 2

LEAD = cell(
    """\
import asyncio
rounds = globals().get("rounds", 0) + 1
helpers = [await rlm(f"Help with part {n}", name=f"helper-{rounds}-{n}") for n in "ab"]
await asyncio.gather(*(helper.result() for helper in helpers))
await asyncio.sleep(HOUR)  # Long enough for the helpers to be unloaded meanwhile.
await edit("notes.txt", "END", f"round {rounds}\\nEND")
print("rounds:", rounds)""".replace("HOUR", str(HOUR))
)
HELP = cell("print(await (await rlm('Look it up')).result())")
TICK = cell("ticks = globals().get('ticks', 0) + 1\nawait write('ticks.txt', f'tick {ticks}')")
WATCH = cell(
    """\
await write("watch.txt", await llm(f"Any news after {len(history)} entries?"))
!date >> watch.txt
job = await jobs.start("cp watch.txt watched.txt")
await job.wait()"""
)
WORK = {
    "Next round": LEAD,
    "Tick": TICK,
    "Help with": HELP,
    "Look it up": cell("6 * 7"),
    "Serve": cell("await jobs.start('sleep 1000000')"),
    "Watch": WATCH,
}


def working_model():
    """Each agent runs one cell for what it is asked, and every seventh request is rate limited."""
    requests = itertools.count(1)

    def reply(request):
        if next(requests) % 7 == 0:
            return Failure(429, "Slow down")
        if request.messages[-1]["role"] == "tool":
            return "Done."
        roles = [message["role"] for message in request.messages]
        unanswered = roles[::-1].index("assistant") if "assistant" in roles else len(roles)
        asked = str(request.messages[-unanswered:])
        return next((work for words, work in WORK.items() if words in asked), "Noted.")

    return reply


def tree(prime, session):
    below = prime.client("prime.agents", parentId=session, descendants=True)["agents"]
    return [prime.client.agent(session), *below]


def are_unloaded(agents):
    return {agent["state"] for agent in agents} == {"inactive"}


def ticks(prime):
    with suppress(FileNotFoundError):
        return int((prime.project / "ticks.txt").read_text().split()[1])
    return 0


def stored(prime):
    """The versions of files that are kept for undo."""
    found = []
    for path in files_below(prime.home / "store"):
        with suppress(OSError):
            found.append(path.read_bytes())
    return found


def wait_until_no_cpu_is_used(processes):
    """The system counts in ticks of 10 ms, and a watchdog's wake-up may be charged with one."""

    def used():
        found = {}
        for process in processes():
            with suppress(psutil.NoSuchProcess):
                found[process] = sum(process.cpu_times()[:2])
        return found

    def an_hour_is_quiet():
        before = used()
        time.sleep(HOUR)
        return all(seconds - before.get(each, 0) < 0.025 for each, seconds in used().items())

    wait_for(an_hour_is_quiet, "an hour in which no process works")


def begin(prime):
    """Gives the daemon."""
    prime.configure(
        idle_unload_seconds=1800 * SCALE,
        refine={"auto": True, "cooldown_seconds": 600 * SCALE},
        changes={"keep_days": 0.2 * SCALE},
        sessions={"scratch_days": SCALE},
        retry={"first_wait_seconds": 0.5 * SCALE, "longest_wait_seconds": 30 * SCALE},
    )
    commit(prime, {"notes.txt": ""})
    prime.model.respond(working_model())
    prime.model.respond(plan(), purpose="refine")
    prime.client("prime.help")
    return psutil.Process(prime.status()["daemon"]["pid"])


def live_a_day(prime):
    """In a new session, whose id it gives once all of it is unloaded."""
    (prime.project / "notes.txt").write_text("START\n\n\n\nEND\n")
    (prime.project / "ticks.txt").unlink(missing_ok=True)
    session = prime.client.chat("/name day")
    prime.ask("-r", session, f"/heartbeat every {2 * HOUR}s Tick")

    for number in range(1, ROUNDS + 1):
        editor = Editor(prime)
        notes = editor.open("notes.txt")
        notes.type(f"typed {number}\n", at=0)
        editor.chat("No, that is wrong. Next round.", session)
        wait_for(lambda: f"round {number}" in notes.text, "the edit")  # noqa: B023
        notes.save()
        editor.close()
        before = ticks(prime)
        wait_for(lambda: ticks(prime) > before, "a heartbeat to wake the root")  # noqa: B023

    prime.client.ask("/heartbeat clear", session)
    wait_for(lambda: are_unloaded(tree(prime, session)), "the tree to be unloaded")
    agents = tree(prime, session)
    assert len(agents) == 1 + ROUNDS * 4 and {agent["outcome"] for agent in agents} == {"done"}
    cells = [c for agent in agents for c in prime.client.entries(agent["sessionId"], "toolResult")]
    assert {result["status"] for result in cells} == {"ok"}
    assert sum("ticks = " in result["code"] for result in cells) == ticks(prime) >= ROUNDS
    lines = "typed 2\ntyped 1\nSTART\n\n\n\nround 1\nround 2\nEND\n"
    assert (prime.project / "notes.txt").read_text() == lines
    assert history(prime, session)
    for agent in agents:  # As a front end does when it closes a chat.
        prime.client("prime.detach", sessionId=agent["sessionId"])
    return session


def test_a_day_in_a_minute(prime):
    daemon = begin(prime)
    session = live_a_day(prime)
    editor = Editor(prime)
    editor.open("notes.txt")

    def everything():
        return [daemon, *daemon.children(recursive=True), psutil.Process(editor.process.pid)]

    wait_for(lambda: not prime.status()["workers"], "the worker to end")
    wait_until_no_cpu_is_used(everything)

    # An agent that rests while it is loaded uses none either.
    prime.configure(idle_unload_seconds=None)

    def is_pruned():
        prime.client.ask("Tick", session)
        return b"tick 1" not in stored(prime)

    wait_for(is_pruned, "the first tick's version to expire")
    wait_until_no_cpu_is_used(everything)
    assert prime.status()["daemon"]["pid"] == daemon.pid and prime.daemon_log() == ""


@pytest.mark.skipif(not SOAK, reason="PRIME_LSP_SOAK_SECONDS is not set")
@pytest.mark.timeout(SOAK + 600)
def test_day_after_day_nothing_grows_but_the_logs(prime, model, tmp_path):
    """One session with a job and a heartbeat, and one editor, stay throughout."""
    daemon = begin(prime)
    prime.configure(
        providers={"lab": {"context_window": 20_000}}, compaction={"keep_recent_tokens": 2_000}
    )
    model.keep_bodies = False
    model.respond("All is well.", purpose="compaction")
    model.respond(lambda request: f"News at {request.time}.", purpose="llm")
    resident = prime.client.ask("Serve")["sessionId"]
    prime.client.chat(f"/heartbeat every {HOUR}s Watch", resident)
    worker = psutil.Process(prime.worker(resident))
    editor = Editor(prime)
    editor.open("watch.txt")
    editor.entries(resident)
    lasting = {
        "daemon": [daemon],
        "worker": [worker],
        "serve": [psutil.Process(each.process.pid) for each in (editor, prime.client)],
    }
    gauge = Gauge(prime.home, tmp_path / "readings.jsonl")
    end = time.monotonic() + SOAK
    while time.monotonic() < end or len(gauge.readings) < 4:
        live_a_day(prime)
        others = set(daemon.children(recursive=True)) - {worker}
        gauge.read(lasting | {"others": others})
        for heard in (editor.events, prime.client.events, model.requests):
            heard.clear()
    print((tmp_path / "readings.jsonl").read_text())
    assert gauge.rising() == {}
    assert daemon.is_running() and worker.is_running() and prime.daemon_log() == ""
