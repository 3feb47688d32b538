// A server on the official TypeScript SDK with each kind of tool that the scenarios call.
// It serves stdio, or HTTP with sessions and resumable streams if given `http`.
import peers from "./package.json" with { type: "json" };
import { randomUUID } from "node:crypto";
import { setTimeout as wait } from "node:timers/promises";
import * as sdk from "@modelcontextprotocol/server";
import { z } from "zod";

const STEP_SECONDS = 0.2;
const say = (text) => ({ content: [{ type: "text", text }] });

async function sleep({ seconds }, { mcpReq }) {
  const steps = Math.max(1, Math.ceil(seconds / STEP_SECONDS));
  const progressToken = mcpReq._meta?.progressToken;
  for (let progress = 0; progress < steps; progress++) {
    if (progressToken !== undefined) {
      await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress } });
    }
    await wait((1000 * seconds) / steps, null, { signal: mcpReq.signal });
  }
  return say("awake");
}

function ask({ mcpReq }) {
  if (mcpReq.inputResponses?.name) {
    return say(`Hello, ${sdk.acceptedContent(mcpReq.inputResponses, "name")?.name}!`);
  }
  const requestedSchema = z.object({ name: z.string() });
  const name = sdk.inputRequired.elicit({ message: "Who is there?", requestedSchema });
  return sdk.inputRequired({ inputRequests: { name } });
}

function build(announce) {
  const server = new sdk.McpServer({ name: "typescript-sdk", version: peers.dependencies["@modelcontextprotocol/server"] });
  server.registerTool("echo", { inputSchema: z.object({ text: z.string() }) }, ({ text }) => say(text));
  server.registerTool("sleep", { inputSchema: z.object({ seconds: z.number() }) }, sleep);
  server.registerTool("ask", {}, ask);
  server.registerTool("crash", {}, () => { throw new Error("on purpose"); });
  server.registerTool("change", {}, () => {
    announce ? announce() : server.sendToolListChanged();
    return say("announced");
  });
  return server;
}

// The events of one session.
class Events {
  events = [];

  async storeEvent(stream, message) {
    return String(this.events.push({ stream, message }));
  }

  async getStreamIdForEventId(id) {
    return this.events[id - 1]?.stream;
  }

  async replayEventsAfter(id, { send }) {
    const wanted = this.events[id - 1].stream;
    for (let index = Number(id); index < this.events.length; index++) {
      const { stream, message } = this.events[index];
      if (stream === wanted && message.jsonrpc) await send(String(index + 1), message);
    }
    return wanted;
  }
}

async function serveHttp() {
  const { createServer } = await import("node:http");
  const node = await import("@modelcontextprotocol/node");
  const modern = sdk.createMcpHandler(() => build(() => modern.notify.toolsChanged()), { legacy: "reject" });
  const sessions = new Map();

  async function serveLegacy(request) {
    const id = request.headers.get("mcp-session-id");
    if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });

    const transport = new sdk.WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      eventStore: new Events(),
      onsessioninitialized: (given) => sessions.set(given, transport),
      onsessionclosed: (given) => sessions.delete(given),
    });
    await build().connect(transport);
    return transport.handleRequest(request);
  }

  const fetch = async (request) => (await sdk.isLegacyRequest(request)) ? serveLegacy(request) : modern.fetch(request);
  const guards = [node.localhostHostValidation(), node.localhostOriginValidation()];
  const handle = node.toNodeHandler({ fetch });
  const http = createServer((request, response) => guards.every((guard) => guard(request, response)) && handle(request, response));
  http.listen(0, "127.0.0.1", () => console.error(`listening on http://127.0.0.1:${http.address().port}/mcp`));
}

if (process.argv[2] === "http") {
  await serveHttp();
} else {
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  serveStdio(() => build());
}
