"""The credentials that a client's config names reach the server or its issuer."""

import json
import re

import pytest

from inspector.client import headers_helper
from inspector.client.config.file import Config
from inspector.client.contact import Contact
from inspector.client.session import open_session
from inspector.system.failures import Unreachable
from tests.inspector.client.odd_issuer import SECRET, deployment
from tests.inspector.outside import serving
from tests.support import TIMEOUT, events_in, run_cli

TOKEN = "correct-horse-battery"


def test_a_codex_config_takes_its_bearer_token_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    config = tmp_path / "config.toml"

    with serving() as server:
        config.write_text(
            f'[mcp_servers.remote]\nurl = "{server.url}"\nbearer_token_env_var = "MY_TOKEN"\n'
        )
        done = run_cli("refinspect", "list", "--era", "legacy", "--config", config)

    assert done.returncode == 0, done.stderr
    assert {headers["Authorization"] for headers, _ in server.received} == {f"Bearer {TOKEN}"}


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


CURSOR = """{"mcpServers": {"a": {"url": "URL", "auth":
  {"CLIENT_ID": "mine", "CLIENT_SECRET": "${env:MY_SECRET}", "scopes": ["read", "more"]}}}}"""
CODEX = f"""mcp_oauth_callback_url = "http://localhost/codex"
[mcp_servers.a]
url = "URL"
scopes = ["read", "more"]
oauth = {{ client_id = "mine", client_secret = "{SECRET}" }}
"""
OPENCODE = """{"mcp": {"a": {"type": "remote", "url": "URL", "oauth":
  {"clientId": "mine", "clientSecret": "{env:MY_SECRET}", "scope": "read more"}}}}"""
ZED = f"""{{"context_servers": {{"a": {{"url": "URL", "oauth":
  {{"client_id": "mine", "client_secret": "{SECRET}"}}}}}}}}"""


@pytest.mark.parametrize(
    ("name", "text", "scopes", "redirect"),
    [
        (".cursor/mcp.json", CURSOR, "read more", r"http://localhost:\d+/callback"),
        ("config.toml", CODEX, "read more", r"http://localhost:\d+/codex"),
        ("opencode.json", OPENCODE, "read more", r"http://127.0.0.1:\d+/mcp/oauth/callback"),
        ("settings.json", ZED, "read", r"http://127.0.0.1:\d+/callback"),
    ],
    ids=["cursor", "codex", "opencode", "zed"],
)
def test_it_signs_in_as_the_configs_client(name, text, scopes, redirect, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SECRET", SECRET)
    with deployment("needs-secret") as server:
        config = written(tmp_path / name, text.replace("URL", server.url))
        done = run_cli("refinspect", "call", "read", "--config", config)

    [query] = server.sent_to("/authorize")
    assert done.stdout.decode() == f"{scopes}\n"
    assert query["client_id"] == "mine" and server.sent_to("/register") == []
    assert re.fullmatch(redirect, query["redirect_uri"])
    assert b"does not use" not in done.stderr


def test_cursors_client_prefers_the_port_that_cursor_uses(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SECRET", SECRET)
    config = written(tmp_path / "mcp.json", CURSOR.replace("URL", "http://127.0.0.1:1/mcp"))
    assert Config(config).target("a").oauth.usual_port == 8787


@pytest.mark.parametrize("oauth", [False, {"enabled": False}])
def test_a_config_turns_the_sign_in_off(oauth, tmp_path):
    with deployment() as server:
        entry = {"type": "remote", "url": server.url, "oauth": oauth, "timeout": 9000}
        config = written(tmp_path / "opencode.json", json.dumps({"mcp": {"a": entry}}))
        done = run_cli("refinspect", "list", "--config", config)

    assert {path for path, _ in server.requests} == {"/mcp"}
    assert done.returncode == 2 and b"which turns signing in off" in done.stderr
    assert b"""server 'a': refinspect does not use "timeout"\n""" in done.stderr


HELPER = f"""echo ran >> runs
echo '{{"Authorization": "Bearer {TOKEN}", "X-Name": "'$CLAUDE_CODE_MCP_SERVER_NAME'", "X-A": "2"}}'
"""


def with_a_helper(folder, url, line):
    (folder / "helper.sh").write_text(HELPER)
    entry = {"url": url, "headers": {"x-a": "1", "X-B": "1"}, "headersHelper": line}
    return written(folder / ".mcp.json", json.dumps({"mcpServers": {"mine": entry}}))


def test_a_headers_helper_runs_once_in_the_project_and_its_token_is_not_kept(tmp_path, captures):
    with serving() as server:
        config = with_a_helper(tmp_path, server.url, "sh ${CLAUDE_PLUGIN_ROOT}/helper.sh")
        done = run_cli("refinspect", "list", "--config", config, "-H", "X-B: 3")

    assert done.returncode == 0, done.stderr
    names = ("Authorization", "X-Name", "X-A", "X-B")
    sent = {tuple(headers[name] for name in names) for headers, _ in server.received}
    assert sent == {(f"Bearer {TOKEN}", "mine", "2", "3")}
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert events_in(captures) and TOKEN not in str(events_in(captures))


async def test_on_the_screen_a_helper_runs_only_when_its_server_is_used(tmp_path):
    with serving() as server:
        target = Config(with_a_helper(tmp_path, server.url, "sh helper.sh")).target("mine")
        assert not (tmp_path / "runs").exists()
        async with open_session(Contact(target, era="legacy"), TIMEOUT):
            pass
    assert {headers["Authorization"] for headers, _ in server.received} == {f"Bearer {TOKEN}"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("echo run kinit >&2; exit 3", "exited with status 3, and said: run kinit"),
        (f"echo {TOKEN}", "must print a JSON object of strings"),
        ("""echo '{"A B": "1"}'""", "not one line of ASCII"),
    ],
)
def test_a_helper_that_fails_is_named(line, cause, tmp_path):
    with serving() as server:
        config = tmp_path / "config.toml"
        entry = f'url = "{server.url}"\nhttp_headers_helper = {json.dumps(line)}'
        config.write_text(f"[mcp_servers.a]\n{entry}")
        done = run_cli("refinspect", "list", "--config", config)

    assert (done.returncode, server.received) == (2, [])
    assert cause in done.stderr.decode() and TOKEN not in done.stderr.decode()


async def test_a_helper_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(headers_helper, "_SECONDS", 0)
    with pytest.raises(Unreachable, match="did not end"):
        await headers_helper.HeadersHelper("sleep 600", (), None).run()
