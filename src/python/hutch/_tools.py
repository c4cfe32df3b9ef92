"""The tools of `hutch mcp`, in the shapes that the models' APIs use."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Literal, Mapping

from ._connection import Refusal

Format = Literal["anthropic", "openai", "openai-responses"]


def define(tool: Mapping[str, Any], format: Format) -> dict[str, Any]:
    common = {"name": tool["name"], "description": tool["description"]}
    schema = tool["inputSchema"]
    if format == "anthropic":
        return {**common, "input_schema": schema}
    if format == "openai":
        return {"type": "function", "function": {**common, "parameters": schema}}
    if format == "openai-responses":
        # A strict schema may have no optional argument.
        return {"type": "function", **common, "parameters": schema, "strict": False}
    raise ValueError(f"{format!r} is not anthropic, openai or openai-responses")


def member(item: object, name: str) -> Any:
    """The makers' libraries give objects, and their HTTP APIs give dictionaries."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def plain(value: object, depth: int = 2) -> object:
    """No argument is deeper than a list or an object of strings, and the server says so of [[]]."""
    if depth and isinstance(value, Mapping):
        return {str(name).replace("\0", "\\0"): plain(item, depth - 1)
                for name, item in value.items()}
    if depth and isinstance(value, list):
        return [plain(item, depth - 1) for item in value]
    if value is None or isinstance(value, (str, bool, float)):
        return value
    return value if isinstance(value, int) and abs(value) < 2 ** 63 else [[]]


def text_of(content: list[Any]) -> str:
    return "\n".join(part.get("text", "This is a picture, which a tool cannot show in this API.")
                     for part in content)


def as_part(part: Mapping[str, str], format: Format) -> dict[str, Any]:
    if part["type"] == "text":
        return {"type": "text" if format == "anthropic" else "input_text", "text": part["text"]}
    if format == "anthropic":
        return {"type": "image",
                "source": {"type": "base64", "media_type": part["mimeType"], "data": part["data"]}}
    return {"type": "input_image", "image_url": f"data:{part['mimeType']};base64,{part['data']}"}


@dataclass(frozen=True)
class ToolCall:
    format: Format
    id: str
    name: str
    input: object

    @classmethod
    def read(cls, call: object) -> ToolCall:
        kind, function = member(call, "type"), member(call, "function")
        if kind == "tool_use":
            return cls("anthropic", member(call, "id"), member(call, "name"), member(call, "input"))
        if kind == "function_call":
            return cls("openai-responses", member(call, "call_id"), member(call, "name"),
                       member(call, "arguments"))
        if function is not None:
            return cls("openai", member(call, "id"), member(function, "name"),
                       member(function, "arguments"))
        raise ValueError(f"this is not a tool call: its type is {kind!r}")

    def arguments(self) -> object:
        try:
            given = json.loads(self.input or "{}") if isinstance(self.input, str) else self.input
        except (ValueError, RecursionError) as error:
            raise Refusal(f"the arguments are not valid JSON: {error}") from None
        if not isinstance(given, Mapping):
            raise Refusal("the arguments must be a JSON object")
        return plain(given)

    def refusal(self, refusal: Refusal) -> dict[str, Any]:
        return self.reply([{"type": "text", "text": str(refusal)}], True)

    def reply(self, content: list[Any], is_error: bool) -> dict[str, Any]:
        is_text = self.format == "openai" or all(part["type"] == "text" for part in content)
        shown = text_of(content) if is_text else [as_part(part, self.format) for part in content]
        if self.format == "anthropic":
            return {"type": "tool_result", "tool_use_id": self.id, "content": shown,
                    "is_error": is_error}
        if self.format == "openai":
            return {"role": "tool", "tool_call_id": self.id, "content": shown}
        return {"type": "function_call_output", "call_id": self.id, "output": shown}
