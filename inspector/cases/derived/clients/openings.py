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
            is_ended = [arrives(ending, "end", says="the failed connection was left open")]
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
