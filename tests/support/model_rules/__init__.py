"""The providers' documented rules for a request, which the scripted server enforces.

The Messages API always has Anthropic's rules, and the Responses API OpenAI's. Chat has the rules
that all servers share, and those of the provider that the server stands in for.
"""

import json
import re

from support.model_rules.chat import ChatRules
from support.model_rules.messages import MessagesRules
from support.model_rules.responses import ResponsesRules
from support.model_rules.violation import Violation, require

__all__ = ["Rules", "Violation"]

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")


class Rules:
    """Remembers the reasoning that the server has sent, to know it when it comes back."""

    def __init__(self):
        self._apis = {
            "completions": ChatRules(),
            "messages": MessagesRules(),
            "responses": ResponsesRules(),
        }

    def check(self, request, provider):
        """Raises `Violation`. Gives a function to call with each event of the reply."""
        is_json = request.headers.get("Content-Type", "").startswith("application/json")
        require(is_json, "content type", "Content-Type must be application/json")
        body = _parse(request.raw)
        try:
            require(body["model"], "required field", "model: Field required")
            api = self._apis[request.path.rpartition("/")[2]]
            return api.check(body, request.headers, provider)
        except (LookupError, TypeError, AttributeError) as error:
            message = f"A field is missing or of the wrong type: {error!r}"
            raise Violation("required field", message) from error


def _parse(raw):
    def no_constant(name):
        raise ValueError(name)

    try:
        body = json.loads(raw.decode(), parse_constant=no_constant)
        if _SURROGATE_ESCAPE.search(raw):
            json.dumps(body, ensure_ascii=False).encode()
    except ValueError as error:
        raise Violation("valid JSON", f"The request body is not valid JSON: {error}") from None
    return body
