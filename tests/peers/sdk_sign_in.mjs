// The official TypeScript client signs in, outlasts its token, and steps up: sdk_sign_in.mjs modern|legacy URL
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [kind, url] = process.argv.slice(2);
const kept = {};
const redirectUrl = "http://127.0.0.1:1/callback";
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "typescript", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  async redirectToAuthorization(page) {
    kept.redirect = new URL((await fetch(page, { redirect: "manual" })).headers.get("location")).searchParams;
  },
};

let client, transport;
async function signingIn(action) {
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof UnauthorizedError)) throw error;
    await transport.finishAuth(kept.redirect);
    return await action();
  }
}
const say = async (name) => console.log((await signingIn(() => client.callTool({ name, arguments: {} }))).content[0].text);

await signingIn(() => {
  client = new Client({ name: "typescript", version: "1" }, { versionNegotiation: { mode: kind === "modern" ? "auto" : "legacy" } });
  return client.connect((transport = new StreamableHTTPClientTransport(new URL(url), { authProvider })));
});
for (const first = kept.tokens; kept.tokens === first; ) {
  await client.listTools();
  await client.callTool({ name: "sleep", arguments: { seconds: 0.2 } });
}
await say("admin");
await say("whoami");
await client.close();
