import base64
import json

import pytest

from inspector.masking import discovery
from inspector.masking.discovery import Secret
from inspector.masking.masker import Masker


def masked_text(text):
    return Masker().learn_text(text).text(text)


def masked_message(source, *keys):
    return Masker(keys).learn_text(source).message(source)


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
    assert masked_text(text) == masked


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
    masker.learn_text("Unexpected token: 2026-07-28")
    assert (
        masker.text("tools/call required 2026-07-28 hunter-2000")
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
    assert masked_text(text) == text


@pytest.mark.parametrize("value", [12345678, "a,b", ["one", "two"], {"password": "inner"}])
def test_masked_json_is_still_json(value):
    masked = json.loads(masked_message(json.dumps({"secret": value, "n": 1})))
    assert masked["n"] == 1
    assert "[masked]" in json.dumps(masked["secret"])


def test_a_cookie_is_followed_but_its_attributes_are_not():
    expires = "Fri, 01 Jan 2027 00:00:00 GMT"
    cookie = (
        f"id=zq8-41jd0-7731; Path=/authorize; domain=mcp.example.com; Expires={expires}; "
        "Max-Age=31536000"
    )
    masker = Masker().learn(discovery.in_variables({"Set-Cookie": cookie}))

    public = f"https://mcp.example.com/authorize, {expires}, 31536000"
    assert masker.text(f"{public}, zq8-41jd0-7731") == f"{public}, [masked]"


@pytest.mark.parametrize(
    ("url", "masked"),
    [
        ("postgresql://ann:my@Secret@host/db", "postgresql://[masked]@host/db"),
        ("postgresql://ann:a/b#c?d@host/db", "postgresql://[masked]@host/db"),
        ("redis://host:8080/ann@example.com", "redis://host:8080/ann@example.com"),
        ("https://host/s/correcthorse/mcp", "https://host/s/[masked]/mcp"),
        ("https://host/Zq81jd0x/mcp", "https://host/[masked]/mcp"),
        ("https://host/api/v1beta/my-server/mcp", "https://host/api/v1beta/my-server/mcp"),
    ],
)
def test_a_url_in_a_command(url, masked):
    assert Masker().command(["server", url]) == ["server", masked]


@pytest.mark.parametrize("password", ["string", "text", "password", "object", "tools/call"])
def test_a_password_that_is_a_word_of_the_protocol_leaves_the_structure_alone(password):
    schema = {
        "type": "object",
        "properties": {"password": {"type": "string", "minLength": 4}},
        "required": ["password"],
    }
    listing = {"result": {"tools": [{"name": "sign_in", "inputSchema": schema}]}}
    call = {"method": "tools/call", "params": {"arguments": {"password": password}}}
    result = {"result": {"content": [{"type": "text", "text": f"got {password}"}]}}

    masker = Masker(["password"])
    for message in (listing, call, result):
        masker.learn_text(json.dumps(message))

    assert masker.value(listing) == listing
    assert masker.value(call) == {**call, "params": {"arguments": {"password": "[masked]"}}}
    assert masker.value(result)["result"]["content"] == [{"type": "text", "text": "got [masked]"}]


@pytest.mark.parametrize(
    ("arguments", "masked"),
    [
        ({"password": "ab"}, {"password": "[masked]"}),
        (
            {"password": 1234, "max_tokens": 1234},
            {"password": "[masked]", "max_tokens": "[masked]"},
        ),
        ({"max_tokens": 100, "issue_key": "A-1"}, {"max_tokens": 100, "issue_key": "A-1"}),
        ({"credentials": {"user": "ann"}}, {"credentials": {"user": "[masked]"}}),
        ({"name": "API_KEY", "value": "abc"}, {"name": "API_KEY", "value": "[masked]"}),
        ({"has_password": True, "password": ""}, {"has_password": True, "password": ""}),
        ({"text": "How do I reset my password?"}, {"text": "How do I reset my password?"}),
    ],
)
def test_arguments(arguments, masked):
    source = json.dumps({"params": {"arguments": arguments}})
    assert json.loads(masked_message(source)) == {"params": {"arguments": masked}}


def test_a_chosen_key_is_masked_in_data_and_not_where_it_names_a_tool():
    source = '{"params":{"name":"greet","arguments":{"name":"Ada"}},"content":{"name":"Bo"}}'
    expected = source.replace("Ada", "[masked]").replace("Bo", "[masked]")
    assert masked_message(source, "name") == expected


SECRET = 'p"a\\ss wörd😀<7'


@pytest.mark.parametrize(
    "spelled",
    [
        json.dumps(SECRET)[1:-1],
        json.dumps(json.dumps(SECRET, ensure_ascii=False)[1:-1])[1:-1],
        repr(SECRET.encode())[2:-1],
        "p%22a%5Css%20w%C3%B6rd%F0%9F%98%80%3C7",
        "p&quot;a\\ss wörd😀&lt;7",
        base64.b64encode(SECRET.encode()).decode(),
    ],
)
def test_each_spelling_of_a_secret_is_found(spelled):
    masker = Masker().learn([Secret("password", SECRET)])
    assert masker.text(f'a\\n\\"{spelled}\\" b') == 'a\\n\\"[masked]\\" b'


def test_a_quotation_that_is_cut_inside_a_secret_loses_that_part():
    masker = Masker().learn([Secret("password", "correct horse battery")])
    assert masker.text("got 'x correct ho…'") == "got 'x [masked]…'"


@pytest.mark.parametrize(
    "piece",
    ["How do I reset my password for this account? ", "://a:", "token:", "a=", '"key', "\\", "[{"],
)
def test_no_text_makes_the_search_explode(piece):
    """With a pattern that backtracks, this does not end."""
    source = json.dumps({"password": "hunter2", "text": piece * 20_000})
    assert "hunter2" not in masked_message(source)


def test_long_secrets_with_one_start_are_each_masked_whole():
    tokens = ["header." * 100 + letter * 500 for letter in "ab"]
    masker = Masker().learn(Secret("token", token) for token in tokens)
    assert "aaa" not in masker.text(" ".join(tokens)) and "bbb" not in masker.text(tokens[1])


@pytest.mark.parametrize(
    "before", ["", "İ é 😀 \udcff ", "x" * 2**20], ids=["none", "wide", "long"]
)
@pytest.mark.parametrize("name", ["password", "Contraseña"])
def test_a_name_is_found_after_any_text(before, name):
    source = f'{{"note":"{before}","{name}":"hunter2"}}'
    assert masked_message(source, "contraseña") == source.replace("hunter2", "[masked]")
