"""The issuer refuses and classifies each mistake of a client."""

import json
import re
from urllib.parse import parse_qsl, urlencode

import pytest
import trio

from inspector.oauth.flow import s256
from inspector.system import raw_http
from inspector.system.url import Url
from tests.inspector.issuer.running import protected
from tests.support import classes_in

REDIRECT = "http://127.0.0.1:1/back"


async def send(url, form=None, body=None):
    url, data = Url.parse(url), (json.dumps(body) if body else urlencode(form or {})).encode()
    head = [
        ("Host", url.authority),
        ("Content-Type", "application/x-www-form-urlencoded"),
        ("Content-Length", str(len(data))),
    ]
    async with raw_http.request(url, "POST" if data else "GET", url.target, head, data) as response:
        text = (await response.read_up_to(2**16)).decode()
        location = dict(response.headers).get("Location", "")
    return (
        dict(parse_qsl(location.partition("?")[2]))
        if location
        else json.loads(text)
        if text[0] == "{"
        else text
    )


def native(redirect_uri):
    return {"redirect_uris": [redirect_uri], "application_type": "native"}


def changed(fields, changes):
    return {name: value for name, value in (fields | changes).items() if value is not None}


async def authorize(both, **changes):
    fields = {
        "response_type": "code",
        "client_id": "app",
        "redirect_uri": REDIRECT,
        "resource": both.resource,
        "state": "s",
    }
    fields |= {"code_challenge": s256("v" * 43), "code_challenge_method": "S256"}
    return await send(f"{both.issuer}/authorize?{urlencode(changed(fields, changes))}")


async def exchange(both, /, **changes):
    fields = {
        "grant_type": "authorization_code",
        "client_id": "app",
        "redirect_uri": REDIRECT,
        "resource": both.resource,
    }
    return await send(
        f"{both.issuer}/token", changed({**fields, "code_verifier": "v" * 43}, changes)
    )


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ({"code_challenge": None}, None, "pkce-missing"),
        ({"code_challenge_method": "plain"}, None, "pkce-missing"),
        ({"code_challenge": s256("v" * 43) + "="}, None, "pkce-mismatch"),
        ({"code_challenge": s256("short")}, {"code_verifier": "short"}, "pkce-mismatch"),
        ({"redirect_uri": "http://127.0.0.1:abc/back"}, None, "redirect-mismatch"),
        ({"redirect_uri": "http://127.0.0.1:99999/back"}, None, "redirect-mismatch"),
        ({"resource": None}, None, "resource-missing"),
        ({"resource": "http://127.0.0.1/mcp#a"}, None, "resource-wrong"),
        ({"redirect_uri": "https://example.com/"}, None, "redirect-mismatch"),
        ({"redirect_uri": "http://example.com\\@127.0.0.1/"}, None, "redirect-mismatch"),
        ({"client_id": "nobody"}, None, "client-unknown"),
        ({"response_type": "token"}, None, "oauth-request-invalid"),
        ({}, {"code_verifier": "w" * 43}, "pkce-mismatch"),
        ({}, {"resource": None}, "resource-missing"),
        ({}, {"resource": "https://other.example/mcp"}, "resource-wrong"),
        ({}, {"redirect_uri": REDIRECT + "2"}, "redirect-mismatch"),
        ({}, {"client_id": "robot", "client_secret": "s3 cret"}, "grant-invalid"),
        ({}, {"client_id": "robot", "client_secret": "no"}, "client-unknown"),
        ({}, {"grant_type": "client_credentials"}, "client-unknown"),
    ],
)
async def test_a_mistake(first, second, name, tmp_path):
    async with protected(tmp_path) as both:
        came = await authorize(both, **first)
        came = await exchange(both, code=came["code"], **second) if second else came
    assert classes_in(tmp_path / "issuer") == [name] and (
        name in came if isinstance(came, str) else "error" in came
    )


@pytest.mark.parametrize("reused", ["code", "refresh-token"])
async def test_what_is_used_twice_revokes_its_grant(reused, tmp_path):
    async with protected(tmp_path) as both:
        grant = {"code": (await authorize(both))["code"]}
        given = await exchange(both, **grant)
        if reused != "code":
            given = await exchange(
                both,
                **(
                    grant := {
                        "grant_type": "refresh_token",
                        "refresh_token": given["refresh_token"],
                    }
                ),
            )
        assert (await send(f"{both.issuer}/introspect", {"token": given["access_token"]}))[
            "aud"
        ] == both.resource
        assert (await exchange(both, **grant))["error"] == "invalid_grant"
        assert await send(f"{both.issuer}/introspect", {"token": given["access_token"]}) == {
            "active": False
        }
    assert classes_in(tmp_path / "issuer") == [f"{reused}-reused"]


async def test_the_consent_page_escapes_a_clients_words_and_decides_once(tmp_path):
    async with protected(tmp_path, approves=False) as both:
        client = await send(
            f"{both.issuer}/register",
            body={"client_name": "<script>{0}", "redirect_uris": [REDIRECT]},
        )
        page = await authorize(
            both,
            client_id=client["client_id"],
            scope="<b>",
            login_hint='"><i>',
            redirect_uri=REDIRECT.replace(":1", ":2"),
        )
        assert (
            "&lt;script&gt;{0}" in page
            and not re.search("<(script|b|i)>", page)
            and "never use it in production" in page
        )
        decision = {
            "request": re.search('name="request" value="(.*?)"', page)[1],
            "decision": "deny",
        }
        assert await send(f"{both.issuer}/consent", decision) == {
            "error": "access_denied",
            "state": "s",
            "iss": both.issuer,
        }
        assert "was denied" in await send(
            f"{both.issuer}/consent", {**decision, "decision": "approve"}
        )


@pytest.mark.parametrize(("path", "is_taken"), [("/client.json", True), ("/other.json", False)])
async def test_a_client_metadata_document(path, is_taken, tmp_path):
    async def serve(stream):
        await stream.receive_some()
        document = {
            "client_id": f"{origin}/client.json",
            "client_name": "Mine",
            "redirect_uris": [REDIRECT],
        }
        await stream.send_all(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(document).encode())

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    origin = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
    async with protected(tmp_path) as both, trio.open_nursery() as nursery:
        nursery.start_soon(trio.serve_listeners, serve, listeners)
        assert isinstance(await authorize(both, client_id=origin + path), dict) == is_taken
        nursery.cancel_scope.cancel()


async def test_a_resource_is_checked_with_the_server_that_it_names(tmp_path):
    async with protected(tmp_path) as both:
        # Until one server has named this issuer, nothing shows that another URL is wrong.
        assert "code" in await authorize(both, resource="https://other.example/mcp")

        origin = both.resource.removesuffix("/mcp")
        assert both.resource in (await authorize(both, resource=origin))["error_description"]
        assert "code" in await authorize(both)
        assert "error" in await authorize(both, resource="https://other.example/mcp")
    assert classes_in(tmp_path / "issuer") == ["resource-wrong"] * 2


@pytest.mark.parametrize(
    ("uri", "name"),
    [
        ("cursor://anysphere.cursor-mcp/oauth/callback", "redirect-private-scheme"),
        ("com.example.app:/back", "redirect-private-scheme"),
        ("javascript:alert(1)", "redirect-mismatch"),
        ("DATA:text/html,x", "redirect-mismatch"),
        ("http://example.com/back", "redirect-mismatch"),
    ],
)
async def test_a_private_scheme_is_taken_and_noted(uri, name, tmp_path):
    async with protected(tmp_path) as both:
        client = await send(f"{both.issuer}/register", body=native(uri))
        if name == "redirect-private-scheme":
            assert "code" in await authorize(both, client_id=client["client_id"], redirect_uri=uri)
        else:
            assert client["error"] == "invalid_redirect_uri"
    assert classes_in(tmp_path / "issuer") == [name]


async def test_a_mistake_comes_with_its_remedy_also_in_the_terminal(tmp_path):
    registered = f"{REDIRECT}/{'long/' * 30}one"
    told = []

    async with protected(tmp_path, tell=told.append) as both:
        no_pkce = await authorize(both, code_challenge=None)
        client = await send(f"{both.issuer}/register", body=native(registered))
        sent = registered.replace("one", "two")
        page = await authorize(both, client_id=client["client_id"], redirect_uri=sent)

    assert "Send code_challenge" in no_pkce["error_description"]
    assert "Send `code_challenge`" in told[0]
    for text in (page, told[1]):
        assert sent in text and registered in text and "Use the same URI" in text


@pytest.mark.parametrize(
    ("stated", "said"),
    [
        ({}, "application_type is missing"),
        ({"application_type": "cli"}, "not native or web"),
        ({"application_type": "native"}, None),
        ({"application_type": "web"}, None),
    ],
)
async def test_a_registration_with_no_application_type_is_taken_and_noted(stated, said, tmp_path):
    told = []
    async with protected(tmp_path, tell=told.append) as both:
        client = await send(f"{both.issuer}/register", body={"redirect_uris": [REDIRECT], **stated})

    assert client["client_id"]
    assert classes_in(tmp_path / "issuer") == (["application-type-missing"] if said else [])
    assert [said in line for line in told] == ([True] if said else [])


async def test_a_401_says_how_to_authenticate(tmp_path):
    async with protected(tmp_path) as both:
        url = Url.parse(f"{both.issuer}/token")
        body = b"grant_type=client_credentials&client_id=robot&client_secret=no"
        head = [
            ("Host", url.authority),
            ("Content-Type", "application/x-www-form-urlencoded"),
            ("Content-Length", str(len(body))),
        ]
        async with raw_http.request(url, "POST", url.target, head, body) as response:
            assert response.status == 401
            assert dict(response.headers)["WWW-Authenticate"] == 'Basic realm="refinspect issuer"'
