"""The packaged extension in code-server and headless Chromium, which draws without a GPU.

An opening runs from the click in the Agents view to the first frame that shows the result, by the
browser's clock; the first of five, and their median. Smoothness is the time between animation
frames, which is 17 ms when none is missed. The reply streams 40,000 characters of Markdown and code
in 2,000 pieces. Each subagent has a request open; then they answer, 20 a second, and their reports
stream into the parent's chat.
"""

import statistics
import time

from playwright.sync_api import expect

from benchmarks.figures import Figure, installation
from support import logs
from support.model import Hold, Reply, cell
from support.vscode import VsCode
from support.waiting import wait_for

ENTRIES = 10_000
SUBAGENTS = 200
SECTION = """\
## A step

Some **prose** with `code` in it, of about the length that a model writes between two blocks.

```python
def total(items):
    return sum(item.price * item.count for item in items)
```

"""

NOTE_WHEN_SHOWN = """(body, text) => {
    window.shown = new Promise((resolve) => {
        const observer = new MutationObserver(() => {
            if (!body.textContent.includes(text)) return;
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(Date.now())));
        });
        observer.observe(body, { childList: true, subtree: true, characterData: true });
    });
}"""
NOTE_CLICKS = "addEventListener('mousedown', () => (window.clicked = Date.now()), true)"
NOTE_FRAMES = """() => {
    const times = (window.frameTimes = []);
    const note = () => {
        times.push(performance.now());
        if (window.frameTimes == times) requestAnimationFrame(note);
    };
    note();
}"""
TAKE_FRAMES = """() => {
    const times = window.frameTimes;
    window.frameTimes = null;
    return times.slice(1).map((time, index) => time - times[index]);
}"""


def measure(folder):
    with installation(folder) as prime:
        prime.model.keep_bodies, prime.model.rules = False, None
        prime.configure(
            providers={"lab": {"context_window": 10_000_000}},
            subagents={"max_concurrent_requests": SUBAGENTS + 1},
        )
        # A round is shown as a prompt, a cell and an answer.
        rounds = ENTRIES // 3 + 1
        logs.install(prime, logs.rounds(rounds, size=400), name="Long")
        with VsCode(folder, prime, {"prime.trace.server": "off"}) as code:
            window = code.window(prime.project)
            window.page.evaluate(NOTE_CLICKS)
            window.reset()
            expect(window.button("Model: lab/scripted")).to_be_visible()
            yield from long_session(window, prime.model, f"answer {rounds - 1}")
            yield from large_tree(window, prime.model)


def long_session(window, model, last):
    page = window.chat.locator("body")
    times = [opening(window, window.row("Agents", "Long"), page, last) for _ in range(5)]
    yield from openings(f"Open a session of {ENTRIES:,} entries", times)

    text = SECTION * (40_000 // len(SECTION)) + "The end."
    model.script(held := Hold(Reply(text, pieces=2_000, pause=0.005)))
    window.send("Explain.")
    wait_for(held.reached.is_set)
    page.evaluate(NOTE_WHEN_SHOWN, "The end.")
    page.evaluate(NOTE_FRAMES)
    held.release()
    page.evaluate("() => window.shown")
    yield from frames("Stream a reply into it", page.evaluate(TAKE_FRAMES))


def large_tree(window, model):
    spawn = f"for n in range({SUBAGENTS}): await rlm('Work', name=f'part-{{n}}')"
    holds = [Hold("Finished.") for _ in range(SUBAGENTS)]
    model.script(cell(spawn), "Started.", when="Fan out.")
    model.script(*holds, when="Task from your parent")
    model.respond("Noted.")
    window.reset()
    window.send("Fan out.")
    window.expect_reply("Started.")
    wait_for(lambda: all(hold.reached.is_set() for hold in holds), "every subagent's request")

    page, root = window.chat.locator("body"), window.row("Agents", "Fan out.")
    times = [opening(window, root, page, "Started.") for _ in range(5)]
    yield from openings(f"Open a parent of {SUBAGENTS} live subagents", times)
    tree, twistie = window.view("Agents"), root.locator(".monaco-tl-twistie")
    times = [opening(window, twistie, tree, "part-0") for _ in range(5)]
    yield from openings("Expand it in the Agents view", times)

    root.click()
    window.expect_reply("Started.")
    if root.get_attribute("aria-expanded") == "false":
        twistie.click()
    window.page.evaluate(NOTE_FRAMES)
    for hold in holds:
        hold.release()
        time.sleep(0.05)
    window.expect_rest()
    yield from frames("While they finish", window.page.evaluate(TAKE_FRAMES))


def opening(window, target, place, text):
    """Milliseconds from a click on `target` until `place` shows `text`."""
    window.reset()
    window.command("workbench.actions.treeView.primeLsp.agents.collapseAll")
    expect(place).not_to_contain_text(text)
    place.evaluate(NOTE_WHEN_SHOWN, text)
    target.click()
    return place.evaluate("() => window.shown") - window.page.evaluate("window.clicked")


def openings(name, times):
    yield Figure(f"{name}: first", times[0], "ms", 1000)
    yield Figure(f"{name}: median", statistics.median(times), "ms", 1000)


def frames(name, gaps):
    yield Figure(f"{name}: median frame", statistics.median(gaps), "ms")
    yield Figure(f"{name}: 95th percentile frame", statistics.quantiles(gaps, n=20)[-1], "ms", 50)
    yield Figure(f"{name}: longest frame", max(gaps), "ms")
