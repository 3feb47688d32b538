"""What the empty screen says."""

import json
import shutil
import sysconfig

from rich.text import Text

from inspector.ui.widgets.look import Palette, safe

_ABOUT_OAUTH = (
    "OAuth is on: a client gets 401, and must sign in at the issuer. Each step shows here, "
    "and d draws them. The tool admin needs a step-up."
)


def curl_line(url: str) -> str:
    params = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "curl", "version": "1"},
    }
    body = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}, separators=(",", ":")
    )
    headers = "-H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream'"
    return f"curl {url} {headers} -d '{body}'"


def config_entry(url: str | None) -> str:
    command = (
        shutil.which("refserver")
        or shutil.which("refserver", path=sysconfig.get_path("scripts"))
        or "refserver"
    )
    entry = {"type": "http", "url": url} if url else {"command": command, "args": ["stdio"]}
    return json.dumps({"mcpServers": {"refserver": entry}})


def welcome(url: str | None, palette: Palette, *, is_protected: bool = False) -> Text:
    def step(key: str, text: str) -> Text:
        return Text.assemble((f" {key} ", "bold reverse"), f" {text}")

    lines = [step("b", "lists a server's tools, resources and prompts, and calls them.")]
    if is_protected:
        lines.insert(0, Text(_ABOUT_OAUTH, palette.accent))
    lines.append(step("c", "sends a request by hand. Its templates include malformed ones."))
    if url:
        lines += [step("y", "copies this curl line:"), safe(curl_line(url), palette.good)]
    lines += [
        step("Y", "copies this entry for a client's config:"),
        safe(config_entry(url), palette.good),
    ]
    lines.append(
        Text(
            "Any `refserver stdio` or `refinspect tap` that a client starts shows here too.",
            palette.muted,
        )
    )
    return Text("\n").join(lines)
