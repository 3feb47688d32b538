// Uses each feature of an official TypeScript client: sdk_client.mjs modern|legacy|v1 URL, or … COMMAND ARGUMENT…
import assert from "node:assert/strict";

const [kind, target, ...args] = process.argv.slice(2);
const isV1 = kind === "v1";
const load = (v1, v2) => import(isV1 ? `@modelcontextprotocol/sdk/${v1}.js` : `@modelcontextprotocol/client${v2}`);
const { Client } = await load("client/index", "");
const types = isV1 ? await load("types") : {};

async function transport() {
  if (target.endsWith("/sse")) return new (await load("client/sse", "")).SSEClientTransport(new URL(target));
  if (target.startsWith("http")) return new (await load("client/streamableHttp", "")).StreamableHTTPClientTransport(new URL(target));
  return new (await load("client/stdio", "/stdio")).StdioClientTransport({ command: target, args, env: process.env, stderr: "ignore" });
}

const client = new Client({ name: "typescript-client", version: "1" }, {
  capabilities: { elicitation: { form: {}, url: {} }, sampling: {}, roots: { listChanged: true } },
  versionNegotiation: { mode: kind === "modern" ? "auto" : "legacy" },
});
const answer = (method, schema, handler) => client.setRequestHandler(isV1 ? types[schema] : method, handler);
const next = (method, schema) => new Promise((resolve) => client.setNotificationHandler(isV1 ? types[schema] : method, resolve));
const call = (name, input = {}, options = {}) => client.callTool({ name, arguments: input }, ...(isV1 ? [undefined, options] : [options]));
const text = async (...rest) => (await call(...rest)).content[0].text;

answer("elicitation/create", "ElicitRequestSchema", ({ params }) =>
  params.mode === "url" ? { action: "accept" } : { action: "accept", content: { name: "Ada" } });
answer("sampling/createMessage", "CreateMessageRequestSchema", () => ({ role: "assistant", model: "m", content: { type: "text", text: "Hi" } }));
answer("roots/list", "ListRootsRequestSchema", () => ({ roots: [{ uri: "file:///project" }] }));
const wire = await transport();
await client.connect(wire);
if (!isV1) assert.equal(client.getProtocolEra(), kind);

let page = await client.listTools();
const tools = [...page.tools];
while (page.nextCursor) tools.push(...(page = await client.listTools({ cursor: page.nextCursor })).tools);
assert.ok(tools.length > 40);
assert.equal(await text("echo", { text: "é" }), "é");
assert.deepEqual((await call("add", { a: 1, b: 2 })).structuredContent, { total: 3 });
assert.equal((await call("fail")).isError, true);
await assert.rejects(call("crash"), { code: -32603 });
assert.equal((await call("test_multiple_content_types")).content.length, 3);
assert.equal((await call("test_audio_content")).content[0].type, "audio");
assert.equal((await call("link")).content[0].type, "resource_link");
assert.equal(await text("test_mirrored_header", { region: "zürich" }), "The region is zürich.");
assert.equal(await text("ask"), "Hello, Ada!");
assert.match(await text("visit"), /agreed/);
assert.equal(await text("test_input_required_result_multiple_inputs"), "Hi Ada, you have 1 roots.");
assert.match(await text("test_reconnection"), /after the stream/);

const stop = new AbortController();
await assert.rejects(call("sleep", { seconds: 600 }, { signal: stop.signal, onprogress: () => stop.abort() }));

assert.ok((await client.listResources()).resources.length && (await client.listResourceTemplates()).resourceTemplates.length);
assert.match((await client.readResource({ uri: "rules://c" })).contents[0].text, /_meta/);
assert.ok((await client.listPrompts()).prompts.length);
assert.match((await client.getPrompt({ name: "test_prompt_with_arguments", arguments: { arg1: "a", arg2: "b" } })).messages[0].content.text, /'b'/);
const completed = await client.complete({ ref: { type: "ref/resource", uri: "rules://{letter}" }, argument: { name: "letter", value: "" } });
assert.deepEqual(completed.completion.values, ["a", "b", "c"]);

const uri = "test://watched-resource";
const changes = [
  next("notifications/resources/updated", "ResourceUpdatedNotificationSchema"),
  next("notifications/tools/list_changed", "ToolListChangedNotificationSchema"),
];
const subscription = kind === "modern" ? await client.listen({ toolsListChanged: true, resourceSubscriptions: [uri] }) : await client.subscribeResource({ uri });
await call("touch");
await call("test_trigger_tool_change");
await Promise.all(changes);
if (kind === "modern") {
  await subscription.close();
} else {
  await client.unsubscribeResource({ uri });
  await client.ping();
  await client.sendRootsListChanged();
  await client.setLoggingLevel("error");
  const logged = next("notifications/message", "LoggingMessageNotificationSchema");
  await call("test_logging_tool");
  assert.equal((await logged).params.level, "error");
}
const { sessionId, protocolVersion } = wire;
await client.close();
if (sessionId && wire.terminateSession) {
  // An open transport would reopen its GET stream when the session ends, so use a new one.
  const closer = new wire.constructor(wire._url, { sessionId });
  closer.setProtocolVersion(protocolVersion);
  await closer.terminateSession();
}
console.log("done");
