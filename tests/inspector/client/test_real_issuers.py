"""The client meets issuers as they are. Each failure is named, and its remedy works."""

import json
import shutil
import socket
import subprocess
import sys
import threading

import pytest
import trio

from inspector.capture.follow import read_whole
from inspector.capture.recorder import TrafficRecorder
from inspector.client.contact import Contact
from inspector.client.session import open_session
from inspector.client.target import Target
from inspector.oauth import sign_in, store
from inspector.oauth.challenge import Challenge
from inspector.oauth.options import Options
from inspector.system.failures import NotSignedIn, Unreachable
from inspector.system.http_response import HttpResponse
from inspector.system.url import Url
from inspector.traffic.classes import ALL_CLASSES
from inspector.ui.own_server.child import free_port
from refserver.events.capture import Capture
from refserver.events.directory import state_directory
from refserver.handlers.exceptions import leaves
from tests.inspector.client.odd_issuer import SECRET, deployment
from tests.inspector.client.test_sign_in import Resolver
from tests.peers.visit import visit
from tests.support import ROOT, TIMEOUT, classes_in, forked, run_cli


@pytest.fixture(autouse=True)
def no_browser(monkeypatch):
    """In this process, the prompt visits the page. A command's BROWSER does so."""
    monkeypatch.setattr("inspector.oauth.redirect._open_in_a_browser", do_nothing)


async def do_nothing(url):
    pass


async def called(server, capture=None, tool="admin", **options):
    """The scopes that the server saw, or else the message of the failure."""

    async def visit_and_paste(words, url):
        ended_at = await trio.to_thread.run_sync(visit, url, abandon_on_cancel=True)
        if ended_at.startswith("https:"):
            return ended_at

        # The browser has stopped, so the user's time may as well be up.
        if server.quirks.intersection(NEVER_RETURN) and "redirect_uri" not in given:
            clock.jump(TIMEOUT)
        return await trio.sleep_forever()

    given = set(options)
    clock = trio.lowlevel.current_clock()
    recorder = TrafficRecorder(Capture("test", capture)) if capture else None
    options = Options(**{"timeout": TIMEOUT, "prompt": visit_and_paste, **options})
    target = Target(Url.parse(server.url)).signing_in(options)

    try:
        async with open_session(Contact(target, recorder, era="modern"), 2 * TIMEOUT) as session:
            return (await session.request("tools/call", {"name": tool}))["content"][0]["text"]
    except ExceptionGroup as group:
        [failure] = leaves(group)
        assert isinstance(failure, Unreachable | NotSignedIn), failure
        return str(failure)


# The deployment's quirk, the diagnosis, what the message must show of what came, and the options
# of the remedy. With None for those, the remedy is to mend the deployment.
DIAGNOSES = [
    ("static-token", "credentials-needed", "ask Ops", None),
    ("guarded-resource", "resource-metadata-hidden", "HTTP 401", None),
    ("no-issuers", "resource-metadata-invalid", "names no issuer", None),
    ("internal-url", "resource-differs", "http://internal:8000/mcp", None),
    ("catch-all", "issuer-metadata-hidden", "titled 'Log in'", None),
    ("slash", "issuer-slash-differs", "--lenient", {"is_lenient": True}),
    ("other-issuer", "issuer-differs", "{tenantid}", None),
    ("silent-pkce", "pkce-not-advertised", "--lenient", {"is_lenient": True}),
    ("plain-pkce", "issuer-metadata-invalid", "plain", None),
    ("no-registration", "registration-unsupported", "--client-id", {"client_id": "mine"}),
    ("closed", "registration-closed", "Forbidden", {"client_id": "mine"}),
    (
        "https-only",
        "redirect-refused",
        "only https is taken",
        {"redirect_uri": "https://a.example/"},
    ),
    ("own-scopes", "scope-refused", "invalid_scope", {"scopes": ("api://x/read",), "tool": "read"}),
    ("entra", "resource-refused", "AADSTS901002", None),
    ("denies", "access-denied", "access_denied", None),
    ("denies-admin", "access-denied", "access_denied", None),
    ("localhost-only", "browser-did-not-return", "", {"redirect_uri": "http://localhost/back"}),
    ("drops-state", "state-not-returned", "no state", None),
    ("drops-code", "code-missing", "no authorization code", None),
    ("needs-secret", "client-refused", "HTTP 401", {"client_id": "mine", "client_secret": SECRET}),
    ("forgets-code", "code-refused", "invalid_grant", None),
    ("form-token", "token-not-json", "access_token=[masked]", None),
    ("dpop", "token-not-bearer", "DPoP", None),
    ("other-audience", "audience-wrong", "api://other", None),
    ("late-clock", "clocks-differ", "it expired at", None),
    ("strips-token", "token-not-received", "Missing Authorization", None),
    ("withholds-admin", "scope-not-granted", "has granted 'read'", None),
    ("refuses", "new-token-refused", "ask Ops", None),
]
# No redirect of this sign-in arrives in these.
NEVER_RETURN = ("localhost-only", "drops-state")


@pytest.mark.parametrize(("quirk", "name", "shown", "remedy"), DIAGNOSES)
async def test_a_failure_is_named_and_its_remedy_works(
    quirk, name, shown, remedy, tmp_path, mock_clock
):
    mock_clock.rate = 1
    with deployment(quirk) as server:
        # --lenient waives only the two faults whose remedy names it.
        lenient = {} if shown == "--lenient" else {"is_lenient": True}
        message = await called(server, tmp_path / "c", **lenient)

        assert f"[{name}]" in message and shown in message
        assert message.endswith(ALL_CLASSES[name].remedy)
        assert classes_in(tmp_path / "c") == [name]
        for secret in (*server.tokens, server.refresh_token or SECRET, "gho_0123456789"):
            assert secret not in message + (tmp_path / "c").read_text()

        if remedy is None:
            server.quirks.clear()
        assert await called(server, **(remedy or {})) in ("read admin", "api://x/read")


@pytest.mark.parametrize(
    ("quirk", "options", "noted"),
    [
        ("renamed", {}, ["challenge-renamed"]),
        ("403", {}, ["challenge-not-401"]),
        ("silent-pkce", {"is_lenient": True}, ["pkce-not-advertised"]),
        ("slash", {"is_lenient": True}, ["issuer-slash-differs"]),
        ("first-issuer-gone", {}, []),
        ("no-metadata", {}, []),
        ("no-scope-yet", {}, []),
        ("holds-to-scopes", {}, []),
        ("lists-no-methods", {}, []),
        ("expiry-as-text", {}, ["token-field-mistyped"]),
        ("scope-as-array", {}, ["token-field-mistyped"]),
        ("no-token-type", {}, ["token-type-missing"]),
    ],
)
async def test_it_goes_on_and_records_only_what_is_a_fault(quirk, options, noted, tmp_path):
    with deployment(quirk) as server:
        assert await called(server, tmp_path / "c", **options) == "read admin"
    assert classes_in(tmp_path / "c") == noted
    assert {each["code_challenge_method"] for each in server.sent_to("/authorize")} == {"S256"}


async def test_it_registers_with_its_scopes_and_again_for_a_step_up():
    with deployment("holds-to-scopes", "echoes-scope", "offline") as server:
        await called(server)

    registered = [each["scope"] for each in server.sent_to("/register")]
    assert registered == ["read offline_access", "read offline_access admin"]
    assert [each["prompt"] for each in server.sent_to("/authorize")] == ["consent"] * 2


async def test_the_step_at_which_a_sign_in_is_denied_is_a_problem(tmp_path):
    with deployment("denies") as server:
        await called(server, tmp_path / "c")

    traffic, _ = read_whole(tmp_path / "c")
    problems = [each.target for each in traffic.exchanges if each.is_problem]
    assert problems == ["", "/authorize"]


async def test_a_denied_step_up_keeps_the_earlier_sign_in():
    with deployment("denies-admin", "echoes-scope") as server:
        await called(server)
        server.expire()
        assert await called(server, tool="read") == "read"
    assert server.sent_to("/token")[-1]["client_id"] == "client-0"


async def test_a_client_that_signs_in_as_itself_has_its_own_token():
    client = {"client_id": "mine", "client_secret": SECRET, "tool": "read"}
    with deployment("needs-secret") as server:
        assert await called(server, **client) == "read"
        assert await called(server, **client, client_credentials=True) == "robot"
        assert await called(server, **client) == "read"
        assert len(server.sent_to("/token")) == 2
        assert store.forget(server.url) == 2


async def test_a_refresh_token_is_used_even_after_another_processes_token_has_expired_too():
    with deployment() as server:
        await called(server, tool="read")
        target = Target(Url.parse(server.url)).signing_in(Options())

        server.expire()
        await called(server, tool="read")
        server.expire()
        async with open_session(Contact(target, era="modern"), TIMEOUT):
            assert len(server.sent_to("/authorize")) == 1


async def test_a_sign_in_of_the_release_is_used_and_refreshed():
    with deployment() as server:
        saved = (ROOT / "tests/samples/sign-in-1.1.json").read_text()
        store.save(server.url, store.Stored())
        [path] = (state_directory() / "sign-ins").iterdir()
        path.write_text(saved.replace("http://127.0.0.1:9000", server.origin))
        server.refresh_token = json.loads(saved)["refresh_token"]

        assert await called(server, tool="read") == "read"
        assert server.sent_to("/token")[0]["client_id"] == json.loads(saved)["client"]["client_id"]
        assert server.sent_to("/authorize") == []


async def test_a_taken_port_and_another_issuer_are_named():
    with deployment() as server, socket.create_server(("127.0.0.1", 0)) as taken:
        assert "[redirect-port-taken]" in await called(server, redirect_port=taken.getsockname()[1])
        assert await called(server, redirect_port=free_port()) == "read admin"

        store.save(server.url, store.Stored("https://earlier.example", "mine"))
        assert "[issuer-changed]" in await called(server, client_id="mine")
        store.forget(server.url)
        assert await called(server, client_id="mine") == "read admin"


class PrivateNames(Resolver):
    def __init__(self, known):
        self.known = known

    async def getaddrinfo(self, host, port, *arguments):
        if host.decode() not in self.known:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("10.0.0.1", port))]


@pytest.mark.parametrize(
    ("named", "resolved", "name"),
    [
        ("https://issuer.corp/m", ["issuer.corp"], "proxy-hides-address"),
        ("https://issuer.corp/m", ["issuer.corp", "mcp.corp"], "sign-in-unavailable"),
        ("http://mcp.corp/m", ["mcp.corp"], "public-url-unknown"),
        ("https://mcp.corp/m", ["mcp.corp"], "sign-in-unavailable"),
    ],
)
async def test_behind_a_proxy(named, resolved, name, monkeypatch):
    """Nothing is connected to. With the remedy, it gets as far as the proxy, which is a stub."""

    async def refuse(host, port):
        raise ConnectionRefusedError

    monkeypatch.setenv("https_proxy", "http://proxy.corp:3128")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr(trio, "open_tcp_stream", refuse)
    trio.socket.set_custom_hostname_resolver(PrivateNames(resolved))

    response = HttpResponse(None, "POST")
    response.status = 401
    response.headers = [("WWW-Authenticate", f'Bearer resource_metadata="{named}"')]
    signing_in = sign_in.SignIn(Url.parse("https://mcp.corp/mcp"), Options())

    with pytest.raises(sign_in.SignInFailed, match=name) as failure:
        await signing_in.renew(sign_in.Attempt(), Challenge(response), None)
    assert ("proxy.corp:3128" in str(failure.value)) == (name != "public-url-unknown")


# Through the command.


def test_two_commands_at_once_refresh_once():
    with deployment() as server:
        command = [*forked("inspector"), "call", "read", "--url", server.url]
        assert subprocess.run(command, capture_output=True).stdout == b"read\n"
        server.expire()

        # The refresh is held until both commands have been refused, and have found the issuer.
        found_before = len(server.sent_to("/.well-known/oauth-authorization-server"))

        def wait_for_both():
            while len(server.sent_to("/.well-known/oauth-authorization-server")) < found_before + 2:
                threading.Event().wait(0.01)

        server.before_token = wait_for_both
        both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
        assert [each.communicate()[0] for each in both] == [b"read\n"] * 2

    grants = [each["grant_type"] for each in server.sent_to("/token")]
    assert grants == ["authorization_code", "refresh_token"]


@pytest.mark.parametrize("quirk", ["denies", "denies-admin"])
def test_a_denial_exits_2_at_any_point(quirk):
    with deployment(quirk) as server:
        done = run_cli("refinspect", "call", "admin", "--url", server.url)
    assert done.returncode == 2
    assert b"[access-denied]" in done.stderr and b"--sign-in-timeout" not in done.stderr


def test_a_config_names_the_client_and_no_child_gets_its_secret(tmp_path, monkeypatch):
    port = free_port()
    browser = tmp_path / "browser.sh"
    browser.write_text(
        f'env > {tmp_path}/env; exec {sys.executable} {ROOT}/tests/peers/visit.py "$1"'
    )
    monkeypatch.setenv("BROWSER", f"{shutil.which('sh')} {browser} %s")
    monkeypatch.setenv("REFINSPECT_CLIENT_SECRET", SECRET)

    with deployment("needs-secret") as server:
        entry = {"url": server.url, "oauth": {"clientId": "111.222", "callbackPort": port}}
        tells = f"env > {tmp_path}/server-env"
        config = {"mcpServers": {"a": entry, "b": {"command": "sh", "args": ["-c", tells]}}}
        (tmp_path / "c.json").write_text(json.dumps(config))

        done = run_cli(
            "refinspect", "call", "read", "--config", tmp_path / "c.json", "--server", "a"
        )
        run_cli("refinspect", "list", "--config", tmp_path / "c.json", "--server", "b")

    [query] = server.sent_to("/authorize")
    assert done.stdout == b"read\n"
    assert (query["client_id"], query["redirect_uri"]) == (
        "111.222",
        f"http://localhost:{port}/callback",
    )
    for name in ("env", "server-env"):
        assert "PATH=" in (tmp_path / name).read_text()
        assert SECRET not in (tmp_path / name).read_text()


async def test_a_damaged_sign_in_is_named_and_made_again():
    told = []
    with deployment() as server:
        store.save(server.url, store.Stored())
        [path] = (state_directory() / "sign-ins").iterdir()
        path.write_text("{")

        assert await called(server, tool="read", tell=told.append) == "read"
        assert store.load(server.url).access_token

    [line] = told
    assert line.startswith(f"a saved sign-in was not used: {path}: ")
