"""Logs written by hand, and what makes a request valid."""

import json
import os
import uuid
from pathlib import Path

import psutil

SAMPLES = Path(__file__).parents[1] / "sessions" / "samples"
MOMENT = "2026-01-02T03:04:05.000Z"


def user(text):
    return {"type": "message", "message": {"role": "user", "content": text}}


def reply(text="", *calls, tool="ipython", **fields):
    """`calls` are pairs of an id and the code."""
    content = [{"type": "text", "text": text}] * bool(text) + [
        {"type": "toolCall", "id": call, "name": tool, "arguments": {"code": code}}
        for call, code in calls
    ]
    return {"type": "message", "message": {"role": "assistant", "content": content, **fields}}


def result(call, text):
    message = {"role": "toolResult", "toolCallId": call, "content": text}
    return {"type": "message", "message": message}


def build(files):
    """A turn whose cell changed that many files."""
    done = result("c", "Built.")
    done["message"]["details"] = {"files": [f"/out/{number}.js" for number in range(files)]}
    return [user("Build it"), reply("", ("c", "!make")), done, reply("It is built.")]


def compaction(summary, first_kept):
    return {"type": "compaction", "summary": summary, "firstKeptEntryId": first_kept}


def record(custom_type, **data):
    return {"type": "custom", "customType": custom_type, "data": data}


def rounds(count, size=20):
    """Turns of four entries: a prompt, a call, its output, and an answer."""
    for n in range(count):
        yield user(f"prompt {n}")
        yield reply("", (f"c{n}", f"step({n})"))
        yield result(f"c{n}", f"output-{n}-".ljust(size, "x"))
        yield reply(f"answer {n}")


def as_lines(entries, cwd="/nowhere", **header):
    """A header, then a chain with the ids e1, e2 and so on, unless an entry has its own links."""
    lines = [{"type": "session", "version": 3, "id": "s", "timestamp": MOMENT, "cwd": str(cwd)}]
    lines[0] |= header
    parent = None
    for number, entry in enumerate(entries, 1):
        links = {"type": None, "id": f"e{number}", "parentId": parent, "timestamp": MOMENT}
        lines.append(links | entry)
        parent = lines[-1]["id"]
    return [json.dumps(line).encode() + b"\n" for line in lines]


def install(prime, entries, edit=b"".join, time=None, **header):
    """Put a log among the sessions, and give its id. `edit` makes the file from its lines."""
    session = str(uuid.uuid4())
    path = prime.log_path(session)
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")  # A running daemon may look at any moment.
    partial.write_bytes(edit(as_lines(entries, id=session, **{"cwd": prime.project} | header)))
    os.utime(partial, time and (time, time))
    partial.rename(path)
    return session


def install_many(prime, count):
    """Sessions named `Old 0` and so on, each older than the one before. Gives their ids."""
    return [install(prime, [user(f"Old {n}")], time=1e9 - n) for n in range(count)]


def install_in_a_crash(prime):
    """One more among those of `install_many`, of which clients learn only from the next daemon."""
    daemon = psutil.Process(prime.status()["daemon"]["pid"])
    session = install(prime, [user("Late")], time=1e9 - 110.5)
    daemon.kill()
    return session


def assert_valid(request):
    """A chat request opens with the user, and each call is followed at once by its one result."""
    assert request.messages[0]["role"] == "user"
    unanswered = []
    for message in request.messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == unanswered.pop(0)
        else:
            assert not unanswered
            assert message.get("content") or message.get("tool_calls")
            unanswered = [call["id"] for call in message.get("tool_calls") or []]
    assert not unanswered


def next_request(prime, session, text="Go on."):
    """What the model is sent for one more prompt, which must be valid."""
    prime.model.script("Very well.")
    outcome = prime.client.ask(text, session)
    assert outcome["outcome"] == "done", outcome
    request = prime.model.of("turn")[-1]
    assert_valid(request)
    return request


def notices(prime, session):
    return "\n".join(entry["text"] for entry in prime.client.entries(session, "notice"))
