// A driver that takes commands, for the official TypeScript client.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const LISTS = { tools: "listTools", resources: "listResources", templates: "listResourceTemplates", prompts: "listPrompts" };
const connections = new Map();
const stoppers = new Map();
const write = (line) => console.log(JSON.stringify(line));

// Keeps a sign-in in memory, and stands in for the user's browser. The issuer approves at once.
function authProvider() {
  const kept = {};
  const redirectUrl = "http://127.0.0.1:1/callback";
  return {
    redirectUrl,
    clientMetadata: { client_name: "driver", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    state: () => (kept.state = crypto.randomUUID()),
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
    invalidateCredentials: (what) => (what === "all" ? Object.keys(kept) : [what]).forEach((key) => delete kept[key]),
    async redirectToAuthorization(page) {
      const response = await fetch(page, { redirect: "manual" });
      this.redirect = new URL(response.headers.get("location")).searchParams;
      // The SDK leaves this to the application.
      if (this.redirect.get("state") !== kept.state) throw new Error("the state differs");
    },
  };
}

// After each redirect the SDK throws, and the application finishes the sign-in and tries again.
async function signingIn(connection, action, tries = 3) {
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof UnauthorizedError) || !connection.auth?.redirect || !tries) throw error;
    await connection.transport.finishAuth(connection.auth.redirect);
    return signingIn(connection, action, tries - 1);
  }
}

async function connect({ id, url, command, capabilities, answers, sign_in }, signal) {
  const connection = { auth: sign_in ? authProvider() : undefined, watched: new Map() };
  connection.answer = async ({ method, params }) => {
    write({ of: id, asked: params ?? null });
    return sleep(1000 * (answers.seconds ?? 0), answers[method]);
  };

  await signingIn(connection, () => {
    const tasks = new TasksClientExtension();
    const options = { capabilities, extensions: [tasks], versionNegotiation: { mode: "auto" } };
    const client = new Client({ name: "driver", version: "1" }, options);
    for (const method of ["elicitation/create", "sampling/createMessage", "roots/list"]) {
      if (capabilities[method.split("/")[0]]) client.setRequestHandler(method, connection.answer);
    }
    client.setNotificationHandler("notifications/resources/updated", ({ params }) => {
      for (const [of, uri] of connection.watched) if (params.uri.startsWith(uri)) write({ of, updated: params.uri });
    });

    const transport = url
      ? new StreamableHTTPClientTransport(new URL(url), { authProvider: connection.auth })
      : new StdioClientTransport({ command: command[0], args: command.slice(1) });
    Object.assign(connection, { client, transport, tasks });
    return client.connect(transport, { signal });
  });
  connections.set(id, connection);
  return {};
}

async function followTask({ tasks, answer }, params, options) {
  const outcome = await tasks.callTool(params, options);
  if (outcome.kind === "result") return outcome.result;

  const { taskId } = outcome.task;
  const answered = new Set();
  options.signal.onabort = () => tasks.cancel(taskId).catch(() => {});
  const task = await tasks.waitFor(taskId, {
    signal: options.signal,
    async onUpdate({ inputRequests = {} }) {
      for (const [key, question] of Object.entries(inputRequests)) {
        if (!answered.has(key)) await tasks.update(taskId, { [key]: await answer(question) });
        answered.add(key);
      }
    },
  });
  if (task.status !== "completed") throw new Error(JSON.stringify(task));
  return task.result;
}

async function subscribe({ client, watched }, { id, uri }, options) {
  const subscription = client.getProtocolEra() === "modern"
    ? await client.listen({ resourceSubscriptions: [uri] }, options)
    : await client.subscribeResource({ uri }, options);
  watched.set(id, uri);
  options.signal.onabort = () => {
    watched.delete(id);
    (subscription.close?.() ?? client.unsubscribeResource({ uri })).catch(() => {});
  };
  return {};
}

async function resultOf(connection, command, options) {
  const { client, transport } = connection;
  const { id, name, arguments: input, uri, ref, argument } = command;
  if (command.progress) options.onprogress = (progress) => write({ of: id, ...progress });

  switch (command.do) {
    case "list": return client[LISTS[command.what]](undefined, options);
    case "read": return client.readResource({ uri }, options);
    case "prompt": return client.getPrompt({ name, arguments: input }, options);
    case "complete": return client.complete({ ref, argument }, options);
    case "subscribe": return subscribe(connection, command, options);
    case "cancel": return stoppers.get(command.of).abort() ?? {};
    case "call":
      if (!command.task) return client.callTool({ name, arguments: input }, options);
      if (client.getProtocolEra() === "modern") return followTask(connection, { name, arguments: input }, options);
      return undefined;
    case "close":
      await transport.terminateSession?.().catch(() => {});
      await client.close();
      return {};
  }
}

async function run(command) {
  const { id } = command;
  const connection = connections.get(command.client) ?? {};
  const stopper = new AbortController();
  stoppers.set(id, stopper);
  try {
    const result = command.do === "connect"
      ? await connect(command, stopper.signal)
      : await signingIn(connection, () => resultOf(connection, command, { signal: stopper.signal }));
    write(result === undefined ? { id, unsupported: true } : { id, result });
  } catch (error) {
    write({ id, error: `${error} ${JSON.stringify({ code: error.code, data: error.data })}` });
  }
}

for await (const line of createInterface({ input: process.stdin })) run(JSON.parse(line));
