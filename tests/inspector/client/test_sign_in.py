"""The inspector signs in, says at which step that fails, and keeps every secret to itself."""

import json
import re
import socket
import stat
import subprocess
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import pytest
import trio

from inspector.capture.follow import read_whole
from inspector.capture.recorder import TrafficRecorder
from inspector.client.contact import Contact
from inspector.client.session import open_session
from inspector.commands.check import findings_in
from inspector.issuer import app, grants
from inspector.oauth import store
from inspector.oauth.challenge import bearer_fields
from inspector.oauth.fetch import Fetcher
from inspector.oauth.options import Options
from inspector.oauth.reach import Reach
from inspector.reports.export import FORMATS, export
from inspector.system.failures import Unreachable
from refserver.events.capture import Capture
from refserver.protocol.errors import Problem
from tests.inspector.commands.running import refinspect
from tests.inspector.issuer.running import protected
from tests.inspector.ui.driving import drive, forked_child
from tests.inspector.ui.test_browser import opens
from tests.peers.visit import visit
from tests.support import (
    BROWSER,
    ROOT,
    TIMEOUT,
    classes_in,
    events_in,
    forked,
    http_process,
    listening,
    run_cli,
)


def signed_in(both, directory, name="client", **options):
    recorder = TrafficRecorder(Capture("test", directory / name))
    return open_session(
        Contact(both.target.signing_in(Options(timeout=TIMEOUT, **options)), recorder), TIMEOUT
    )


async def said(session, tool):
    return (await session.request("tools/call", {"name": tool}))["content"][0]["text"]


def paths_in(capture):
    return [
        frame["path"].partition("?")[0] for frame in events_in(capture, "frame") if "path" in frame
    ]


def expire(monkeypatch):
    """The server and the issuer see a clock that is two hours ahead."""
    now = grants.time.time
    monkeypatch.setattr(grants.time, "time", lambda: now() + 7200)


async def test_a_whole_flow_with_a_refresh_and_a_step_up_leaves_no_secret(tmp_path, monkeypatch):
    made, make = [], grants.secrets.token_urlsafe

    def remembered(size):
        """All that is longer than a `state` is a secret."""
        made.extend([value := make(size)] * (size > 16))
        return value

    monkeypatch.setattr(grants.secrets, "token_urlsafe", remembered)
    async with protected(tmp_path) as both, signed_in(both, tmp_path) as session:
        assert await said(session, "whoami") == "developer, with the scopes mcp"
        expire(monkeypatch)
        assert await said(session, "admin") == "You may."
        assert await said(session, "whoami") == "developer, with the scopes admin mcp"
    assert classes_in(tmp_path / "server") == [
        "token-missing",
        "token-expired",
        "insufficient-scope",
    ]
    assert [
        paths_in(tmp_path / "issuer").count(path)
        for path in ("/register", "/authorize", "/token", "/introspect")
    ] == [1, 2, 3, 4]  # the server asks once at its start
    traffic = [read_whole(tmp_path / name)[0] for name in ("client", "server", "issuer")]
    texts = [(tmp_path / name).read_text() for name in ("client", "server", "issuer")]
    texts += ["".join(export(each.exchanges, kind)) for each in traffic for kind in FORMATS]
    assert (
        len(made) == 10
        and [secret for secret in made if any(secret in text for text in texts)] == []
    )
    assert [finding for each in traffic for finding in findings_in(each)] == []
    given = re.search(r'access_token\\":\\"(\[masked\]~\w{6})', texts[2])[1]
    assert (
        f'uthorization","{given}"' in texts[1]
        and both.issuer + "/token" in texts[0]
        and "resource_metadata=" in texts[1]
    )


async def test_a_sign_in_is_kept_privately_until_it_is_forgotten(tmp_path):
    async with protected(tmp_path) as both:
        for name in ("first", "second", "third"):
            async with signed_in(both, tmp_path, name):
                [kept] = (tmp_path / "state/mcp-refserver/sign-ins").iterdir()
                assert stat.S_IMODE(kept.stat().st_mode) == 0o600
            assert ("/token" in paths_in(tmp_path / name)) == (name != "second")
            if name == "second":
                done = await trio.to_thread.run_sync(refinspect, "sign-out")
                assert done.stdout == b"Forgot 1 sign-in.\n"


@pytest.mark.parametrize(
    ("fault", "noted"), [("step-up", []), ("refuse-refresh", ["refresh-refused"])]
)
async def test_it_gets_over_a_fault(fault, noted, tmp_path, monkeypatch):
    async with protected(tmp_path, fault) as both, signed_in(both, tmp_path) as session:
        expire(monkeypatch)
        assert "mcp" in await said(session, "whoami")
    assert (
        classes_in(tmp_path / "client") == noted
        and paths_in(tmp_path / "issuer").count("/authorize") == 2
    )


async def test_client_credentials_need_no_browser(tmp_path):
    options = {"client_id": "robot", "client_secret": "s3 cret", "client_credentials": True}
    async with protected(tmp_path) as both, signed_in(both, tmp_path, **options) as session:
        assert await said(session, "whoami") == "robot, with the scopes mcp"


async def test_a_failure_names_the_step_the_party_and_the_clause_and_check_finds_it(tmp_path):
    async with protected(tmp_path, "wrong-iss") as both:
        with pytest.RaisesGroup(
            pytest.RaisesExc(
                Unreachable,
                match="reading the redirect: iss is.*issuer.invalid.*issuer's fault.*rfc9207",
            )
        ):
            async with signed_in(both, tmp_path):
                pass
    found = findings_in(read_whole(tmp_path / "client")[0])
    assert ("authorization-response-invalid", "issuer", True) in [
        (each["class"], each["party"], each["fails"]) for each in found
    ]
    assert "/token" not in paths_in(tmp_path / "issuer")


async def failure_of(both, directory, name, **options):
    with pytest.RaisesGroup(Unreachable) as raised:
        async with signed_in(both, directory, name, **options):
            pass
    return str(raised.value.exceptions[0])


async def test_a_clients_secret_goes_to_no_other_issuer_than_before(tmp_path):
    async with protected(tmp_path) as both:
        store.save(both.resource, store.Stored("https://earlier.example", "robot"))
        said = await failure_of(
            both, tmp_path, "c", client_id="robot", client_secret="s3 cret", client_credentials=True
        )
    assert "sign-out" in said and "/token" not in paths_in(tmp_path / "issuer")


async def test_an_error_that_repeats_a_secret_is_masked_and_a_passing_one_keeps_the_refresh_token(
    tmp_path, monkeypatch
):
    async def is_down(self, request):
        if request.path != "/token":
            return await respond(self, request)
        return app._json(
            {"error": "down", "error_description": app._form(request)["refresh_token"]}, 503
        )

    async with protected(tmp_path) as both:
        async with signed_in(both, tmp_path):
            kept, respond = store.load(both.resource).refresh_token, app.Issuer._respond
        expire(monkeypatch)
        monkeypatch.setattr(app.Issuer, "_respond", is_down)
        said = await failure_of(both, tmp_path, "later")
    assert (
        "down: [masked]" in said
        and "fault" not in said
        and store.load(both.resource).refresh_token == kept
    )


@contextmanager
def issuer_and_server(*options):
    with (
        listening(*forked("inspector"), "issuer", "--port", 0, "--approve", *options) as issuer,
        http_process("--issuer", issuer.url, "--scope", "mcp") as server,
    ):
        server.issuer = issuer
        yield server


@pytest.fixture(scope="module")
def url():
    with pytest.MonkeyPatch.context() as patch, TemporaryDirectory() as directory:
        patch.setenv("REFSERVER_CAPTURE_DIR", directory)
        with issuer_and_server() as server:
            yield server.url


def test_with_no_browser_the_redirect_is_pasted_or_the_wait_ends(url, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    done = run_cli("refinspect", "list", "--url", url, "--sign-in-timeout", 0.2)
    assert done.returncode == 2 and b"authorizing: the browser did not return" in done.stderr
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*forked("inspector"), "call", "whoami", "--url", url],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd=ROOT,
        text=True,
    ) as process:
        shown = next(line for line in process.stderr if "/authorize" in line)
        assert process.communicate(visit(shown.strip(), 1) + "\n")[0].startswith("developer")


def test_a_header_turns_it_off_and_the_probe_and_replay_sign_in(url, tmp_path):
    done = refinspect("list", "--url", url, "-H", "Authorization: Bearer mine")
    assert (
        done.returncode == 2
        and b"sign-in is needed" in done.stderr
        and b"/authorize" not in done.stderr
    )
    assert (
        refinspect(
            "probe", "--only", "id-zero", "--capture", tmp_path / "c", "--url", url
        ).returncode
        == 0
    )
    refinspect("sign-out", "--url", url)
    assert refinspect("replay", tmp_path / "c", "--url", url).stdout.endswith(b"no difference\n")


@pytest.mark.parametrize("signs_in", [True, False])
def test_the_tap_signs_in_or_says_that_it_must(signs_in, url, captures):
    with listening(
        *forked("inspector"), "tap", "--url", url, "--port", 0, *["--sign-in"] * signs_in
    ) as tap:
        done = refinspect("call", "whoami", "--no-capture", "--url", tap.url)
    assert (done.returncode, "tap-needs-sign-in" in classes_in(captures)) == (
        (0, False) if signs_in else (2, True)
    )
    assert signs_in or b"--sign-in" in b"".join(tap.said)


def test_a_tap_that_has_signed_in_serves_only_a_client_with_its_key(url, captures):
    with listening(*forked("inspector"), "tap", "--url", url, "--port", 0, "--sign-in") as tap:
        bare_url, _, key = tap.url.partition("?tap_key=")
        assert refinspect("call", "whoami", "--no-capture", "--url", tap.url).returncode == 0

        for other_url in (bare_url, f"{bare_url}?tap_key=", tap.url[:-1]):
            done = refinspect("call", "whoami", "--no-capture", "--url", other_url)
            assert (done.returncode, done.stdout) == (2, b"")

    assert "tap-key-missing" in classes_in(captures)
    assert key not in str(events_in(captures))


def test_a_token_is_refused_when_the_issuer_cannot_be_asked():
    with issuer_and_server() as server:
        server.issuer.kill()
        done = refinspect("list", "--url", server.url, "-H", "Authorization: Bearer mine")
    assert done.returncode == 2 and b"HTTP 503" in done.stderr


def test_the_browser_signs_in_and_the_issuer_has_a_lane(monkeypatch):
    async def script(user):
        await user.press("b")
        await user.sees("Sign in at this address")
        await user.types([*"hello", "enter"])
        await user.sees("That address lacks")
        await user.press("ctrl+y")
        monkeypatch.setenv("BROWSER", BROWSER)  # for the step-up
        await user.types([*visit(user.app.clipboard, 1), "enter"])
        await user.sees("modern 2026")
        await opens(user, "admin")
        await user.press("ctrl+s")
        await user.sees("You may.")
        await user.press("escape", "escape")
        await user.sees("insufficient-scope", "POST /token")
        # The two processes' captures are read in any order, so either may have the last row.
        await user.press("slash", *"tool:admin", "enter")
        await user.until(lambda: "POST /token" not in user.screen)
        await user.press("d", "s")
        await user.sees("issuer", "GET /authorize", "HTTP 401")
        assert "introspect" not in user.screen

    monkeypatch.setenv("BROWSER", "true")
    with (
        listening(*forked("inspector"), "issuer", "--port", 0, "--approve") as issuer,
        forked_child("--issuer", issuer.url) as child,
    ):
        drive(script, child=child)


class Resolver:
    def __init__(self, address):
        self.address = address

    async def getaddrinfo(self, host, port, *arguments):
        return [
            (socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, port))
            for each in ("93.184.216.34", self.address)
        ]


@pytest.mark.parametrize(
    ("named", "address", "is_followed"),
    [
        ("https://issuer.example/", "93.184.216.35", True),
        ("http://issuer.example/", "93.184.216.35", False),
        ("file:///etc/passwd", "93.184.216.35", False),
        ("javascript:alert(1)", "93.184.216.35", False),
        *(
            ("https://issuer.example/", each, False)
            for each in (
                "127.0.0.1",
                "10.0.0.1",
                "169.254.0.1",
                "100.64.0.1",
                "0.0.0.0",
                "::1",
                "::ffff:10.0.0.1",
                "64:ff9b::a00:1",
                "fd00::1",
            )
        ),
    ],
)
async def test_a_public_server_cannot_send_us_to_a_private_address(
    named, address, is_followed, monkeypatch
):
    """Nothing is connected to: the resolver and the connector are stubs."""
    tried = []

    async def connect(host, port):
        tried.append(host)
        raise ConnectionRefusedError

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(trio, "open_tcp_stream", connect)
    trio.socket.set_custom_hostname_resolver(Resolver(address))
    try:
        await Fetcher(Reach.PUBLIC).get(named, "a step")
    except Problem as problem:
        assert problem.error_class.name == "endpoint-unsafe"
    assert tried == ["93.184.216.34", address] * is_followed


async def test_a_post_follows_no_redirect_to_another_origin():
    received = []

    async def redirect(stream):
        received.append(await stream.receive_some())
        await stream.send_all(
            b"HTTP/1.1 307 Moved\r\nLocation: http://localhost:%d/\r\nContent-Length: 0\r\n\r\n"
            % port
        )

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    port = listeners[0].socket.getsockname()[1]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.serve_listeners, redirect, listeners)
        response = await Fetcher(Reach.LOOPBACK).post_form(
            f"http://127.0.0.1:{port}/", "a step", {"code": "a"}, []
        )
        nursery.cancel_scope.cancel()
    assert len(received) == 1 and "another origin" in str(response)


def test_the_bearer_challenge_is_found_among_others():
    header = (
        'Basic realm="a, Bearer b=c", bearer scope="a b",error=x, note="\\"" , DPoP algs="ES256"'
    )
    assert bearer_fields(header) == {"scope": "a b", "error": "x", "note": '"'}


def test_an_older_captures_secrets_are_masked_on_export(tmp_path):
    common = {"kind": "frame", "time": 1, "exchange": 1, "transport": "http-other"}
    events = [
        {"kind": "header", "version": 1},
        {
            **common,
            "direction": "to-server",
            "method": "POST",
            "path": "/token",
            "text": "code=SESAME1&code_verifier=SESAME2&client_secret=SESAME3",
        },
        {
            **common,
            "direction": "to-client",
            "status": 302,
            "headers": [["Location", "/back?code=SESAME4"]],
            "text": '{"id_token":"SESAME5","a":1}',
        },
    ]
    for body in (
        '{"code": "SESAME6"}',
        '--a\r\nContent-Disposition: form-data; name="client_secret"\r\n\r\nSESAME7\r\n--a--',
    ):
        events.append({**events[1], "exchange": len(events), "text": body})
    (tmp_path / "old").write_text("".join(json.dumps(event) + "\n" for event in events))
    assert not any(
        "SESAME" in "".join(export(read_whole(tmp_path / "old")[0].exchanges, kind))
        for kind in FORMATS
    )
