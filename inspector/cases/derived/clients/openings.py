"""The first response of a connection: never sent, refused, or one that the client cannot use."""

from collections.abc import Iterator

from inspector.cases.derived.clients.writing import arrives, do, returns
from inspector.cases.derived.writing import expect
from inspector.scenario.script import Row

_CONNECTS = do("connect", "connection")
_FAILS = expect("raised", "connection", says="connecting did not fail")
_NEGOTIATION = "2025-11-25/basic/lifecycle#version-negotiation"


def rows() -> Iterator[Row]:
    yield from _never_sent()
    yield from _of_no_use()
    yield from _of_discover()
    yield from _after_discover()


def _never_sent() -> Iterator[Row]:
    for era, method in (("legacy", "initialize"), ("modern", "server/discover")):
        yield {
            "name": f"withheld/opening-{era}",
            "about": f"{method} gets no response, and the application stops connecting.",
            "remedy": "Connecting probably cannot be interrupted. Close the connection, and send "
            "no cancellation for initialize.",
            "eras": [era],
            "steps": [
                _CONNECTS,
                arrives(method, "opening", otherwise="skip", says=f"the client sends no {method}"),
                {"do": "cancel", "of": "connection"},
                _FAILS,
                {"delay": 0.2},
            ],
        }


def _of_no_use() -> Iterator[Row]:
    for name, version in (("unknown", "2099-01-01"), ("modern", "2026-07-28"), ("empty", "")):
        for transport, ending in (("http", "DELETE"), ("stdio", "input-end")):
            is_ended = [arrives(ending, "end", says="the client did not disconnect")]
            if transport == "http":
                is_ended.append({"respond": "end"})

            yield {
                "name": f"refused/revision-{name}-on-{transport}",
                "about": f"The result of initialize has the revision {version!r}.",
                "remedy": "Accept from initialize only a legacy revision that the client knows. "
                "Otherwise end the session or the process, and fail.",
                "eras": ["legacy"],
                "transports": [transport],
                "family": "broken",
                "level": "SHOULD",
                "clause": _NEGOTIATION,
                "steps": [
                    {"serve": "initialize", "result": {"protocolVersion": version}},
                    _CONNECTS,
                    *is_ended,
                    _FAILS,
                ],
            }


def _of_discover() -> Iterator[Row]:
    """What legacy servers really send for a method that they do not know."""
    refusals: dict[str, Row] = {
        "200-with-error": {"error": {"code": -32601, "message": "No"}, "status": 200},
        "200-with-another-error": {"error": {"code": -32602, "message": "No"}, "status": 200},
        "400-with-error": {"error": {"code": -32600, "message": "No"}, "status": 400},
        "405": {"status": 405},
        "422": {"status": 422},
    }
    for name, refusal in refusals.items():
        yield {
            "name": f"refused/discover-{name}",
            "about": f"A legacy server responds to server/discover with HTTP {name}.",
            "remedy": "Fall back to initialize after any refusal that is not a modern error.",
            "eras": ["legacy"],
            "transports": ["http"],
            "needs": ["discover"],
            "steps": [
                _CONNECTS,
                arrives("server/discover", "discover"),
                {"respond" if "error" in refusal else "finish": "discover", **refusal},
                returns("connection", "the client did not fall back to initialize"),
            ],
        }


def _after_discover() -> Iterator[Row]:
    """A server/discover that does not settle the era at once."""
    opening = [_CONNECTS, arrives("server/discover", "discover")]
    needs = {"needs": ["discover", "both-eras"]}

    waits = "the client waits for server/discover for more than 12 s"
    yield {
        "name": "negotiation/slow-discover",
        "about": "A modern server is so slow to start that the client has sent initialize too.",
        "remedy": "The client probably forgets server/discover when it falls back. If initialize "
        "then gets -32022, the server is modern after all, so use its revisions.",
        "eras": ["modern"],
        "transports": ["stdio"],
        **needs,
        "patience": 12,
        "steps": [
            *opening,
            arrives("initialize", "initialize", within=12, otherwise="skip", says=waits),
            {"respond": "discover"},
            {"respond": "initialize"},
            returns("connection", "connecting failed, although the server had responded"),
        ],
    }
    yield {
        "name": "negotiation/discover-ends-the-server",
        "about": "A legacy server's process exits on server/discover, as early SDKs do.",
        "remedy": "An exit is probably final. If server/discover had no response, start the "
        "process again, and send initialize.",
        "eras": ["legacy"],
        "transports": ["stdio"],
        **needs,
        "family": "broken",
        "steps": [
            *opening,
            {"disconnect": "discover"},
            returns("connection", "the client did not start the server again"),
        ],
    }

    offered = {"supported": ["2026-07-28"], "requested": "2026-07-28"}
    error = {"code": -32022, "message": "Unsupported protocol version", "data": offered}
    says = "the client sent initialize, although the server had offered only a modern revision"
    yield {
        "name": "negotiation/modern-revision-offered",
        "about": "server/discover is refused once, with a list that has a modern revision.",
        "remedy": "A revision from the list probably goes into initialize. A modern one belongs in "
        "the envelope, so send server/discover again.",
        "eras": ["modern"],
        "needs": ["discover"],
        "family": "broken",
        "steps": [
            *opening,
            {"respond": "discover", "error": error, "status": 400},
            expect("outcome", "connection", says="connecting did not end"),
            {"quiet": "initialize", "ever": True, "seconds": 0, "says": says},
        ],
    }

    refusal = '{"jsonrpc":"2.0","id":${id},"error":{"code":-32601,"message":"No"}}'
    says = "initialize had the session id from the refusal of server/discover"
    yield {
        "name": "negotiation/session-id-in-a-refusal",
        "about": "The refusal of server/discover has an Mcp-Session-Id, as on the Python SDK.",
        "remedy": "The session id is probably taken from any response. Take it only from the "
        "result of initialize.",
        "eras": ["legacy"],
        "transports": ["http"],
        "needs": ["discover"],
        "family": "broken",
        "steps": [
            *opening,
            {"send": refusal, "status": 400, "headers": {"Mcp-Session-Id": "a"}, "last": True},
            arrives("initialize", "initialize", without=["headers.mcp-session-id"], says=says),
            {"respond": "initialize"},
            returns("connection", "the client did not fall back to initialize"),
        ],
    }
