"""The server as a resource server, with a function that verifies tokens."""

import json
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
import trio

from inspector.client.client import Client
from inspector.client.contact import CAPABILITIES
from inspector.client.links import open_link
from inspector.client.sent import Outgoing
from inspector.values.lenient import dumps
from refserver import Settings
from refserver.core.caller import Caller
from refserver.protocol import headers
from refserver.transports.http import authorization
from refserver.transports.http.introspection import Introspection
from tests.support import (
    LEGACY,
    MODERN,
    TIMEOUT,
    answer_of,
    ask,
    call,
    class_of,
    classes_in,
    client_on,
    http_process,
    http_target,
    message_of,
    new_showcase,
    open_get_stream,
    start_call,
    text_of,
)

ISSUER = "https://issuer.example"


@asynccontextmanager
async def protected(server=None, claims=None, **settings):
    """Yields a function that makes a client with a token.

    `claims` has more changes to the usual claims, by token. None is for a revoked token.
    """
    claims = {} if claims is None else claims

    def verify(token):
        usual = {"sub": token, "aud": target.url.text, "exp": time.time() + 60, "scope": "mcp"}
        changes = {
            "elsewhere": {"aud": ["https://other.example/mcp"]},
            "no-audience": {"aud": None},
            "expired": {"exp": time.time() - 1},
            "foreign": {"iss": "https://other.example"},
            "scopeless": {"scope": ""},
            "root": {"scope": "mcp admin", "aud": target.url.text.replace("http", "HTTP") + "/"},
        }
        changes |= {"unknown": None, **claims}
        if token == "crash":
            raise ZeroDivisionError
        changed = changes.get(token, {})
        return None if changed is None else usual | changed

    def client_with(token, revision=MODERN):
        link = type(shared)(
            replace(target, headers=(("Authorization", f"Bearer {token}"),) if token else ()),
            shared._nursery,
            None,
        )
        return Client(link, revision, CAPABILITIES)

    async with (
        http_target(
            server, issuer=ISSUER, verify_token=verify, scope=("mcp",), **settings
        ) as target,
        open_link(target) as shared,
    ):
        yield client_with


async def get(client, path):
    sent = await client.link.send(Outgoing(b"", client.headers_for(b""), "GET", path))
    await sent.wait(lambda: sent.frames, TIMEOUT)
    return sent


@pytest.mark.parametrize(
    ("token", "status", "name", "error"),
    [
        (None, 401, "token-missing", "Bearer scope="),
        ("unknown", 401, "token-invalid", 'error="invalid_token"'),
        ("two words", 401, "token-invalid", 'error="invalid_token"'),
        ("foreign", 401, "token-invalid", 'error="invalid_token"'),
        ("elsewhere", 401, "token-for-another-resource", 'error="invalid_token"'),
        ("no-audience", 401, "token-for-another-resource", 'error="invalid_token"'),
        ("expired", 401, "token-expired", 'error="invalid_token"'),
        ("scopeless", 403, "insufficient-scope", 'error="insufficient_scope", scope="mcp"'),
        ("crash", 503, "token-unverifiable", ""),
    ],
)
async def test_each_refusal_has_its_class_and_challenge(token, status, name, error, tmp_path):
    async with protected(capture=tmp_path / "c") as client_with:
        sent = await (client := client_with(token)).send(client.build("tools/list", {}, 1))
        await sent.wait(timeout=TIMEOUT)
    challenge = headers.combine(sent.headers).get("www-authenticate", "")
    assert (sent.status, classes_in(tmp_path / "c")) == (status, [name])
    assert error in challenge and ("oauth-protected-resource/mcp" in challenge) == bool(error)


async def test_the_metadata_is_open_and_a_token_in_the_query_is_refused():
    async with protected() as client_with:
        for path in (
            "/.well-known/oauth-protected-resource",
            "/.well-known/oauth-protected-resource/mcp",
        ):
            found = json.loads((await get(client := client_with(None), path)).frames[0])
            assert (found["resource"], found["authorization_servers"]) == (
                client.link.target.url.text,
                [ISSUER],
            )
        assert (
            class_of((await get(client_with("ada"), "/mcp?access_token=ada")).messages[0])
            == "token-in-query"
        )
        assert (await get(client_with(None), "/sse")).status == 401


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("tools/call", {"name": "admin"}),
        ("prompts/get", {"name": "hidden"}),
        ("resources/read", {"uri": "vault://a"}),
        (
            "completion/complete",
            {
                "ref": {"type": "ref/resource", "uri": "vault://{key}"},
                "argument": {"name": "key", "value": ""},
            },
        ),
    ],
)
async def test_a_scope_of_its_own_is_needed_before_any_stream_opens(method, params, revision):
    server = new_showcase()
    server.prompt(name="hidden", scopes=["admin"])(lambda: "text")
    server.resource("vault://{key}", name="vault", scopes=["admin"])(lambda key: "text")
    async with protected(server) as client_with:
        await (ada := client_with("ada", revision)).handshake()
        assert text_of(await call(ada, "whoami")) == "ada, with the scopes mcp"
        _, sent = await ada.call(method, params)
        assert (
            sent.status == 403
            and 'scope="mcp admin"' in headers.combine(sent.headers)["www-authenticate"]
        )
        await (root := client_with("root", revision)).handshake()
        assert "result" in await ask(root, method, **params)


async def test_a_broad_scope_counts_for_those_that_it_implies():
    claims = {"owner": {"scope": "all"}, "guest": {"scope": "read"}}
    hierarchy = ("admin=mcp", "all=admin", "mcp=read", "admin=all")

    async with protected(claims=claims, scope_implies=hierarchy) as client_with:
        owner, ada, guest = map(client_with, ("owner", "ada", "guest"))
        assert text_of(await call(owner, "admin")) == "You may."
        assert text_of(await call(owner, "whoami")) == "owner, with the scopes admin all mcp read"

        # A narrow scope gives no broad one.
        assert class_of(await call(ada, "admin")) == "insufficient-scope"
        _, sent = await guest.call("tools/call", {"name": "whoami"})
        assert sent.status == 403


@pytest.mark.parametrize("text", ["admin", "admin=", "=mcp", "admin=a b"])
def test_an_implication_is_two_scopes(text):
    with pytest.raises(ValueError, match="BROAD=NARROW"):
        Settings(issuer=ISSUER, scope_implies=(text,))


async def test_a_session_and_its_streams_are_their_callers_alone():
    async with protected() as client_with:
        await (ada := client_with("ada", LEGACY)).handshake()
        (eve := client_with("eve", LEGACY)).conversation.session_id = ada.session
        assert class_of(await ask(eve, "ping")) == "session-unknown"
        assert (await open_get_stream(eve, **{"Last-Event-ID": "1-0"})).status == 404
        await eve.end_session()
        assert (await ask(ada, "ping"))["result"] == {}
        endpoint = (await get(ada, "/sse")).frames[0].decode()
        for client, status in ((eve, 404), (ada, 202)):
            sent = await client.link.send(
                Outgoing(b"{}", client.headers_for(b"{}"), "POST", endpoint)
            )
            assert await sent.wait(lambda: sent.status, TIMEOUT) == status  # noqa: B023


async def test_a_task_and_a_request_state_are_their_callers_alone():
    async with protected() as client_with:
        ada, eve = client_with("ada"), client_with("eve")
        task_id = (await call(ada, "slow_compute", seconds=60))["result"]["taskId"]
        assert [
            class_of(await ask(eve, method, taskId=task_id))
            for method in ("tasks/get", "tasks/cancel")
        ] == ["unknown-task"] * 2
        listening = await eve.send(
            eve.build("subscriptions/listen", {"notifications": {"taskIds": [task_id]}}, 1)
        )
        assert (await listening.wait(lambda: listening.messages, TIMEOUT))[0]["params"][
            "notifications"
        ] == {}
        assert (await ask(ada, "tasks/get", taskId=task_id))["result"]["status"] == "working"
        answers = {"name": {"action": "accept", "content": {"name": "Ada"}}}
        retry = {
            "name": "ask",
            "inputResponses": answers,
            "requestState": (await call(ada, "ask"))["result"]["requestState"],
        }
        assert class_of(await ask(eve, "tools/call", **retry)) == "invalid-request-state"
        assert text_of(await ask(ada, "tools/call", **retry)) == "Hello, Ada!"


@pytest.mark.parametrize(
    "settings",
    [{"issuer": "http://example.com"}, {"scope": ("a",)}, {"issuer": ISSUER, "scope": ('a"',)}],
)
def test_settings_that_would_protect_nothing_are_refused(settings):
    with pytest.raises(ValueError, match=r"issuer|scope"):
        Settings(**settings)


async def test_a_batch_and_http_sse_are_refused_with_403_too():
    async with protected() as client_with:
        await (ada := client_with("ada", "2025-03-26")).handshake()
        calls = [ada.build("ping", {}, 1), ada.build("tools/call", {"name": "admin"}, 2)]
        endpoint, body = (await get(ada, "/sse")).frames[0].decode(), dumps(calls[1])
        for sent in (
            await ada.send(calls),
            await ada.link.send(Outgoing(body, ada.headers_for(body), "POST", endpoint)),
        ):
            await sent.wait(timeout=TIMEOUT)
            assert (sent.status, class_of(sent.messages[0])) == (403, "insufficient-scope")


@pytest.mark.parametrize(
    ("claims", "is_taken"),
    [({"token_type": "Bearer"}, True), ({"token_use": "refresh_token"}, False)],
)
async def test_introspection_asks_once_for_a_burst_and_takes_no_refresh_token(
    claims, is_taken, monkeypatch
):
    asked, came = [], []
    monkeypatch.setattr(
        Introspection, "_ask", lambda self, token: asked.append(token) or {"active": True, **claims}
    )
    introspection = Introspection(ISSUER)

    async def verify():
        came.append(await introspection.verify("a") is not None)

    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(verify)
    assert (asked, came) == (["a"], [is_taken] * 5)


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
@pytest.mark.parametrize("fixed_token", [None, "a-fixed-token"])
async def test_with_no_issuer_nobody_holds_a_scope_over_http(revision, fixed_token, monkeypatch):
    if fixed_token:
        monkeypatch.setenv("REFSERVER_TOKEN", fixed_token)

    async with http_target() as target:
        target = replace(target, headers=(("Authorization", f"Bearer {fixed_token}"),))
        async with open_link(target) as link:
            await (client := Client(link, revision, CAPABILITIES)).handshake()
            response, sent = await client.call("tools/call", {"name": "admin"})
            assert (sent.status, class_of(response)) == (403, "scope-unverifiable")
            assert text_of(await call(client, "whoami")) == "Nobody."


def test_the_start_names_what_cannot_be_used_with_no_issuer():
    with http_process() as process:
        assert b"no --issuer, what needs a scope gets 403: 'admin'" in process.said_before[0]


async def test_scopes_do_not_apply_on_stdio():
    async with client_on("stdio", MODERN) as client:
        assert text_of(await call(client, "admin")) == "You may."


@pytest.fixture(params=["expires", "is revoked"])
def ending_token(request, monkeypatch):
    """The claims for `protected`, and a function that ends the token `old`."""
    monkeypatch.setattr(authorization, "_SECONDS_BETWEEN_CHECKS", 0.01)
    now = time.time()
    claims = {"old": {"sub": "ada", "exp": now + 600}, "new": {"sub": "ada", "exp": now + 9000}}

    def end():
        if request.param == "expires":
            monkeypatch.setattr(authorization, "time", SimpleNamespace(time=lambda: now + 601))
        else:
            claims["old"] = None

    return claims, end


async def test_a_subscription_ends_with_its_token_and_a_task_lives_on(ending_token, tmp_path):
    claims, end_token = ending_token
    async with protected(claims=claims, capture=tmp_path / "c") as client_with:
        old, new = client_with("old"), client_with("new")
        task_id = (await call(old, "slow_compute", seconds=60))["result"]["taskId"]
        wanted = {"notifications": {"resourceSubscriptions": ["counter://value"]}}
        listening = await old.send(old.build("subscriptions/listen", wanted, 7))
        await message_of(listening, "notifications/subscriptions/acknowledged")

        end_token()
        assert "result" in await answer_of(listening, 7)
        await call(new, "bump")
        assert len(listening.messages) == 2
        assert (await ask(new, "tasks/get", taskId=task_id))["result"]["status"] == "working"
    assert classes_in(tmp_path / "c")[0] == "token-ended"


async def test_a_get_stream_ends_with_its_token_and_the_session_lives_on(ending_token):
    claims, end_token = ending_token
    async with protected(claims=claims) as client_with:
        old, new = client_with("old", LEGACY), client_with("new", LEGACY)
        await old.handshake()
        new.conversation.session_id = old.session
        streams = [await open_get_stream(old), await get(old, "/sse")]
        admitted = await start_call(old, "sleep", 7, seconds=0.3)
        await admitted.wait(lambda: admitted.status, TIMEOUT)

        end_token()
        for stream in streams:
            await stream.wait(timeout=TIMEOUT)
            assert stream.ending == "complete"
        assert "result" in await answer_of(admitted, 7)

        await ask(new, "resources/subscribe", uri="counter://value")
        reopened = await open_get_stream(new)
        await call(new, "bump")
        assert await message_of(reopened, "notifications/resources/updated")


async def test_a_token_is_checked_at_its_expiry_and_not_only_at_intervals(
    autojump_clock, monkeypatch
):
    monkeypatch.setattr(authorization, "time", SimpleNamespace(time=trio.current_time))
    caller = Caller("ada", None, frozenset(), {"exp": 3})
    await authorization.Access(None, None, caller).wait_until_ended()
    assert trio.current_time() == 3
