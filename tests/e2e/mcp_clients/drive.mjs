// Drives hutch mcp with an official client and prints what it saw: drive.mjs FLAVOUR SETTINGS.

const [flavour, settings] = process.argv.slice(2);
const old = flavour === "sdk";
const { Client } = await import(
  old ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  old ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");

const mode = flavour === "pinned" ? { pin: "2026-07-28" } : flavour;
const client = new Client({ name: "drive", version: "1" },
                          old ? {} : { versionNegotiation: { mode } });
const seen = { errors: [] };
client.onerror = (error) => seen.errors.push(String(error));
await client.connect(new StdioClientTransport(JSON.parse(settings)));

const call = (name, args, options) =>
  old ? client.callTool({ name, arguments: args }, undefined, options)
      : client.callTool({ name, arguments: args }, options);
const shell = (command, options) => call("run_shell", { command }, options);

seen.version = old ? null : client.getNegotiatedProtocolVersion();
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);

const failed = await call("run_shell", { command: "cat; exit 3", stdin: "piped" });
const { exit_code, stdout } = failed.structuredContent;
seen.failed = { isError: failed.isError, exit_code, stdout };

await shell("echo kept > /tmp/note; echo new > file");
const python = await call("execute_python", { code: "print(open('/tmp/note').read(), end='')" });
seen.python = python.content[0].text;

const abort = new AbortController();
const long = shell("echo $$ > /tmp/pid; exec sleep 100", { signal: abort.signal });
await shell("until [ -s /tmp/pid ]; do sleep 0.01; done");
abort.abort();
seen.aborted = await long.then(() => false, () => true);
const after = await call("run_shell", {
  command: "while kill -0 $(cat /tmp/pid); do sleep 0.01; done", timeout: 20 });
seen.survivors = after.isError ? after.content[0].text : "";

await call("write_file", { path: "/tmp/a.gif", content: "GIF89a" + "\0".repeat(12) });
seen.picture = (await call("read_file", { path: "/tmp/a.gif" })).content;

const { job } = (await call("run_shell", { command: "read a; exit $a", background: true }))
  .structuredContent;
seen.typed = (await call("job", { job, input: "7\n", wait: 60 })).structuredContent.exit_code;

let told;
const onprogress = ({ message }) => {
  seen.progress ??= message;
  told ??= message && shell("touch /tmp/told");
};
await shell("echo waiting; until [ -e /tmp/told ]; do sleep 0.01; done", { onprogress });
await told;

seen.unknown = await call("nope", {}).catch((error) => error.code);
seen.changes = (await call("show_changes", {})).content[0].text;

await client.close();
console.log(JSON.stringify(seen));
