"""A sign-in takes only its own redirect, and only metadata that describes its own server."""

import shlex
import sys

import pytest

from tests.inspector.client.odd_issuer import deployment
from tests.support import ROOT, classes_in, run_cli

# A browser that first delivers the redirect of another sign-in, and then signs in as usual.
BROWSER_WITH_A_STALE_TAB = """
import sys
from urllib.parse import parse_qsl, urlsplit

root, url = sys.argv[1:]
sys.path.insert(0, root)
from tests.peers.visit import visit

query = dict(parse_qsl(urlsplit(url).query))
visit(query["redirect_uri"] + "?code=code+stale&state=of-another-sign-in")
visit(url)
"""


def call_at(url):
    """The tool responds with the scopes that the authorization code stood for."""
    return run_cli("refinspect", "call", "whoami", "--era", "modern", "--url", url)


def test_a_redirect_with_another_state_is_ignored(tmp_path, monkeypatch):
    script = tmp_path / "browser.py"
    script.write_text(BROWSER_WITH_A_STALE_TAB)
    monkeypatch.setenv("BROWSER", shlex.join([sys.executable, "-IS", str(script), str(ROOT), "%s"]))

    with deployment() as server:
        done = call_at(server.url)

    assert [form["code"] for form in server.sent_to("/token")] == ["code read"]
    assert (done.returncode, done.stdout) == (0, b"read\n")


@pytest.mark.parametrize("path", ["/other", "/mc", "/mcp/below"])
def test_metadata_of_another_path_on_the_same_origin_is_refused(path, captures):
    with deployment() as server:
        endpoint = server.url
        server.url = server.origin + path  # what its metadata names as the resource
        done = call_at(endpoint)

    assert done.returncode == 2
    assert "resource-differs" in classes_in(captures)
    assert server.sent_to("/register") == server.sent_to("/authorize") == []


@pytest.mark.parametrize("path", ["", "/mcp/"])
def test_metadata_may_name_a_path_above_the_endpoint_or_add_a_slash(path):
    with deployment() as server:
        endpoint = server.url
        server.url = server.origin + path
        done = call_at(endpoint)

    assert (done.returncode, done.stdout) == (0, b"read\n")
    assert [form["resource"] for form in server.sent_to("/token")] == [server.origin + path]
