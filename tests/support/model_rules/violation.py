"""A broken rule, and the rules about calls that all three APIs share."""

import re


class Violation(Exception):
    def __init__(self, rule, message):
        super().__init__(f"{rule}: {message}")
        self.rule = rule
        self.message = message
        """In the provider's words, where they are known."""


def require(condition, rule, message):
    if not condition:
        raise Violation(rule, message)


class Calls:
    """The calls of one request. Each has one result before the conversation goes on."""

    def __init__(self, longest_id):
        self._shape = re.compile(rf"[A-Za-z0-9_-]{{1,{longest_id}}}")
        self._seen = set()
        self._open = set()

    def call(self, call_id, name):
        require(self._shape.fullmatch(call_id), "call id", f"Invalid tool call id {call_id!r}")
        require(call_id not in self._seen, "unique id", f"Tool call ids must be unique: {call_id}")
        require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), "tool name", f"Invalid name {name!r}")
        self._seen.add(call_id)
        self._open.add(call_id)

    def result(self, call_id):
        require(call_id in self._open, "stray result", f"No tool call found for result {call_id}")
        self._open.remove(call_id)

    def require_answered(self):
        require(not self._open, "missing result", f"No result follows the tool calls {self._open}")
