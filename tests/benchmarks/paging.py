"""Long logs and long lists, timed from an LSP client. A figure is the median of five.

Logs of 10,000 and 100,000 entries are put in a running daemon's directory. A turn has what a real
one has: a queued prompt, a cell with 400 bytes of output, an answer, usage and the turn's marks.
Every 28th turn follows a compaction and a system prompt of 4 kB. Waking is the time from a prompt
to its answer, for a session with no worker. The first opening of such a log makes its index, and is
given apart. The worker's CPU time and resident size are read after the answer.

The list is of 2,000 sessions, and then of 20,000. A restart is a `prime-lsp -p /agents` that finds
no daemon, and memory is the daemon's resident size then. `holds.py` says how the
daemon's loop is watched.
"""

import statistics
from functools import partial

import psutil

from benchmarks.figures import Figure, installation, seconds
from benchmarks.holds import holds
from support.logs import compaction, install, record, reply, result, rounds, user

RUNS = 5


def measure(folder):
    with installation(folder) as prime:
        prime.model.respond("Done.")
        prime.client.ask("Start the daemon.")
        for entries in (10_000, 100_000):
            yield from _log(prime, entries)
        yield from _list(prime, 2000, 2000)
        yield from _list(prime, 18_000, 20_000)


def _log(prime, entries):
    session, size = install(prime, _turns(entries)), f"{entries:,} entries"
    ask = partial(prime.client, sessionId=session)
    page = partial(ask, "prime.tree", limit=500)
    yield Figure(f"Attach, {size}", 1000 * seconds(lambda: ask("prime.attach")), "ms", 200)
    with holds(prime) as held:
        yield Figure(f"Making the index, {size}", seconds(page), "s")
        yield Figure(f"First page of the tree, {size}", _median_ms(page), "ms", 200)
        search = _median_ms(partial(page, text="answer 1234"))
        yield Figure(f"Finding a rare entry in the tree, {size}", search, "ms")
        wakes = [_wake(prime, session) for _ in range(RUNS)]
    took, cpu, memory = map(statistics.median, zip(*wakes, strict=True))
    yield Figure(f"Wake and answer, {size}", took * 1000, "ms", 500)
    yield Figure(f"The worker's CPU time for that, {size}", cpu * 1000, "ms")
    yield Figure(f"Worker memory, {size}", memory / 1e6, "MB")
    yield from held.figures(f"Pages and waking, {size}")
    with holds(prime) as held:
        yield Figure(f"Whole tree, {size}", seconds(lambda: ask("prime.tree")), "s")
    yield from held.figures(f"Whole tree, {size}")


def _turns(entries):
    usage = {"input": 1000, "output": 50}
    for n in range(entries // 7):
        if n % 28 == 27:
            yield compaction("The gist. " * 200, f"p{n - 1}")
            yield record("prime.system_prompt", text="Be good. " * 450)
        yield record("prime.queued", id=f"p{n}", content=f"prompt {n}")
        yield record("prime.turn_started")
        yield user(f"prompt {n}") | {"id": f"p{n}"}
        yield reply("", (f"c{n}", f"step({n})"), usage=usage)
        yield result(f"c{n}", f"output-{n}-".ljust(400, "x"))
        yield reply(f"answer {n}", usage=usage)
        yield record("prime.turn_ended", outcome="done")


def _wake(prime, session):
    took = seconds(lambda: prime.client.ask("Go on.", session))
    worker = psutil.Process(prime.worker(session))
    figures = took, sum(worker.cpu_times()[:2]), worker.memory_info().rss
    prime.client("prime.stop", sessionId=session)
    worker.wait()
    return figures


def _list(prime, added, count):
    for _ in range(added):
        install(prime, rounds(25))
    client = prime.lsp()  # One that has listed all would do so again after the restart.
    listing, size = partial(client, "prime.agents"), f"{count:,} sessions"
    with holds(prime) as held:
        assert listing(limit=100)["more"] > count - 100
    yield from held.figures(f"Finding {added:,} new logs")
    prime.run("shutdown")
    yield Figure(f"Restart with {size}", seconds(partial(prime.ask, "/agents")), "s")
    memory = psutil.Process(prime.status()["daemon"]["pid"]).memory_info().rss
    yield Figure(f"The daemon's memory with {size}", memory / 1e6, "MB")
    for name, limit, target in (("First page", 100, 50), ("All", None, None)):
        with holds(prime) as held:
            took = _median_ms(partial(listing, limit=limit))
        yield Figure(f"{name} of {size}", took, "ms", target)
        yield from held.figures(f"{name} of {size}")
    client.close()


def _median_ms(action):
    return 1000 * statistics.median(seconds(action) for _ in range(RUNS))
