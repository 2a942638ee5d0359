"""A scripted reply as the events of each wire API. `number` makes its ids unique."""


def _split(text, pieces):
    size = max(1, -(-len(text) // pieces))
    return [text[start : start + size] for start in range(0, len(text), size)]


def chat_events(reply, tokens, number):
    head = {"id": f"chat-{number}", "object": "chat.completion.chunk", "created": 1, "model": "m"}

    def chunk(delta, finish=None):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant"})
    for piece in _split(reply.reasoning, reply.pieces):
        yield chunk({"reasoning_content": piece})
    for piece in _split(reply.text, reply.pieces):
        yield chunk({"content": piece})
    for index, arguments in enumerate(reply.calls):
        opening = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        yield chunk({"tool_calls": [opening | {"function": {"name": "ipython", "arguments": ""}}]})
        for piece in _split(arguments, reply.pieces):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    if reply.cut:
        return
    calls = reply.calls or reply.announces_call
    yield chunk({}, "length" if reply.truncated else "tool_calls" if calls else "stop")
    prompt = tokens.input + tokens.cache_read + tokens.cache_write
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": tokens.output,
        "total_tokens": prompt + tokens.output,
        "prompt_tokens_details": _cache_details(tokens),
    }
    yield head | {"choices": [], "usage": usage}
    yield "data: [DONE]\n\n"


def _cache_details(tokens):
    return {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write}


def messages_events(reply, tokens, number):
    usage = {
        "input_tokens": tokens.input,
        "output_tokens": 1,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
    }
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m"}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(_messages_blocks(reply, number)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if reply.cut:
        return
    calls = reply.calls or reply.announces_call
    stop = "max_tokens" if reply.truncated else "tool_use" if calls else "end_turn"
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop, "stop_sequence": None},
        "usage": {"output_tokens": tokens.output, "input_tokens": None},
    }
    yield {"type": "message_stop"}


def _messages_blocks(reply, number):
    def deltas(kind, key, text):
        return [{"type": kind, key: piece} for piece in _split(text, reply.pieces)]

    if reply.reasoning:
        signature = {"type": "signature_delta", "signature": f"signature-{number}"}
        thoughts = deltas("thinking_delta", "thinking", reply.reasoning)
        yield {"type": "thinking", "thinking": "", "signature": ""}, [*thoughts, signature]
    if reply.text:
        yield {"type": "text", "text": ""}, deltas("text_delta", "text", reply.text)
    for index, arguments in enumerate(reply.calls):
        block = {"type": "tool_use", "id": f"call_{number}_{index}", "name": "ipython", "input": {}}
        yield block, deltas("input_json_delta", "partial_json", arguments)


def responses_events(reply, tokens, number):
    for sequence, (kind, fields) in enumerate(_responses_events(reply, tokens, number)):
        yield {"type": f"response.{kind}", "sequence_number": sequence} | fields


def _responses_events(reply, tokens, number):
    response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": "m"}
    yield "created", {"response": response | {"status": "in_progress", "output": []}}
    output = []
    for index, (item, emptied, steps) in enumerate(_responses_items(reply, number)):
        yield "output_item.added", {"output_index": index, "item": item | emptied}
        for kind, fields in steps:
            yield kind, {"output_index": index, "item_id": item["id"]} | fields
        yield "output_item.done", {"output_index": index, "item": item}
        output.append(item)
    if reply.cut:
        return
    prompt = tokens.input + tokens.cache_read + tokens.cache_write
    usage = {
        "input_tokens": prompt,
        "input_tokens_details": _cache_details(tokens),
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": prompt + tokens.output,
    }
    status = "incomplete" if reply.truncated else "completed"
    details = {"reason": "max_output_tokens"} if reply.truncated else None
    ending = {"status": status, "incomplete_details": details, "output": output, "usage": usage}
    yield status, {"response": response | ending}


def _responses_items(reply, number):
    def deltas(kind, text, **place):
        return [(f"{kind}.delta", {"delta": p, **place}) for p in _split(text, reply.pieces)]

    if reply.reasoning:
        item = {
            "type": "reasoning",
            "id": f"rs_{number}",
            "summary": [{"type": "summary_text", "text": reply.reasoning}],
            "encrypted_content": f"signature-{number}",
        }
        steps = deltas("reasoning_summary_text", reply.reasoning, summary_index=0)
        yield item, {"summary": [], "encrypted_content": None}, steps
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item = {
            "type": "message",
            "id": f"msg_{number}",
            "role": "assistant",
            "status": "completed",
            "phase": "commentary" if reply.calls else "final_answer",
            "content": [part],
        }
        opening = ("content_part.added", {"content_index": 0, "part": part | {"text": ""}})
        steps = deltas("output_text", reply.text, content_index=0, logprobs=[])
        yield item, {"content": []}, [opening, *steps]
    for index, arguments in enumerate(reply.calls):
        item = {
            "type": "function_call",
            "id": f"fc_{number}_{index}",
            "call_id": f"call_{number}_{index}",
            "name": "ipython",
            "arguments": arguments,
        }
        yield item, {"arguments": ""}, deltas("function_call_arguments", arguments)


WIRES = {"completions": chat_events, "messages": messages_events, "responses": responses_events}
"""By the last part of the request's path."""
