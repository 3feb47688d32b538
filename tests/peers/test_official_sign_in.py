"""Official clients sign in to our server, and the inspector to an official SDK server."""

import asyncio
import subprocess
import sys
from urllib.parse import parse_qsl

import httpx2
from mcp.client.auth import OAuthClientProvider
from mcp.client.client import Client as SdkClient
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from inspector.capture.follow import read_whole
from inspector.reports.export import export
from tests.inspector.client.test_sign_in import issuer_and_server
from tests.peers.node import PEERS, REASON, has_peers
from tests.peers.test_official import blamed
from tests.peers.visit import visit
from tests.support import events_in, forked, listening, need, run_cli

SAID = ["You may.", "developer, with the scopes admin mcp"]


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def check_has_refreshed_and_is_blamed_for_nothing(captures):
    assert any(
        "grant_type=refresh_token" in frame.get("text", "")
        for frame in events_in(captures, "frame")
    )
    assert set(blamed(captures, "client")) <= {
        "token-invalid"
    }  # an expired token that the issuer was asked about


def test_the_python_client_signs_in_refreshes_and_steps_up_in_the_modern_era(captures):
    redirects, storage = [], Storage()

    async def open_page(url):
        redirects.append(dict(parse_qsl(visit(url, 1).partition("?")[2])))

    async def take_redirect():
        return AuthorizationCodeResult(**redirects[-1])

    async def use(url):
        metadata = OAuthClientMetadata(
            client_name="python", redirect_uris=["http://127.0.0.1:1/callback"]
        )
        auth = OAuthClientProvider(url, metadata, storage, open_page, take_redirect)
        async with (
            httpx2.AsyncClient(auth=auth, trust_env=False) as http,
            SdkClient(streamable_http_client(url, http_client=http), mode="auto") as client,
        ):
            first = storage.tokens
            while storage.tokens is first:
                await client.call_tool("sleep", {"seconds": 0.2})
            return [(await client.call_tool(name)).content[0].text for name in ("admin", "whoami")]

    with issuer_and_server("--fault", "short-token=2") as server:
        assert asyncio.run(use(server.url)) == SAID
    check_has_refreshed_and_is_blamed_for_nothing(captures)


def test_the_typescript_client_signs_in_refreshes_and_steps_up_in_the_legacy_era(captures):
    need(has_peers(), REASON)
    with issuer_and_server("--fault", "short-token=2") as server:
        done = subprocess.run(
            ["node", PEERS / "sdk_sign_in.mjs", "legacy", server.url],
            capture_output=True,
            text=True,
            timeout=90,
        )
    assert done.stdout.splitlines() == SAID, done.stderr
    check_has_refreshed_and_is_blamed_for_nothing(captures)


def test_the_inspector_signs_in_to_a_server_on_the_python_sdk(captures):
    with (
        listening(*forked("inspector"), "issuer", "--port", 0, "--approve") as issuer,
        listening(sys.executable, PEERS / "sdk_protected_server.py", issuer.url) as server,
    ):
        done = run_cli("refinspect", "call", "secret", "--url", server.url)
    assert done.stdout == b"the secret\n", done.stderr

    # The issuer has started first.
    of_issuer, of_client = (read_whole(path)[0] for path in sorted(captures.iterdir()))
    assert of_client.exchanges[0].outcome_text == "invalid_token"

    assert "/introspect" in [exchange.target for exchange in of_issuer.exchanges]
    picture = "".join(export(of_issuer.exchanges, "mermaid"))
    assert "Client->>Issuer: POST /token" in picture
    assert "introspect" not in picture
