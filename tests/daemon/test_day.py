"""A day in a minute: ordinary use, with every timer scaled down alike and no fault injected."""

import itertools
import time

import psutil

from support.changes import commit
from support.editor import Editor
from support.harness import history, plan
from support.model import Failure, cell
from support.waiting import wait_for

HOUR = 2.5
"""Seconds."""
SCALE = HOUR / 3600
ROUNDS = 3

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
WORK = {"Next round": LEAD, "Tick": TICK, "Help with": HELP, "Look it up": cell("6 * 7")}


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


def all_are_unloaded(prime):
    return {agent["state"] for agent in prime.sessions()} == {"inactive"}


def ticks(prime):
    file = prime.project / "ticks.txt"
    return int(file.read_text().split()[1]) if file.exists() else 0


def assert_no_cpu_is_used(processes):
    """The system counts in ticks of 10 ms, and a watchdog's wake-up may be charged with one."""

    def used():
        return {process: sum(process.cpu_times()[:2]) for process in processes}

    before = used()
    time.sleep(HOUR)
    busy = {p.pid: p.cmdline() for p, seconds in used().items() if seconds - before[p] > 0.025}
    assert busy == {}


def everything(prime, editor):
    daemon = psutil.Process(prime.status()["daemon"]["pid"])
    return [daemon, *daemon.children(recursive=True), psutil.Process(editor.process.pid)]


def test_a_day_in_a_minute(prime, model):
    prime.configure(
        idle_unload_seconds=1800 * SCALE,
        refine={"auto": True, "cooldown_seconds": 600 * SCALE},
        changes={"keep_days": 0.25 * SCALE},
        retry={"first_wait_seconds": 0.5 * SCALE, "longest_wait_seconds": 30 * SCALE},
    )
    commit(prime, {"notes.txt": "START\n\n\n\nEND\n"})
    model.respond(working_model())
    model.respond(plan(), purpose="refine")
    prime.ask("/name day")
    session = prime.sessions()[0]["sessionId"]
    prime.ask("-r", session, f"/heartbeat every {2 * HOUR}s Tick")
    daemon = prime.status()["daemon"]["pid"]

    for number in range(1, ROUNDS + 1):
        editor = Editor(prime)
        notes = editor.open("notes.txt")
        notes.type(f"typed {number}\n", at=0)
        editor.chat("No, that is wrong. Next round.", session)
        wait_for(lambda: f"round {number}" in notes.text, "the edit")  # noqa: B023
        notes.save()
        editor.close()
        wait_for(lambda: all_are_unloaded(prime), "the tree to be unloaded")
        before = ticks(prime)
        wait_for(lambda: ticks(prime) > before, "a heartbeat to wake the root")  # noqa: B023

    editor = Editor(prime)
    editor.open("notes.txt")
    editor.chat("/heartbeat clear", session)
    editor.wait(session)
    wait_for(lambda: all_are_unloaded(prime) and not prime.status()["workers"])
    assert_no_cpu_is_used(everything(prime, editor))

    agents = prime.sessions()
    assert len(agents) == 1 + ROUNDS * 4 and {agent["outcome"] for agent in agents} == {"done"}
    cells = [c for agent in agents for c in editor.entries(agent["sessionId"], "toolResult")]
    assert {result["status"] for result in cells} == {"ok"}
    assert sum("ticks = " in result["code"] for result in cells) == ticks(prime) >= ROUNDS
    lines = "typed 3\ntyped 2\ntyped 1\nSTART\n\n\n\nround 1\nround 2\nround 3\nEND\n"
    assert (prime.project / "notes.txt").read_text() == lines
    assert len(history(prime, session)) >= ROUNDS - 1
    stored = [path.read_bytes() for path in (prime.home / "store").rglob("*") if path.is_file()]
    assert b"tick 1" not in stored and f"tick {ticks(prime)}".encode() in stored
    assert prime.status()["daemon"]["pid"] == daemon and prime.daemon_log() == ""

    # An agent that rests while it is loaded uses none either.
    prime.configure(idle_unload_seconds=None)
    prime.client.ask("Tick", session)
    time.sleep(HOUR)  # Its kernel saves a snapshot within a second.
    assert_no_cpu_is_used(everything(prime, editor))
