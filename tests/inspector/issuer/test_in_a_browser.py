"""The pages of a sign-in, as a user meets them."""

import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from inspector.oauth.flow import s256
from inspector.ui.own_server.child import free_port
from refserver.events.directory import state_directory
from tests.browser import chromium, new_page
from tests.inspector.client.odd_issuer import deployment
from tests.support import TIMEOUT, forked, http_process, listening, run_cli

PHONE = {"width": 360, "height": 700}
MANY_SCOPES = [*(f"some:long:scope:{number:03}" for number in range(30)), "mcp", "admin"]


def issuer_at(port, *options):
    return listening(*forked("inspector", "issuer", "--port", port, *options))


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
            issuer_at(0, "--client", "app", *allowed) as issuer,
            http_process("--issuer", issuer.url, "--scope", "mcp", *allowed) as server,
        ):
            server.browser = browser
            server.issuer = issuer.url
            server.captures = Path(captures)
            server.site = site.origin
            yield server


@pytest.fixture
def page(world, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    page = new_page(world.browser, viewport=PHONE)
    yield page
    page.context.close()


@contextmanager
def calling(url, *arguments):
    """Runs `call`. `address` is the one that it shows. Afterwards, `said` has its output."""
    command = forked("inspector", "call", *arguments, "--url", url)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            process.address = next(line for line in process.stderr if "/authorize?" in line).strip()
            yield process
            process.said = "".join(process.communicate(timeout=TIMEOUT))
        finally:
            process.terminate()


@contextmanager
def signing_in(page, url, *arguments):
    with calling(url, *arguments) as process:
        page.goto(process.address)
        yield process


def approve(page, user=None):
    if user:
        page.get_by_label("Sign in as").fill(user)
    page.get_by_role("button", name="Approve").click()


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


def test_a_step_up_stays_with_the_user_of_its_own_server(world, page):
    with http_process("--issuer", world.issuer, "--scope", "mcp") as other:
        for url, user in ((world.url, "ada"), (other.url, "bob")):
            with signing_in(page, url, "whoami"):
                approve(page, user)
                shows(page, "Signed in")

    with signing_in(page, world.url, "admin"):
        assert page.get_by_label("Sign in as").input_value() == "ada"
        approve(page)
        shows(page, "Signed in")
    assert run_cli("refinspect", "call", "whoami", "--url", world.url).stdout.startswith(b"ada,")


def test_a_long_page_opens_at_its_top_and_space_scrolls_it(world, page):
    with signing_in(page, world.url, "whoami", "--scope", " ".join(MANY_SCOPES)):
        page.evaluate("new Promise(requestAnimationFrame)")  # a focus is given before this
        assert page.evaluate("scrollY") == 0

        page.keyboard.press("Space")
        page.wait_for_function("() => scrollY > 0")
        shows(page, "Allow this client?")
        page.get_by_role("button", name="Deny").click()
        shows(page, "The sign-in was denied")


def hand_made(world, port):
    query = {
        "response_type": "code",
        "client_id": "app",
        "redirect_uri": f"http://127.0.0.1:{port}/back",
        "resource": world.url,
        "code_challenge": s256("v" * 43),
        "code_challenge_method": "S256",
    }
    return f"{world.issuer}/authorize?{urlencode(query)}"


@contextmanager
def callback():
    """A client's callback. It keeps each code, and responds once `may_respond` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/back"):
                server.codes.append(dict(parse_qsl(urlsplit(self.path).query))["code"])
                server.has_code.set()
                server.may_respond.wait(TIMEOUT)
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<h1>Thanks</h1>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.codes = []
        server.has_code = threading.Event()
        server.may_respond = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.may_respond.set()
            server.shutdown()


def test_a_second_click_while_the_callback_is_busy_sends_no_second_code(world, page):
    with callback() as client:
        page.goto(hand_made(world, client.server_port))
        box = page.get_by_role("button", name="Approve").bounding_box()

        page.mouse.click(box["x"] + 5, box["y"] + 5)
        assert client.has_code.wait(TIMEOUT)
        page.mouse.click(box["x"] + 5, box["y"] + 5)

        client.may_respond.set()
        shows(page, "Thanks")
    assert len(client.codes) == 1


def test_an_address_that_is_opened_after_its_command_has_ended_says_what_to_do(world, page):
    with calling(world.url, "whoami") as process:
        process.terminate()

    page.goto(process.address)
    assert "start from your client" in shows(page, "No client is waiting for this sign-in")
    approve(page)
    assert "start from your client" in shows(page, "No client has received your decision")


def test_a_hand_made_address_gives_a_code_each_time_and_the_capture_has_none(world, page):
    address = hand_made(world, free_port())
    codes = set()

    for _ in range(2):
        page.goto(address)
        approve(page)
        text = shows(page, "No client has received your decision")
        codes.add(re.search(r"/back\?code=([\w-]+)", text)[1])

    form = {"grant_type": "authorization_code", "client_id": "app", "resource": world.url}
    captured = "".join(path.read_text() for path in world.captures.glob("*.jsonl"))
    assert len(codes) == 2 and "No client has received" in captured
    for code in codes:
        assert code not in captured
        grant = {**form, "code": code, "code_verifier": "v" * 43}
        assert page.request.post(f"{world.issuer}/token", form=grant).json()["access_token"]


def test_a_hand_made_address_works_again_for_a_client_that_still_listens(world, page):
    with callback() as client:
        client.may_respond.set()
        for _ in range(2):
            page.goto(hand_made(world, client.server_port))
            approve(page)
            shows(page, "Thanks")
    assert len(set(client.codes)) == 2


def test_a_step_up_after_the_issuer_has_restarted_registers_again(page):
    with issuer_at(0) as issuer, http_process("--issuer", issuer.url, "--scope", "mcp") as server:
        with signing_in(page, server.url, "whoami") as first:
            approve(page)
            shows(page, "Signed in")
        issuer.kill()
        issuer.wait()

        with (
            issuer_at(urlsplit(issuer.url).port),
            signing_in(page, server.url, "admin") as second,
        ):
            shows(page, "Allow this client?")
            approve(page)
            shows(page, "Signed in")

    client_ids = [re.search("client_id=([^&]+)", each.address)[1] for each in (first, second)]
    assert client_ids[0] != client_ids[1]
    assert "You may." in second.said


@pytest.mark.parametrize(
    ("quirk", "title", "cause"),
    [
        ("other-audience", "The sign-in failed", "audience-wrong"),
        ("forbids", "The server has not accepted the token", "HTTP 403"),
    ],
)
def test_the_page_agrees_with_the_terminal_if_the_server_refuses(quirk, title, cause, page):
    with deployment(quirk) as server, signing_in(page, server.url, "read") as process:
        text = shows(page, title)

    assert cause in text and "Signed in" not in text and "Waiting" not in text
    assert page.title() == title
    assert cause in process.said and process.returncode == 2


def test_the_page_agrees_with_the_terminal_if_the_token_cannot_be_saved(page):
    state_directory().mkdir(parents=True, exist_ok=True)
    (state_directory() / "sign-ins").write_text("a file in the folder's place")

    with deployment() as server, signing_in(page, server.url, "read") as process:
        text = shows(page, "The sign-in was not saved")

    cause = f"{state_directory() / 'sign-ins'}: File exists"
    assert cause in text and cause in process.said
    assert process.returncode == 0


def test_the_page_says_that_it_waits_for_a_slow_server(page):
    may_serve = threading.Event()
    with deployment() as server:
        server.before_serving = lambda: may_serve.wait(TIMEOUT)
        with calling(server.url, "read") as process:
            page.goto(process.address, wait_until="commit")
            shows(page, "Waiting for the server")
            may_serve.set()
            shows(page, "Signed in")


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
