"""The pages of a sign-in, as a user meets them."""

import re
import subprocess
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import pytest

from inspector.oauth.flow import s256
from tests.browser import chromium, new_page
from tests.inspector.client.odd_issuer import deployment
from tests.support import TIMEOUT, forked, http_process, listening

PHONE = {"width": 360, "height": 700}
MANY_SCOPES = [*(f"some:long:scope:{number:03}" for number in range(30)), "mcp", "admin"]


@pytest.fixture(scope="module")
def world():
    """A browser, an issuer, a protected server, and the origin of a client in the browser."""
    with (
        pytest.MonkeyPatch.context() as patch,
        TemporaryDirectory() as captures,
        chromium() as browser,
        deployment() as site,
    ):
        patch.setenv("REFSERVER_CAPTURE_DIR", captures)
        allowed = ["--allow-origin", site.origin]
        with (
            listening(*forked("inspector", "issuer", "--port", 0, *allowed)) as issuer,
            http_process("--issuer", issuer.url, "--scope", "mcp", *allowed) as server,
        ):
            server.browser = browser
            server.site = site.origin
            yield server


@pytest.fixture
def page(world, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    page = new_page(world.browser, viewport=PHONE)
    yield page
    page.context.close()


@contextmanager
def signing_in(page, url, *arguments):
    """Runs `call`, and opens the address that it shows. Afterwards, `said` has its output."""
    command = forked("inspector", "call", *arguments, "--url", url)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            page.goto(next(line for line in process.stderr if "/authorize?" in line).strip())
            yield process
            process.said = "".join(process.communicate(timeout=TIMEOUT))
        finally:
            process.terminate()


def shows(page, title):
    page.get_by_role("heading", name=title).wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    return page.inner_text("body")


def test_approval_then_a_step_up_as_the_same_user_then_reload_and_back(world, page):
    with signing_in(page, world.url, "whoami") as first:
        page.get_by_label("Sign in as").fill("ada")
        page.get_by_role("button", name="Approve").click()
        assert world.url in shows(page, "Signed in")
        assert "code=" not in page.url
    assert "ada, with the scopes mcp" in first.said

    page.evaluate("navigator.serviceWorker.ready.then(() => true)")
    page.reload()
    assert "run the command again" in shows(page, "This sign-in is over")
    page.go_back()
    assert "Approve" not in shows(page, "This sign-in was approved")

    with signing_in(page, world.url, "admin") as second:
        assert page.get_by_label("Sign in as").input_value() == "ada"
        page.get_by_role("button", name="Approve").click()
        assert "admin" in shows(page, "Signed in")
    assert "You may." in second.said


def test_every_scope_is_shown_and_a_denial_says_so(world, page):
    with signing_in(page, world.url, "whoami", "--scope", " ".join(MANY_SCOPES)) as process:
        shows(page, "Allow this client?")
        assert page.get_by_role("listitem").all_inner_texts() == MANY_SCOPES
        page.get_by_role("button", name="Deny").click()
        assert "access_denied" in shows(page, "The sign-in was denied")
    assert process.returncode == 2


def test_a_form_that_is_sent_twice_is_one_approval(world, page):
    with signing_in(page, world.url, "whoami") as process:
        # The first click reaches the issuer, and the browser drops its response.
        form = {"request": page.locator("[name=request]").input_value(), "decision": "approve"}
        action = re.sub(r"/authorize.*", "/consent", page.url)
        assert (
            page.request.post(action, form={**form, "user": "ada"}, max_redirects=0).status == 302
        )

        page.get_by_role("button", name="Approve").click()
        shows(page, "Signed in")
    assert "ada, with" in process.said


def test_a_late_approval_grants_nothing(world, page):
    with signing_in(page, world.url, "whoami") as process:
        process.terminate()
    page.get_by_role("button", name="Approve").click()
    assert "start from your client" in shows(page, "The client has stopped waiting")


def test_a_failure_after_the_redirect_shows_its_cause(page):
    with deployment("needs-secret") as server, signing_in(page, server.url, "read"):
        assert "REFINSPECT_CLIENT_SECRET" in shows(page, "The sign-in failed")


CLIENT_IN_THE_PAGE = """
async ([server, redirect]) => {
  const post = (url, type, body, more) =>
    fetch(url, {method: "POST", body, headers: {"Content-Type": type, ...more}});
  const json = async (response) => (await response).json();

  const challenge = (await post(server, "application/json", "{}")).headers.get("WWW-Authenticate");
  const resource = await json(fetch(challenge.match(/resource_metadata="(.*?)"/)[1]));
  const metadataUrl = resource.authorization_servers[0] + "/.well-known/oauth-authorization-server";
  const issuer = await json(fetch(metadataUrl, {headers: {"MCP-Protocol-Version": "2026-07-28"}}));

  const common = {redirect_uri: redirect, resource: server};
  const code = new URLSearchParams(location.search).get("code");
  if (!code) {
    const wanted = JSON.stringify({redirect_uris: [redirect], token_endpoint_auth_method: "none"});
    const client = await json(post(issuer.registration_endpoint, "application/json", wanted));
    sessionStorage.id = client.client_id;
    return issuer.authorization_endpoint + "?" + new URLSearchParams({
      ...common, client_id: sessionStorage.id, response_type: "code", scope: "mcp",
      code_challenge: "%s", code_challenge_method: "S256",
    });
  }

  const grant = {grant_type: "authorization_code", code, code_verifier: "v".repeat(43)};
  const form = new URLSearchParams({...common, ...grant, client_id: sessionStorage.id});
  const token = await json(post(issuer.token_endpoint, "application/x-www-form-urlencoded", form));
  const more = {Authorization: "Bearer " + token.access_token, Accept: "*/*"};
  const clientInfo = {name: "page", version: "1"};
  const params = {protocolVersion: "2025-11-25", capabilities: {}, clientInfo};
  const request = JSON.stringify({jsonrpc: "2.0", id: 1, method: "initialize", params});
  return (await post(server, "application/json", request, more)).status;
}
"""


def test_a_client_on_another_origin_signs_in(world, page):
    script = CLIENT_IN_THE_PAGE % s256("v" * 43)
    home = f"{world.site}/.well-known/oauth-protected-resource"  # any page of that origin will do

    page.goto(home)
    page.goto(page.evaluate(script, [world.url, home]))
    page.get_by_role("button", name="Approve").click()
    page.wait_for_url(f"{home}?*")
    assert page.evaluate(script, [world.url, home]) == 200

    page.goto(home.replace("127.0.0.1", "localhost"))
    with pytest.raises(Exception, match="Failed to fetch"):
        page.evaluate(script, [world.url, home])
