"""A token that a client's config names reaches the server."""

from tests.inspector.outside import serving
from tests.support import run_cli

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
