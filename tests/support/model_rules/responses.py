"""The rules of OpenAI's Responses API, for a client that stores nothing with it."""

from support.model_rules.violation import Calls, require


class ResponsesRules:
    def __init__(self):
        self._reasoning = {}
        """By item id: the model that wrote it, and its encrypted content."""

    def check(self, body, headers, provider):
        _check_fields(body)
        items, calls, ids = body["input"], Calls(longest_id=64), set()
        require(items, "empty message", "input must not be empty")
        for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
            if "id" in item:
                require(item["id"] not in ids, "unique id", f"Duplicate item found: {item['id']}")
                ids.add(item["id"])
            match item.get("type", "message"):
                case "reasoning":
                    self._check_reasoning(item, following, body["model"])
                case "function_call":
                    calls.call(item["call_id"], item["name"])
                    require(isinstance(item["arguments"], str), "arguments", "Expected a string")
                    origin = item.get("id", "").replace("fc_", "rs_").rpartition("_")[0]
                    message = "A function_call was provided without its required 'reasoning' item"
                    require(origin in ids or origin not in self._reasoning, "item id", message)
                case "function_call_output":
                    calls.result(item["call_id"])
                    _check_parts(item["output"], "user")
                case _:
                    if item["role"] != "assistant":
                        calls.require_answered()
                    require(item["content"], "empty message", "content must not be empty")
                    _check_parts(item["content"], item["role"])
        calls.require_answered()

        def hear(event):
            if (item := event.get("item", {})).get("type") == "reasoning":
                self._reasoning[item.get("id")] = (body["model"], item.get("encrypted_content"))

        return hear

    def _check_reasoning(self, item, following, model):
        known = self._reasoning.get(item["id"]) == (model, item.get("encrypted_content"))
        require(known, "signature", "invalid_encrypted_content: it could not be verified")
        leads_on = following.get("type") in ("reasoning", "function_call")
        message = "An item of type 'reasoning' was provided without its required following item"
        require(leads_on or following.get("role") == "assistant", "thinking last", message)


def _check_fields(body):
    foreign = {"max_tokens", "max_completion_tokens", "messages", "reasoning_effort"} & set(body)
    require(not foreign, "unknown field", f"Unsupported parameter: {foreign}")
    cap = body.get("max_output_tokens", 16)
    require(cap >= 16, "output cap", "Invalid 'max_output_tokens': expected a value >= 16")
    reasons = "reasoning" in body and body["model"].startswith("gpt-4")
    require(not reasons, "effort", "Unsupported parameter: 'reasoning.effort'")
    for tool in body.get("tools", []):
        require(tool["name"] and tool["parameters"], "required field", "tools: Field required")


def _check_parts(content, role):
    allowed = {"output_text", "refusal"} if role == "assistant" else {"input_text", "input_image"}
    kinds = set() if isinstance(content, str) else {part["type"] for part in content}
    require(kinds <= allowed, "part type", f"Invalid value {kinds}; supported are {allowed}")
