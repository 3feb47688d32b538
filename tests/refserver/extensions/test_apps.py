"""An app's resource, and the tool that names it."""

import pytest

from refserver import Server
from refserver.extensions.apps import add_app
from tests.browser import chromium, new_page
from tests.support import LEGACY, MODERN, ROOT, ask, call, client_on, text_of

HTML = "<!DOCTYPE html><p>"


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
async def test_a_tool_names_its_app_and_the_contents_have_the_settings(revision):
    server = Server("test")
    csp = {"connectDomains": ["https://a.example"]}
    app = add_app(server, "ui://a/page", HTML, csp=csp, permissions=["camera"])
    server.tool(name="show", meta=app.tool_meta(["model"]))(lambda: "as text")

    async with client_on("in-process", revision, server) as client:
        [tool] = (await ask(client, "tools/list"))["result"]["tools"]
        read = await ask(client, "resources/read", uri=tool["_meta"]["ui"]["resourceUri"])
        assert text_of(await call(client, "show")) == "as text"

    assert tool["_meta"]["ui"]["visibility"] == ["model"]
    assert read["result"]["contents"] == [
        {
            "uri": "ui://a/page",
            "mimeType": "text/html;profile=mcp-app",
            "text": HTML,
            "_meta": {"ui": {"csp": csp, "permissions": {"camera": {}}}},
        }
    ]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"uri": "https://a.example/"}, "must start with ui://"),
        ({"html": "page.html"}, "not a path"),
        ({"csp": {"connect_domains": []}}, "csp takes any of connectDomains"),
        ({"csp": {"connectDomains": "https://a.example"}}, "a list of origins"),
        ({"permissions": "camera"}, "permissions takes any of"),
    ],
)
def test_what_would_leave_an_app_blank_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        add_app(Server("test"), **{"uri": "ui://a/page", "html": HTML, **changes})


HOST = """html => {
    const frame = document.body.appendChild(document.createElement("iframe"));
    const send = message => frame.contentWindow.postMessage({jsonrpc: "2.0", ...message}, "*");
    const structuredContent = {rows: [{character: "<b>", bytes: "c3 a9"}]};

    window.onmessage = ({data}) => {
        if (data.method === "ui/initialize") send({id: data.id, result: {}});
        if (data.method === "ui/notifications/initialized") {
            send({method: "ui/notifications/tool-result", params: {structuredContent}});
        }
    };
    frame.sandbox = "allow-scripts";
    frame.srcdoc = html;
}"""


def test_the_showcases_app_draws_a_result_in_a_browser():
    with chromium() as browser:
        page = new_page(browser)
        page.evaluate(HOST, (ROOT / "refserver/showcase/app.html").read_text())
        assert page.frame_locator("iframe").locator("tr").inner_text() == "<b>\tc3 a9"
