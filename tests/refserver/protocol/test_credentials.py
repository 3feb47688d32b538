import json

import pytest

from refserver.protocol.credentials import Masker, is_credential

CREDENTIALS = """Authorization Proxy-Authorization Auth Authentication X-Auth-User Cookie
Set-Cookie X-API-Key apikey accessKey AWS_ACCESS_KEY_ID auth jwt sig X-Amz-Signature
access_token access%5Ftoken clientSecret PASSWORD db_pass
GITHUB_PAT code_verifier client_assertion key"""
OTHERS = (
    "WWW-Authenticate author GIT_AUTHOR_NAME PATH path monkey "
    "keywords design signal passenger Mcp-Session-Id"
)


def test_the_names():
    assert [
        name for name in f"{CREDENTIALS} {OTHERS}".split() if is_credential(name)
    ] == CREDENTIALS.split()


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("/mcp?a=1&jwt=X&b=2", "/mcp?a=1&jwt=[masked]&b=2"),
        (
            "http://h/cb?code=X&state=1#access_token=X",
            "http://h/cb?code=[masked]&state=1#access_token=[masked]",
        ),
        ("/go?next=%2Fmcp%3Ftoken%3DX&b=2", "/go?next=%2Fmcp%3Ftoken%3D[masked]&b=2"),
        ("postgres://me:X@host/db", "postgres://[masked]@host/db"),
        ('{"access_token": "X", "n": 1}', '{"access_token": "[masked]", "n": 1}'),
        (
            "started with password='X Y' and exit code=3",
            "started with password='[masked]' and exit code=3",
        ),
        ("API key: X\nKeyError: 'name'", "API key: [masked]\nKeyError: 'name'"),
    ],
)
def test_text(text, masked):
    assert Masker().prose(text) == masked


def test_a_command_line():
    words = [
        "env",
        "API_TOKEN=X Y",
        "server",
        "--api-key",
        "X",
        "--auth=X",
        "--no-auth",
        "--port",
        "1",
        "-c",
        "a --token X b",
    ]
    assert Masker().command(words) == [
        word.replace("X Y", "X").replace("X", "[masked]") for word in words
    ]


def test_only_what_is_surely_a_credential_is_followed_into_messages():
    masker = Masker()
    masker.command(
        ["--fault", "bad-key:tools/call", "AUTH_MODE=required", "--token", "hunter-2000"]
    )
    masker.prose("Unexpected token: 2026-07-28")
    assert (
        masker.echoes("tools/call required 2026-07-28 hunter-2000")
        == "tools/call required 2026-07-28 [masked]"
    )


@pytest.mark.parametrize(
    "text",
    [
        "Missing required key: city",
        "input tokens: 512",
        '{"max_tokens": 100, "progressToken": "p1"}',
        "Unexpected token: }",
        "key=customer-42",
    ],
)
def test_what_is_no_secret_keeps_its_value(text):
    assert Masker().prose(text) == text


@pytest.mark.parametrize("value", [12345678, "a,b", ["one", "two"], {"password": "inner"}])
def test_masked_json_is_still_json(value):
    masked = json.loads(Masker().prose(json.dumps({"secret": value, "n": 1})))
    assert masked["n"] == 1
    assert "[masked]" in json.dumps(masked["secret"])


def test_a_cookie_is_followed_but_its_attributes_are_not():
    expires = "Fri, 01 Jan 2027 00:00:00 GMT"
    masker = Masker()
    masker.header(
        "Set-Cookie",
        f"id=zq8-41jd0-7731; Path=/authorize; domain=mcp.example.com; Expires={expires}; "
        "Max-Age=31536000",
    )

    public = f"https://mcp.example.com/authorize, {expires}, 31536000"
    assert masker.echoes(f"{public}, zq8-41jd0-7731") == f"{public}, [masked]"
