"""Scripted models in three vendors' APIs. Each has one shell command run, and then says DONE."""

import json

DONE = "All is mended."


def events(request, stream):
    request.reply_headers["Content-Type"] = "text/event-stream"
    return "".join((f"event: {event['type']}\n" if "type" in event else "")
                   + f"data: {json.dumps(event)}\n\n" for event in stream).encode()


def anthropic(request, command):
    if request.path.split("?")[0] != "/v1/messages":
        return b"{}"
    body = json.loads(request.body)
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    if body.get("tools") and b'"tool_result"' not in request.body:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    return events(request, [
        {"type": "message_start", "message": {"id": f"msg_{len(request.body)}", "type": "message",
         "role": "assistant", "model": body["model"], "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "usage": usage,
         "delta": {"stop_reason": "tool_use" if "id" in block else "end_turn"}},
        {"type": "message_stop"}])


def openai(request, command):
    if request.headers["Upgrade"]:
        request.status = 426
        return b""
    if request.path != "/v1/responses":
        return b'{"models": []}'
    item = {"type": "function_call", "call_id": "call_1", "name": "exec_command",
            "arguments": json.dumps({"cmd": command})}
    if b'"function_call_output"' in request.body:
        item = {"type": "message", "role": "assistant",
                "content": [{"type": "output_text", "text": DONE}]}
    return events(request, [{"type": "response.created", "response": {"id": "resp_1"}},
                            {"type": "response.output_item.done", "item": item},
                            {"type": "response.completed", "response": {"id": "resp_1"}}])


def google(request, command):
    part = {"text": DONE}
    if b'"functionDeclarations"' in request.body and b'"functionResponse"' not in request.body:
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
    reply = {"candidates": [{"content": {"role": "model", "parts": [part]},
                             "finishReason": "STOP"}]}
    return events(request, [reply]) if "alt=sse" in request.path else json.dumps(reply).encode()


class Pages:
    """For a Site: every path leads to the model."""

    def __init__(self, model, command):
        self.get = lambda path: lambda request: model(request, command)
