// An issuer on oidc-provider, which approves every sign-in as "ada". A server introspects as "server".
import { createServer } from "node:http";
import Provider from "oidc-provider";

console.warn = console.info = () => {}; // it warns of each default that is not for production
const http = createServer();
await new Promise((resolve) => http.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${http.address().port}`;

const provider = new Provider(issuer, {
  clients: [{ client_id: "server", client_secret: "a+b:c/d%e", grant_types: [], response_types: [], redirect_uris: [] }],
  cookies: { keys: ["only for tests"] },
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (context, resource) => ({ scope: "mcp admin", audience: process.argv[2] ?? resource }),
    },
  },
});
const serve = provider.callback();

http.on("request", async (request, response) => {
  if (!request.url.startsWith("/interaction/")) return serve(request, response);

  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "ada", clientId: params.client_id });
  grant.addOIDCScope("offline_access");
  grant.addResourceScope(params.resource, params.scope);
  const result = { login: { accountId: "ada" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
});
console.error(`listening on ${issuer}`);
