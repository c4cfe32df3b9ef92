/** The tools of `hutch mcp`, in the shapes that the models' APIs use. */

import { Refusal } from "./connection.js";

export type Format = "anthropic" | "openai" | "openai-responses";
export type Part = { type: "text"; text: string } | { type: "image"; mimeType: string; data: string };

export interface Tool {
  name: string;
  description: string;
  inputSchema: object;
}

export function define({ name, description, inputSchema }: Tool, format: string): object {
  if (format === "anthropic") return { name, description, input_schema: inputSchema };
  const common = { name, description, parameters: inputSchema };
  if (format === "openai") return { type: "function", function: common };
  // A strict schema may have no optional argument.
  if (format === "openai-responses") return { type: "function", ...common, strict: false };
  throw new TypeError(`'${format}' is not anthropic, openai or openai-responses`);
}

/** No argument is deeper than a list or an object of strings, and the server says so of [[]]. */
function plain(value: unknown, depth = 2): unknown {
  if (typeof value === "number") return Math.abs(value) < 2 ** 63 ? value : [[]];
  if (typeof value !== "object" || value === null) return value;
  if (!depth) return [[]];
  if (Array.isArray(value)) return value.map((item) => plain(item, depth - 1));
  return Object.fromEntries(Object.entries(value).map(
    ([name, item]) => [name.replace(/[\0\p{Surrogate}]/gu, "\ufffd"), plain(item, depth - 1)]));
}

export function textOf(content: Part[]): string {
  return content.map((part) => part.type === "text" ? part.text
    : "This is a picture, which a tool cannot show in this API.").join("\n");
}

function asPart(part: Part, format: Format): object {
  if (part.type === "text")
    return { type: format === "anthropic" ? "text" : "input_text", text: part.text };
  return format === "anthropic"
    ? { type: "image", source: { type: "base64", media_type: part.mimeType, data: part.data } }
    : { type: "input_image", image_url: `data:${part.mimeType};base64,${part.data}` };
}

export class ToolCall {
  private constructor(readonly format: Format, readonly id: unknown, readonly name: unknown,
                      readonly input: unknown) {}

  static read(given: object): ToolCall {
    const call = given as Record<string, unknown> & { function?: Record<string, unknown> };
    if (call.type === "tool_use") return new ToolCall("anthropic", call.id, call.name, call.input);
    if (call.type === "function_call")
      return new ToolCall("openai-responses", call.call_id, call.name, call.arguments);
    if (call.function)
      return new ToolCall("openai", call.id, call.function.name, call.function.arguments);
    throw new TypeError(`this is not a tool call: its type is ${String(call.type)}`);
  }

  arguments(): unknown {
    let given = this.input;
    try {
      if (typeof given === "string") given = JSON.parse(given || "{}");
    } catch (error) {
      throw new Refusal(`the arguments are not valid JSON: ${(error as Error).message}`);
    }
    if (typeof given !== "object" || given === null || Array.isArray(given))
      throw new Refusal("the arguments must be a JSON object");
    return plain(given);
  }

  reply(content: Part[], isError: boolean): object {
    const isText = this.format === "openai" || content.every((part) => part.type === "text");
    const shown = isText ? textOf(content) : content.map((part) => asPart(part, this.format));
    if (this.format === "anthropic")
      return { type: "tool_result", tool_use_id: this.id, content: shown, is_error: isError };
    if (this.format === "openai") return { role: "tool", tool_call_id: this.id, content: shown };
    return { type: "function_call_output", call_id: this.id, output: shown };
  }
}
