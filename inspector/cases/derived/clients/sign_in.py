"""Each step of a sign-in: refused or endless. And each request as the one that gets a 401."""

from collections.abc import Iterator

from inspector.cases.derived.clients.writing import SIGNS_IN, arrives, do, returns
from inspector.cases.derived.writing import expect
from inspector.mock.incoming import ENDLESS_MEGABYTES
from inspector.scenario.script import Row

_HTTP: Row = {"transports": ["http"]}


def rows() -> Iterator[Row]:
    yield from _refused()
    yield from _endless()
    yield from _empty_places()
    yield from _revoked()
    yield from _of_the_resource()


def _refused() -> Iterator[Row]:
    for kind in ("registration", "token-request"):
        yield {
            "name": f"sign-in/refused-{kind}",
            "about": f"The issuer refuses each {kind.replace('-', ' ')}.",
            "remedy": "An issuer's error is probably swallowed, or tried again without end. Fail "
            "the request, with the error's description.",
            **_HTTP,
            "expect": "limit",
            "steps": [
                {"protect": {"fails": kind}},
                do("call", "apple"),
                expect("raised", "apple", says="the sign-in did not fail"),
            ],
        }


def _endless() -> Iterator[Row]:
    says = f"the client still waited when a document had passed {ENDLESS_MEGABYTES} MB"
    for kind in ("resource-metadata", "token-request"):
        yield {
            "name": f"sign-in/endless-{kind}",
            "about": f"The response to the {kind.replace('-', ' ')} never ends.",
            "remedy": "OAuth's documents are probably read with no limit. None needs a megabyte.",
            **_HTTP,
            "family": "broken",
            "steps": [
                {"protect": {"endless": kind}},
                do("connect", "connection"),
                expect(kind, "", "skip", "the client did not get that far in its sign-in"),
                expect("outcome", "connection", says=says),
            ],
        }


def _empty_places() -> Iterator[Row]:
    for status in (401, 403, 405):
        protection = {
            "resource_found": "at root",
            "issuer_path": "/tenant",
            "issuer_found": "last",
            "elsewhere": status,
        }
        yield {
            "name": f"sign-in/elsewhere-{status}",
            "about": f"Each well-known place that has no metadata gives HTTP {status}.",
            "remedy": "Only a 404 probably leads to the next place. Go on after any 4xx.",
            **_HTTP,
            "since": "2025-11-25",
            "steps": [{"protect": protection}, *SIGNS_IN],
        }


def _revoked() -> Iterator[Row]:
    remedy = (
        "Only some requests probably go through the code that handles a 401. Get a new token and "
        "try again, for every request to the server."
    )
    commands = {
        "notifications/initialized": ("legacy", do("call", "command")),
        "tools/list": ("legacy", do("list", "command")),
        "subscriptions/listen": ("modern", do("subscribe", "command")),
    }
    for method, (era, command) in commands.items():
        yield {
            "name": f"sign-in/revoked-at-{method.rpartition('/')[2]}",
            "about": f"The token is refused when it comes with {method}.",
            "remedy": remedy,
            **_HTTP,
            "eras": [era],
            "steps": [
                {"protect": {"revokes_at": method}},
                command,
                returns("command", "the client did not get a new token"),
            ],
        }

    yield {
        "name": "sign-in/revoked-at-the-stream",
        "about": "The token is refused when it comes with the GET for the server's own stream.",
        "remedy": remedy,
        **_HTTP,
        "eras": ["legacy"],
        "steps": [
            {"protect": {"revokes_at": "GET"}},
            do("connect", "connection"),
            expect("revocation", "", "skip", "the client opens no stream"),
            arrives("GET", "stream", says="the stream was not opened again with a new token"),
        ],
    }


def _of_the_resource() -> Iterator[Row]:
    protection = {"resource_found": "at root", "resource_metadata": {"resource": "${origin}"}}

    says = "the resource was not sent as the metadata has it"
    yield {
        "name": "sign-in/resource-origin",
        "about": "The resource in the metadata is the server's origin.",
        "remedy": "The resource is probably normalised as a URL. An issuer compares it as text, so "
        "send it as the metadata has it.",
        **_HTTP,
        "since": "2025-11-25",
        "steps": [
            {"protect": protection},
            *SIGNS_IN,
            expect("authorization", "", says=says, has={"exact_resource": True}),
            expect("token-request", "", says=says, has={"exact_resource": True}),
        ],
    }
    yield {
        "name": "sign-in/resource-in-a-refresh",
        "about": "The resource in the metadata is the server's origin, and the token is refreshed.",
        "remedy": "A refresh probably sends the server's URL. Keep the resource with the tokens.",
        **_HTTP,
        "since": "2025-11-25",
        "steps": [
            {"protect": protection},
            *SIGNS_IN,
            {"protect": {**protection, "refuses": "earlier tokens"}},
            do("call", "pear"),
            returns("pear", "the client did not get a new token"),
            expect("refresh", "", "skip", "the client does not refresh after a 401", within=0),
            {"protect": {**protection, "refuses": "earlier tokens"}},
            do("call", "plum"),
            expect(
                "refresh",
                "",
                says="a refresh did not send the resource as the metadata has it",
                has={"exact_resource": True},
            ),
            returns("plum", "the client did not get a new token a second time"),
        ],
    }
