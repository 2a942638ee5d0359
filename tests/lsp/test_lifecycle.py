"""Requests outside the time between `initialize` and `shutdown`."""

import json
import re
import subprocess

from support.waiting import PATIENCE


def test_request_before_initialize_or_after_shutdown_is_refused_with_its_code(warm):
    command = {"method": "workspace/executeCommand", "params": {"command": "prime.models"}}
    messages = [
        {"id": 0, **command},
        {"method": "workspace/didChangeConfiguration", "params": {"settings": {}}},
        {"id": 1, "method": "initialize", "params": {"processId": None, "capabilities": {}}},
        {"id": 2, "method": "shutdown"},
        {"id": 3, **command},
        {"method": "exit"},
    ]
    bodies = (json.dumps({"jsonrpc": "2.0", **message}) for message in messages)
    ended = subprocess.run(
        [warm.command, "serve"],
        input="".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies).encode(),
        env=warm.env,
        cwd=warm.project,
        capture_output=True,
        timeout=PATIENCE,
    )
    answers = map(json.loads, re.split(rb"(?s)Content-Length:.*?\r\n\r\n", ended.stdout)[1:])
    codes = {answer["id"]: answer.get("error", {}).get("code") for answer in answers}
    assert codes == {0: -32002, 1: None, 2: None, 3: -32600}
    assert (ended.returncode, ended.stderr) == (0, b"")
