"""The config files of real clients."""

import json
import re
from pathlib import Path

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


def only(config, name, entry, table="mcpServers", **more):
    return config(name, json.dumps({table: {"a": entry}, **more})).target("a")


def notes_of(target):
    return [note.partition("server 'a': ")[2] for note in target.notes]


def test_gemini_leaves_what_is_not_set_and_reads_its_env_file(config, tmp_path):
    (tmp_path / ".env").write_text("FROM_FILE=7")
    env = {"A": "pa$word1", "B": "$NOT_SET", "C": "$FROM_FILE", "D": "${NOT_SET:-8}"}
    target = only(config, ".gemini/settings.json", {"command": "node", "env": env})

    assert dict(target.env) == {"A": "pa$word1", "B": "$NOT_SET", "C": "7", "D": "8"}
    assert notes_of(target) == ["NOT_SET is not set, so $NOT_SET is passed on as text"]


def test_codex_leaves_out_a_header_whose_variable_is_not_set(config):
    target = config("config.toml", CODEX).target("remote")
    assert target.headers == ()
    assert target.notes[0].endswith("VALUE is not set, so it gives no header X-Key")


@pytest.mark.parametrize(
    ("name", "outer", "expected"),
    [
        (".cursor/mcp.json", None, "Key:${X}"),
        (".cursor/mcp.json", "outer", "Key:${X}"),
        (".mcp.json", None, "Key:${X}"),
        (".mcp.json", "outer", "Key:outer"),
    ],
)
def test_a_variable_of_the_entrys_own_is_left_for_it(name, outer, expected, config, monkeypatch):
    if outer:
        monkeypatch.setenv("X", outer)
    target = only(config, name, {"command": "npx", "args": ["Key:${X}"], "env": {"X": "own"}})
    assert (target.command, target.env) == (("npx", expected), (("X", "own"),))


def test_a_variable_that_only_names_itself_is_refused(config):
    with pytest.raises(ValueError, match="set X in the environment"):
        only(config, ".cursor/mcp.json", {"command": "npx", "env": {"X": "${X}"}})


def test_cursor_takes_a_whole_command_line(config, tmp_path):
    (tmp_path / "my server").touch()
    line = only(config, ".cursor/mcp.json", {"command": "npx -y 'a b'"})
    path = only(config, ".cursor/mcp.json", {"command": "./my server"})
    assert (line.command, path.command) == (("npx", "-y", "a b"), ("./my server",))


def test_the_folders_and_settings_of_a_vs_code_workspace(config, tmp_path):
    (tmp_path / "web").mkdir()
    folders = [{"path": "web"}, {"name": "api", "path": "services/back"}]
    words = ["${workspaceFolder:api}/a.js", "${workspaceFolderBasename:api}", "${workspaceFolder}"]
    entry = {"command": "${config:my.node}", "args": [*words, "~/b"]}
    settings = {"my.node": "node22", "mcp": {"servers": {"a": entry}}}

    workspace = config("all.code-workspace", json.dumps({"folders": folders, "settings": settings}))
    expected = (
        "node22",
        f"{tmp_path}/services/back/a.js",
        "back",
        f"{tmp_path}/web",
        f"{Path.home()}/b",
    )
    assert workspace.target("a").command == expected

    (tmp_path / "web/.vscode").mkdir()
    (tmp_path / "web/.vscode/settings.json").write_text('{"my.node": "node22"}')
    assert only(config, "web/.vscode/mcp.json", entry, "servers").command == expected


@pytest.mark.parametrize("written", ["${workspaceFolder:api}", "${config:a.b}", "${command:pick}"])
def test_a_variable_of_vs_code_that_has_no_value_is_refused_by_name(written, config):
    with pytest.raises(ValueError, match=re.escape(written)):
        only(config, ".vscode/mcp.json", {"command": "node", "args": [written]}, "servers")


def test_the_context_servers_of_zed(config, tmp_path):
    servers = {
        "new": {"source": "custom", "command": "node", "args": ["${A}"], "env": None},
        "old": {"command": {"path": "node", "args": ["${A}"], "env": {"B": "1"}}, "settings": {}},
        "remote": {"url": URL, "headers": {"X-Key": "k"}},
        "extension": {"settings": {"token": "t"}},
    }
    read = config(".zed/settings.json", json.dumps({"context_servers": servers}))

    for name in ("new", "old"):
        target = read.target(name)
        assert (target.command, target.cwd, target.notes) == (("node", "${A}"), str(tmp_path), ())
    assert read.target("old").env == (("B", "1"),)
    assert read.target("remote").headers == (("X-Key", "k"),)
    with pytest.raises(ValueError, match="an extension of Zed starts it"):
        read.target("extension")


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ({"url": URL, "oauth": {"authServerMetadataUrl": URL}}, '"oauth.authServerMetadataUrl"'),
        (
            {"url": URL, "oauth": {"tokenUrl": URL, "audiences": ["a"]}},
            '"oauth.tokenUrl", "oauth.audiences"',
        ),
        ({"url": URL, "authProviderType": "google_credentials"}, '"authProviderType"'),
        ({"url": URL, "oauth_resource": URL, "auth": "chatgpt"}, '"oauth_resource", "auth"'),
        ({"url": URL, "env": {"A": "1"}, "type": "grpc"}, '"env", "type"'),
        ({"command": "node", "headers": {"A": "1"}, "timeout": 5}, '"headers", "timeout"'),
        ({"command": "node", "sandboxEnabled": True, "arg": ["a"]}, '"sandboxEnabled", "arg"'),
        ({"command": "node", "trust": True, "description": "Mine", "headers": {}}, None),
        ({"url": URL, "authProviderType": "dynamic_discovery", "auth": "oauth"}, None),
    ],
)
def test_a_key_that_may_bear_on_the_connection_is_used_or_named(entry, named, config):
    expected = [f"refinspect does not use {named}"] if named else []
    assert notes_of(only(config, "c.json", entry)) == expected


@pytest.mark.parametrize(
    ("more", "note"),
    [
        ({"enabled": False}, "it is turned off in its client, but is used here"),
        ({"disabled": True}, "it is turned off in its client, but is used here"),
        (
            {"env": {"PATH": None}},
            "PATH is null, but the server inherits it; unset it in your shell",
        ),
    ],
)
def test_what_is_not_honoured_is_named(more, note, config):
    assert notes_of(only(config, "c.json", {"command": "node", **more})) == [note]


def test_a_port_may_be_in_quotes(config):
    target = only(config, "c.json", {"url": URL, "oauth": {"callbackPort": "4000"}})
    assert target.oauth.redirect_port == 4000


def test_a_value_in_an_env_file_is_taken_as_it_is(config, tmp_path):
    (tmp_path / ".env").write_text("PASSWORD=a${b}c")
    target = only(config, ".vscode/mcp.json", {"command": "node", "envFile": ".env"}, "servers")
    assert target.env == (("PASSWORD", "a${b}c"),)


def test_a_no_break_space_in_toml_is_named(config):
    with pytest.raises(ValueError, match=r"line 4 has U\+00A0, which is not a plain space"):
        config("config.toml", CODEX.replace("command = ", "command =\xa0"))
