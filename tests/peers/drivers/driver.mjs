import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [target, ...args] = process.argv.slice(2);
const client = new Client({ name: "driver", version: "1" }, { versionNegotiation: { mode: "auto" } });
await client.connect(target.startsWith("http")
  ? new StreamableHTTPClientTransport(new URL(target))
  : new StdioClientTransport({ command: target, args }));
await client.listTools();
for (const text of ["first", "second"]) {
  const line = await client.callTool({ name: "echo", arguments: { text } })
    .then((result) => ({ text: result.content[0].text }))
    .catch((error) => ({ error: String(error) }));
  console.log(JSON.stringify(line));
}
await client.close();
