"""`sdk_protected_server.py ISSUER`: an official SDK server that accepts the issuer's tokens."""

import socket
import sys

import httpx2
import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings

listener = socket.create_server(("127.0.0.1", 0))
url, issuer = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", sys.argv[1]


class Verifier:
    async def verify_token(self, token):
        async with httpx2.AsyncClient(trust_env=False) as http:
            claims = (await http.post(f"{issuer}/introspect", data={"token": token})).json()
        is_ours = claims["active"] and claims["aud"] == url
        return (
            AccessToken(
                token=token,
                client_id=claims["client_id"],
                scopes=claims["scope"].split(),
                resource=url,
            )
            if is_ours
            else None
        )


server = MCPServer(
    "protected",
    token_verifier=Verifier(),
    auth=AuthSettings(issuer_url=issuer, resource_server_url=url, required_scopes=["read"]),
)
server.tool(name="secret")(lambda: "the secret")
print(f"listening on {url}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
