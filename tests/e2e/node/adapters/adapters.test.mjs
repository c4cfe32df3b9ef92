// The adapters in examples/, each under its real library, with a scripted model.

import assert from "node:assert/strict";
import fs from "node:fs";
import { beforeEach, test } from "node:test";

import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { run, setTracingDisabled } from "@openai/agents-core";
import { SandboxAgent } from "@openai/agents-core/sandbox";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents-core/testing";
import { createDeepAgent } from "deepagents";
import { Sandbox } from "hutch";

import { HutchBackend } from "./deepagents.js";
import { HutchSession } from "./openai_agents.js";

const top = process.cwd();
const PICTURE = Buffer.from("\x89PNG\r\n\x1a\n" + "\0".repeat(20), "latin1");

beforeEach(() => {
  process.chdir(fs.mkdtempSync(`${top}/project-`));
  fs.writeFileSync("sum.sh", "echo $((2 - 3))\n");
});

async function applyAndCheck(box, added) {
  assert.deepEqual(fs.readdirSync("."), ["sum.sh"]);
  assert.deepEqual((await box.apply()).applied.sort(), [...added, "sum.sh"]);
  assert.equal(fs.readFileSync("sum.sh", "utf8"), "echo $((2 + 3))\n");
}

test("deepagents", async () => {
  const box = await Sandbox.open({ draft: "task", mergeOutput: true }), here = process.cwd();
  const backend = new HutchBackend(box), file_path = `${here}/sum.sh`;
  const steps = [
    ["read_file", { file_path }, /2 - 3/],
    ["edit_file", { file_path, old_string: "-", new_string: "+" }, /replaced/i],
    ["write_file", { file_path: `${here}/notes`, content: "fixed" }, /wrote/i],
    ["grep", { pattern: "fixed", path: here }, /notes/],
    ["execute", { command: "sh sum.sh; echo oops >&2; exit 3" }, /^5\noops\n.*3/s],
  ];
  const model = fakeModel();
  for (const [name, args] of steps) model.respondWithTools([{ name, args }]);
  model.respond(new AIMessage("Done."));
  const { messages } = await createDeepAgent({ model, backend }).invoke({ messages: "Fix it." });
  const replies = messages.filter((message) => message.type === "tool");
  steps.forEach(([, , expected], index) => assert.match(replies[index].text, expected));

  assert.deepEqual((await backend.uploadFiles([["/tmp/a", PICTURE], ["/usr/a", PICTURE]])).map(({ error }) => error),
                   [null, "permission_denied"]);
  assert.deepEqual((await backend.downloadFiles(["/tmp/a", "/tmp/b", "/tmp"])).map((file) => file.content ?? file.error),
                   [PICTURE, "file_not_found", "is_directory"]);
  await applyAndCheck(box, ["notes"]);
});

test("the OpenAI Agents SDK", async () => {
  setTracingDisabled(true);
  const box = await Sandbox.open({ draft: "task" }), session = await HutchSession.open(box);
  await box.write("/tmp/plot.png", PICTURE);
  const yield_time_ms = 60_000;
  const steps = [
    ["exec_command", { cmd: "sh sum.sh; exit 3", yield_time_ms }, /code 3.*-1/s],
    ["update_file", { path: "sum.sh", diff: "@@\n-echo $((2 - 3))\n+echo $((2 + 3))" }, /completed/],
    ["create_file", { path: "old", diff: "+fixed" }, /completed/],
    ["update_file", { path: "old", moveTo: "notes", diff: "@@\n-fixed\n+mended" }, /completed/],
    ["delete_file", { path: "old" }, /failed/],
    ["exec_command", { cmd: "read name </dev/tty; sh $name", tty: true, yield_time_ms: 0 }, /session ID 2/],
    ["write_stdin", { session_id: 2, chars: "sum.sh\n", yield_time_ms }, /code 0.*\\n5/s],
    ["view_image", { path: "/tmp/plot.png" }, /image\/png/],
  ];
  const calls = steps.map(([type, args], index) => [type.endsWith("_file")
    ? { type: "apply_patch_call", callId: `${index}`, status: "completed", operation: { type, ...args } }
    : functionCall(type, args, { callId: `${index}` })]);
  const model = new ScriptedModel([...calls, [assistantMessage("Done.")]]);
  const { newItems } = await run(new SandboxAgent({ name: "Coder", model }), "Fix it.", { sandbox: { session } });
  const replies = newItems.filter((item) => item.type === "tool_call_output_item");
  steps.forEach(([, , expected], index) => assert.match(JSON.stringify(replies[index].rawItem), expected));
  await applyAndCheck(box, ["notes"]);
  assert.match(fs.readFileSync("notes", "utf8"), /^mended/);
});
