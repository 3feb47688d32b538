"""Credentials are masked in a capture's heads, and an echo of one in every report and export."""

import base64
import json
import os
import socket
import sys

import pytest

from inspector.system.url import Url
from tests.inspector.probe.test_probe import BROKEN
from tests.support import events_in, forked, http_process, listening, modern, run_cli

FORMATS = ["markdown", "curl", "har", "capture"]
HEADERS = [
    "Authorization: Bearer ",
    "Auth: ",
    "Authentication: ",
    "Cookie: a=",
    "X-Api-Key: ",
    "Mcp-Param-Token: ",
]
HEADERS += ["Referer: http://localhost/page?access_token=", "X-Forwarded-Uri: /go?to=%2F%3Fsig%3D"]
FIELDS = ["api_key", "access_token", "auth", "jwt", "sig", "accessKey", "code"]


def planted(number):
    """Short ones too, which are masked by their name alone."""
    return f"SESAME{number}" + "-and-more" * (number % 2)


def requests():
    query = "&".join(f"{name}={planted(number)}" for number, name in enumerate(FIELDS))
    lines = "".join(f"{start}{planted(number)}\r\n" for number, start in enumerate(HEADERS, 10))
    head, body = (
        f"Host: localhost\r\nContent-Type: application/json\r\nConnection: close\r\n{lines}",
        modern("tools/list"),
    )
    yield f"POST /mcp?{query} HTTP/1.1\r\n{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    yield f"GET /elsewhere?{query} HTTP/1.1\r\n{head}\r\n".encode()
    yield f"POST /mcp?{query} HTTP/1.1\r\n{head}Bad Name: \xff\r\n\r\n".encode("latin-1")
    yield (
        f"POST /mcp?{query} NOT/HTTP\r\nAuthorization {planted(30)}\r\n"
        f"Auth : a\r\n {planted(32)}\r\n\r\n"
    ).encode()


def check_is_clean(captures, *outputs, allows_echoes=False):
    texts = [*outputs]
    for capture in captures.iterdir():
        for event in events_in(capture):
            is_exact_echo = allows_echoes and event["kind"] != "report" and event.get("secrets")
            if not is_exact_echo:
                texts += [json.dumps(event).encode(), base64.b64decode(event.get("base64", ""))]
        texts += [
            run_cli("refinspect", "export", capture, "--format", kind).stdout for kind in FORMATS
        ]
        texts.append(run_cli("refinspect", "check", capture).stdout)
    assert [line for text in texts for line in text.splitlines() if b"SESAME" in line] == []
    assert any(b"[masked]" in text for text in texts)


def test_in_requests_well_formed_or_not_to_the_server_and_through_the_tap(captures):
    with (
        http_process() as server,
        listening(*forked("inspector"), "tap", "--url", server.url, "--port", 0) as tap,
    ):
        for url in (Url.parse(server.url), Url.parse(tap.url)):
            for request in requests():
                with socket.create_connection((url.host, url.port)) as connection:
                    connection.sendall(request)
                    assert connection.makefile("rb").read().startswith(b"HTTP/1.1")
    assert len(events_in(captures, "frame")) >= 18
    check_is_clean(captures)


def test_in_the_url_and_headers_of_a_probe(captures):
    with http_process() as server:
        target = "--url", f"{server.url}?api_key={planted(0)}", "-H", f"Auth: {planted(2)}"
        done = run_cli("refinspect", "probe", "-v", "--timeout", 20, "--only", "http-*", *target)
    assert done.returncode == 0
    check_is_clean(captures, done.stdout, done.stderr)


# Tells all that it was given, on stderr and on stdout, and goes on as a server.
TELLS = (
    "import os, sys; told = sys.argv[1:3], "
    "os.environ['API_TOKEN'], os.environ['INHERITED_SECRET']; "
)
TELLS += (
    "print(told, file=sys.stderr); print(told, flush=True); os.execv(sys.argv[3], sys.argv[3:])"
)


@pytest.mark.parametrize("kind", ["text", "json", "junit", "markdown"])
def test_on_the_command_line_and_in_the_environment_of_a_server_that_echoes_them(kind, captures):
    server = (
        "env",
        f"API_TOKEN={planted(1)}",
        sys.executable,
        "-c",
        TELLS,
        "--password",
        planted(3),
        *BROKEN,
        "rule-c",
    )
    environment = {**os.environ, "INHERITED_SECRET": planted(5)}
    done = run_cli(
        "refinspect",
        "probe",
        "--format",
        kind,
        "--only",
        "c-meta-string",
        "--",
        *server,
        env=environment,
    )
    assert done.returncode == 1
    if kind == "text":
        run_cli("refinspect", "tap", "--", *server, env=environment)
        check_is_clean(captures, allows_echoes=True)
    lines = (done.stdout + done.stderr).splitlines()
    assert [line for line in lines if b"SESAME" in line] == []
    assert b"API_TOKEN=[masked]" in done.stdout


@pytest.mark.parametrize(
    "target",
    [
        ("--url", "ftp://host/?token=SESAME"),
        ("--url", "http://me:SESAME@[/"),
        ("--", "env", "KEY=SESAME", "false"),
    ],
)
def test_in_an_error_message(target):
    done = run_cli("refinspect", "probe", *target)
    assert done.returncode == 2 and b"SESAME" not in done.stderr


def test_in_a_capture_of_the_first_release(captures):
    captures.mkdir()
    common = {"kind": "frame", "time": 1, "direction": "to-server", "transport": "http"}
    events = [
        {"kind": "header", "version": 1},
        {
            **common,
            "exchange": 1,
            "method": "POST",
            "path": "/mcp?jwt=SESAME",
            "headers": [["Auth", "SESAME"]],
        },
        {**common, "exchange": 2, "text": "POST /mcp?access_token=SESAME HTTP/9\r\n\r\n"},
        {
            **common,
            "exchange": 3,
            "method": "POST",
            "transport": "http-other",
            "text": "a=1&client_secret=SESAME",
        },
    ]
    (captures / "old").write_text("".join(json.dumps(event) + "\n" for event in events))
    for kind in FORMATS:
        done = run_cli("refinspect", "export", captures / "old", "--format", kind)
        assert done.returncode == 0 and b"SESAME" not in done.stdout
        assert (b"MCP_SECRET_JWT" if kind == "curl" else b"[masked]") in done.stdout
