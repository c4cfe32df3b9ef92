"""An agent's loop. The model here follows a script, in the shapes of Anthropic's API."""

from typing import Any

import hutch

Json = dict[str, Any]

SCRIPT = [
    ("run_shell", {"command": "echo 'print(6 * 7)' > /tmp/answer.py"}),
    ("run_shell", {"command": "touch /usr/mine"}),
    ("execute_python", {"code": "exec(open('/tmp/answer.py').read())"}),
]


def ask_model(messages: list[Json], tools: list[Json]) -> list[Json]:
    """Stands for client.messages.create(messages=messages, tools=tools, ...).content."""
    turn = len(messages) // 2
    if turn == len(SCRIPT):
        return [{"type": "text", "text": "Done."}]
    name, arguments = SCRIPT[turn]
    return [{"type": "tool_use", "id": f"call-{turn}", "name": name, "input": arguments}]


with hutch.Sandbox(max_calls=50) as box:
    tools = box.tools("anthropic")
    messages: list[Json] = [{"role": "user", "content": "What is six times seven?"}]
    while True:
        content = ask_model(messages, tools)
        replies = [box.dispatch(block) for block in content if block["type"] == "tool_use"]
        if not replies:
            break
        messages += [{"role": "assistant", "content": content},
                     {"role": "user", "content": replies}]
        print(*(reply["content"] for reply in replies))
