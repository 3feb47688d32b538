"""What the HTTP tap changes in the traffic that it forwards, and what it leaves as it is."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.inspector.outside import Handler, request, result, serving
from tests.support import TIMEOUT, forked, listening


@contextmanager
def tapped(handler, *options):
    with serving(handler) as server:
        command = forked("inspector", "tap", *options, "--url", server.url, "--port", 0)
        with listening(*command) as tap:
            yield server, tap


def ping(url, headers=()):
    """The HTTP response to a ping, and its body."""
    parts = urlsplit(url)
    head = {"Content-Type": "application/json", **dict(headers)}

    with closing(HTTPConnection(parts.netloc, timeout=TIMEOUT)) as connection:
        connection.request("POST", parts.path, json.dumps(request(1, "ping")), head)
        response = connection.getresponse()
        return response, response.read()


class Redirects(Handler):
    def take_request(self, message):
        self.respond(307, headers={"Location": self.server.location})


def test_a_redirect_to_the_server_itself_leads_back_to_the_tap():
    with tapped(Redirects) as (server, tap):
        server.location = f"{server.url}/?page=2"
        response, _ = ping(tap.url)

    assert (response.status, response.headers["Location"]) == (307, f"{tap.url}/?page=2")


@pytest.mark.parametrize("location", ["/mcp/", "https://elsewhere.example/mcp"])
def test_any_other_redirect_is_passed_on_unchanged(location):
    with tapped(Redirects) as (server, tap):
        server.location = location
        response, _ = ping(tap.url)

    assert (response.status, response.headers["Location"]) == (307, location)


def test_headers_that_connection_names_are_dropped_in_both_directions():
    sent = {"Connection": "close, X-One, x-TWO", "x-one": "1", "X-Two": "2", "X-Three": "3"}
    names = ["X-One", "X-Two", "X-Three"]

    class SendsTheSameHeaders(Handler):
        def take_request(self, message):
            self.respond(200, result(message["id"]), sent)

    with tapped(SendsTheSameHeaders) as (server, tap):
        response, _ = ping(tap.url, sent)

    [(request_headers, _)] = server.received
    assert [request_headers[name] for name in names] == [None, None, "3"]
    assert [response.headers[name] for name in names] == [None, None, "3"]


def test_a_fault_that_does_not_apply_leaves_a_split_crlf_whole():
    chunks = [b": one\r", b"\n: two\r", b"\n\r\n"]

    class SplitsEachCrlf(Handler):
        def take_request(self, message):
            self.stream(chunks)

    with tapped(SplitsEachCrlf, "--fault", "duplicate") as (_, tap):
        _, body = ping(tap.url)

    assert body == b"".join(chunks)


def test_a_body_that_no_fault_applies_to_is_passed_on_whole():
    refusal = {"reason": "This is no JSON-RPC response."}

    class Refuses(Handler):
        def take_request(self, message):
            self.respond(503, refusal)

    with tapped(Refuses, "--fault", "duplicate") as (_, tap):
        response, body = ping(tap.url)

    assert (response.status, body) == (503, json.dumps(refusal).encode())
