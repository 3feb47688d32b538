"""The config files of real clients."""

import json

import pytest

from inspector.client.config.file import Config
from inspector.values.hand_edited import read_json_with_comments

URL = "http://127.0.0.1:1/mcp"

VS_CODE = """{
  // Mine
  "inputs": [{"id": "api-key", "type": "promptString"}],
  "servers": {
    "local": {"type": "stdio", "command": "node", "args": ["${workspaceFolder}/a.js"],
              "envFile": ".env",},
    "remote": {"type": "http", "url": "${env:BASE}/mcp", "headers": {"X-Key": "${input:api-key}"}},
    "old": {"type": "sse", "url": "http://127.0.0.1:1/sse"},
    "default": {"command": "${NOT_SET:-node}"},
  },
}"""

PLUGIN = """{
  "local": {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/a.js"], "env": {"A": "${VALUE}"}},
  "remote": {"type": "http", "url": "http://127.0.0.1:1/mcp", "headers": {"X-Key": "${VALUE}"}}
}"""

GEMINI = """{
  "theme": "Default",
  "mcpServers": {
    "local": {"command": "node", "args": ["a.js"], "env": {"A": "$VALUE"}, "timeout": 30000},
    "remote": {"httpUrl": "http://127.0.0.1:1/mcp", "headers": {"X-Key": "$VALUE"}, "trust": true}
  }
}"""

CODEX = """model = "a-model"

[mcp_servers.local]
command = "node"
args = ["a.js"]
startup_timeout_sec = 20

[mcp_servers.local.env]
A = "é 7"

[mcp_servers.remote]
url = "http://127.0.0.1:1/mcp"
env_http_headers = { "X-Key" = "VALUE" }
"""

OPENCODE = """{
  "mcp": {
    "local": {"type": "local", "command": ["node", "a.js"], "environment": {"A": "{env:VALUE}"}},
    "remote": {"type": "remote", "url": "http://127.0.0.1:1/mcp", "enabled": true,
               "headers": {"X-Key": "{env:VALUE}"}, "oauth": false},
  }
}"""


@pytest.fixture
def config(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return Config(path)

    return write


def as_on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


@pytest.mark.parametrize("saved", [str, as_on_windows])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".mcp.json", PLUGIN),
        (".gemini/settings.json", GEMINI),
        (".codex/config.toml", CODEX),
        ("opencode.json", OPENCODE),
    ],
    ids=["plugin", "gemini", "codex", "opencode"],
)
def test_each_clients_config(name, text, saved, config, monkeypatch):
    monkeypatch.setenv("VALUE", "é 7")
    read = config(name, saved(text))

    local = read.target("local")
    assert local.command[0] == "node"
    assert local.command[1].endswith("a.js")
    assert local.env == (("A", "é 7"),)

    monkeypatch.setenv("VALUE", "k")
    remote = read.target("remote")
    assert remote.url.text == URL
    assert remote.headers == (("X-Key", "k"),)


def test_the_variables_and_comments_of_vs_code(config, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("A='b c'")
    read = config(".vscode/mcp.json", as_on_windows(VS_CODE))

    local = read.target("local")
    assert local.command == ("node", f"{tmp_path}/a.js")
    assert local.env == (("A", "b c"),)
    assert local.cwd == str(tmp_path)
    assert read.target("default").command == ("node",)
    assert read.target("old").sse_url.target == "/sse"

    with pytest.raises(ValueError, match=r"it needs \$\{env:BASE\}: set BASE"):
        read.target("remote")
    monkeypatch.setenv("BASE", "http://127.0.0.1:1")

    with pytest.raises(ValueError, match="set API_KEY"):
        read.target("remote")
    monkeypatch.setenv("API_KEY", "k")
    assert read.target("remote").headers == (("X-Key", "k"),)


@pytest.mark.parametrize(
    ("path", "escape"),
    [(r"D:\projects\mcp\server.py", r"\p"), (r"C:\new\tools", r"\n"), (r"C:\Users\me", r"\U")],
)
def test_a_windows_path_with_single_backslashes_is_refused(path, escape, config):
    with pytest.raises(ValueError, match="backslash") as raised:
        config("c.json", '{"mcpServers": {"a": {"command": "' + path + '"}}}').target("a")
    assert escape in str(raised.value)


def test_a_windows_path_with_double_backslashes_is_kept(config):
    path = r"D:\projects\new\server.py"
    text = json.dumps({"mcpServers": {"a": {"command": "python", "args": [path]}}})
    assert config("c.json", text).target("a").command == ("python", path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```json\n{}", "on line 1: Expected a value, found '`'"),
        ('{\n"a":1\n"b":2}', "on line 3: Expected 'comma' or '}', found '\"'"),
        ('{"a":\n“x”}', "on line 2: Expected a value, found '“'"),
    ],
)
def test_a_config_that_is_not_json_is_refused_in_plain_words(text, cause):
    with pytest.raises(ValueError, match="not JSON") as raised:
        read_json_with_comments(text)
    assert str(raised.value).endswith(cause)
