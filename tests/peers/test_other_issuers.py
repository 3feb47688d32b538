"""The inspector signs in at issuers that others wrote, and refserver serves with one."""

import os
import sys
from contextlib import contextmanager

import pytest

from inspector.oauth import store
from tests.inspector.client.odd_issuer import deployment
from tests.peers.node import PEERS, REASON, has_peers
from tests.support import events_in, forked, http_process, listening, need, run_cli

SERVER_CLIENT = {"REFSERVER_ISSUER_CLIENT": "server:a+b:c/d%e"}


@contextmanager
def oidc_provider(*audience):
    need(has_peers(), REASON)
    with listening("node", PEERS / "oidc_provider.mjs", *audience) as issuer:
        yield issuer.url


def refserver_for(issuer, *options):
    env = {**os.environ, **SERVER_CLIENT}
    return http_process("--issuer", issuer, "--scope", "mcp", *options, env=env)


@contextmanager
def server_of(kind):
    if kind == "oidc-provider":
        with oidc_provider() as issuer, refserver_for(issuer) as server:
            yield server.url
    else:
        with listening(sys.executable, PEERS / "sdk_issuers.py", kind) as server:
            yield server.url


@pytest.mark.parametrize("kind", ["oidc-provider", "sdk", "fastmcp"])
def test_it_signs_in_refreshes_and_steps_up(kind, tmp_path):
    def call(tool, capture):
        done = run_cli("refinspect", "call", tool, "--url", url, "--capture", tmp_path / capture)
        assert done.returncode == 0, done.stderr.decode()

        stored = store.load(url)
        secrets.update([stored.access_token, stored.refresh_token])
        bodies = [frame.get("text", "") for frame in events_in(tmp_path / capture, "frame")]
        return [body.split("&")[0] for body in bodies if body.startswith("grant_type=")]

    secrets = set()
    with server_of(kind) as url:
        assert call("whoami", "first") == ["grant_type=authorization_code"]

        stored = store.load(url)
        stored.access_token = "no-longer-good"
        store.save(url, stored)
        assert call("whoami", "second") == ["grant_type=refresh_token"]

        # The refresh shows that the issuer still knows the client, before the user is sent there.
        steps = ["grant_type=refresh_token", "grant_type=authorization_code"]
        assert call("admin", "third") == steps

    assert {"mcp", "admin"} <= set(store.load(url).scopes)
    for name in ("first", "second", "third"):
        assert not any(secret in (tmp_path / name).read_text() for secret in secrets)
        assert run_cli("refinspect", "check", tmp_path / name).returncode == 0


def test_a_wrong_audience_is_named_on_both_sides_and_can_be_set():
    with oidc_provider("api://mine") as issuer:
        with refserver_for(issuer) as server:
            done = run_cli("refinspect", "call", "whoami", "--url", server.url)
        assert b"[audience-wrong]" in done.stderr and b"api://mine" in done.stderr
        assert b"--audience" in b"".join(server.said)

        with refserver_for(issuer, "--audience", "api://mine") as server:
            assert b"ada" in run_cli("refinspect", "call", "whoami", "--url", server.url).stdout


def said_at_the_start(issuer):
    command = forked("refserver", "http", "--port", 0, "--issuer", issuer)
    with listening(*command) as server:
        done = run_cli("refinspect", "list", "--url", server.url, "-H", "Authorization: Bearer x")
    return b"".join(server.said_before), done.stderr


def test_refserver_says_at_its_start_that_it_cannot_use_an_issuer():
    with deployment() as without_introspection:
        for said in said_at_the_start(without_introspection.origin):
            assert b"no https introspection_endpoint" in said and b"verify_token" in said

    with oidc_provider() as issuer:
        assert b"REFSERVER_ISSUER_CLIENT=ID:SECRET" in said_at_the_start(issuer)[0]
        assert b"pass exactly that" in said_at_the_start(f"{issuer}/")[0]
    assert b"cannot be reached" in said_at_the_start(issuer)[0]
