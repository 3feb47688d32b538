"""`sdk_issuers.py sdk|fastmcp`: a server that is its own issuer, and approves every sign-in.

Every request needs the scope `mcp`, and the tool `admin` needs `admin` too.
"""

import secrets
import socket
import sys
import time

import uvicorn
from mcp.server.auth import provider as auth
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken

listener = socket.create_server(("127.0.0.1", 0))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
REGISTRATION = ClientRegistrationOptions(enabled=True, valid_scopes=["mcp", "admin"])


class Storage:
    """The Python SDK has the endpoints and their checks. It leaves the storage to its user."""

    def __init__(self):
        self.kept = {}

    async def register_client(self, client_info):
        self.kept[client_info.client_id] = client_info

    async def get_client(self, client_id):
        return self.kept.get(client_id)

    async def authorize(self, client, params):
        code = secrets.token_urlsafe()
        fields = params.model_dump(exclude={"state"})
        expires_at = time.time() + 60
        self.kept[code] = auth.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=expires_at, **fields
        )
        return auth.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.kept.pop(code, None)

    load_refresh_token = load_authorization_code

    async def exchange_authorization_code(self, client, grant, scopes=None):
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        owner = {"client_id": client.client_id, "scopes": grant.scopes}
        self.kept[access] = auth.AccessToken(token=access, resource=f"{origin}/mcp", **owner)
        self.kept[refresh] = auth.RefreshToken(token=refresh, **owner)
        return OAuthToken(access_token=access, refresh_token=refresh, scope=" ".join(grant.scopes))

    exchange_refresh_token = exchange_authorization_code

    async def load_access_token(self, token):
        return self.kept.get(token)


def on_the_sdk():
    from mcp.server import MCPServer

    provider = Storage()
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        required_scopes=["mcp"],
        client_registration_options=REGISTRATION,
    )
    server = MCPServer("sdk", auth_server_provider=provider, auth=settings, log_level="ERROR")
    add_tools(server)
    return server.streamable_http_app(), provider


def on_fastmcp():
    from fastmcp import FastMCP
    from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider

    provider = InMemoryOAuthProvider(
        base_url=origin, required_scopes=["mcp"], client_registration_options=REGISTRATION
    )
    server = FastMCP("fastmcp", auth=provider)
    add_tools(server)
    return server.http_app(), provider


def add_tools(server):
    server.tool(name="whoami")(lambda: "somebody")
    server.tool(name="admin")(lambda: "You may.")


inner, provider = {"sdk": on_the_sdk, "fastmcp": on_fastmcp}[sys.argv[1]]()


async def app(scope, receive, send):
    headers = dict(scope.get("headers", ()))
    if headers.get(b"mcp-name") == b"admin":
        token = await provider.load_access_token(headers[b"authorization"].split()[1].decode())
        if "admin" not in token.scopes:
            challenge = (b"www-authenticate", b'Bearer error="insufficient_scope", scope="admin"')
            await send({"type": "http.response.start", "status": 403, "headers": [challenge]})
            return await send({"type": "http.response.body"})
    return await inner(scope, receive, send)


print(f"listening on {origin}/mcp", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
