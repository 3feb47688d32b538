// Makes a list of calls with the official client, and prints what each returned, as JSON.
// node calls.mjs legacy|modern '[["tool", {"argument": 1}], …]' URL, or … COMMAND ARGUMENT…
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [era, plan, target, ...args] = process.argv.slice(2);
const client = new Client({ name: "calls", version: "1" }, {
  capabilities: { elicitation: { form: {}, url: {} } },
  versionNegotiation: { mode: era === "modern" ? "auto" : "legacy" },
});
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { name: "Ada" } }));
await client.connect(target.startsWith("http")
  ? new StreamableHTTPClientTransport(new URL(target))
  : new StdioClientTransport({ command: target, args, env: process.env, stderr: "ignore" }));

const outcomes = { tools: (await client.listTools()).tools.map((tool) => tool.name) };
for (const [name, input] of JSON.parse(plan)) {
  const steps = [];
  outcomes[`${name} ${JSON.stringify(input)}`] = await client
    .callTool({ name, arguments: input }, { onprogress: (step) => steps.push(step) })
    .then(({ _meta, ...result }) => ({ result, has_progress: steps.length > 0 }))
    .catch((error) => ({ error: error.code ?? String(error) }));
}
console.log(JSON.stringify(outcomes));
await client.close();
