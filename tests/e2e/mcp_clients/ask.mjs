// Answers the questions of hutch mcp --ask with an official client: ask.mjs FLAVOUR SETTINGS.

const [flavour, settings] = process.argv.slice(2);
const old = flavour === "sdk";
const { Client } = await import(
  old ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  old ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");
const method = old ? (await import("@modelcontextprotocol/sdk/types.js")).ElicitRequestSchema
                   : "elicitation/create";

const mode = flavour === "pinned" ? { pin: "2026-07-28" } : flavour;
const client = new Client({ name: "ask", version: "1" }, {
  capabilities: { elicitation: { form: {} } }, ...(old ? {} : { versionNegotiation: { mode } }) });
const seen = { asked: [], outputs: [], errors: [] };
client.onerror = (error) => seen.errors.push(String(error));
client.setRequestHandler(method, async ({ params }) => {
  seen.asked.push(params.message);
  return params.message.includes("one.test") ? { action: "accept", content: { allow: "sandbox" } }
                                             : { action: "decline" };
});
await client.connect(new StdioClientTransport(JSON.parse(settings)));

for (const hosts of ["one one two", "one"]) {
  const command = `printf 'ran '; for host in ${hosts}; do
                     curl -s -o /dev/null -w '%{http_code} ' http://$host.test/; done`;
  const result = await client.callTool({ name: "run_shell", arguments: { command } });
  seen.outputs.push(result.structuredContent.stdout);
}
await client.close();
console.log(JSON.stringify(seen));
