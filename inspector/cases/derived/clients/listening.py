"""A subscription is open, and something happens to it. Its updates must go on."""

from collections.abc import Iterator

from inspector.cases.derived.clients.writing import arrives, do, returns
from inspector.cases.derived.writing import expect
from inspector.mock.echo_server import NOTE_URI
from inspector.scenario.script import Row
from refserver.protocol import envelope

_MODERN: Row = {"eras": ["modern"]}
_IN_A_SESSION: Row = {"eras": ["legacy"], "transports": ["http"], "family": "broken"}

_ONLY_AT_A_REQUEST = (
    "The loss is probably found only by the next request, and an application that only listens "
    "sends none. When the stream or the process ends, start again at once."
)


def rows() -> Iterator[Row]:
    yield _of_a_sub_resource()
    yield _of_two_subscribers()
    yield _of_a_renewal()
    yield _of_an_idle_renewal()
    yield _of_an_idle_restart()


def _subscribes(method: str) -> list[Row]:
    return [
        do("subscribe", "subscription"),
        arrives(method, "request", save={"id": "id"}),
        {"respond": "request"},
        expect("returned", "subscription", "skip", "the subscription failed"),
    ]


def _is_handed_on(uri: str, says: str) -> list[Row]:
    params = {"uri": uri, "_meta": {envelope.SUBSCRIPTION_ID: "${id}"}}
    return [
        {"notify": "notifications/resources/updated", "params": params, "on": "request"},
        expect("event", "subscription", says=says),
    ]


def _renews_by_itself() -> list[Row]:
    """An SDK may leave that to the application."""
    no_renewal = "the client does not start a new session by itself"
    return [
        do("call", "apple"),
        arrives("tools/call", "call"),
        {"finish": "call", "status": 404},
        arrives("initialize", "renewal", within=1, otherwise="skip", says=no_renewal),
        {"respond": "renewal"},
    ]


def _of_a_sub_resource() -> Row:
    return {
        "name": "subscriptions/of-a-sub-resource",
        "about": "An update names a part of the resource that was subscribed to.",
        "remedy": "Updates are probably handed on by their exact URI. Hand on each that comes for "
        "the subscription.",
        **_MODERN,
        "steps": [
            *_subscribes("subscriptions/listen"),
            *_is_handed_on(f"{NOTE_URI}/part", "the update of a sub-resource was not handed on"),
        ],
    }


def _of_two_subscribers() -> Row:
    return {
        "name": "subscriptions/one-of-two-ends",
        "about": "The application subscribes twice to one resource, and ends the second.",
        "remedy": "Subscriptions are probably kept by their URI. Keep each by itself, or count "
        "those that share one.",
        **_MODERN,
        "steps": [
            *_subscribes("subscriptions/listen"),
            do("subscribe", "second one"),
            expect("returned", "second one", "skip", "the client refuses a second subscription"),
            {"do": "cancel", "of": "second one"},
            {"delay": 0.1},
            *_is_handed_on(NOTE_URI, "ending one subscription has ended the other"),
        ],
    }


def _of_a_renewal() -> Row:
    says = "the new session was not subscribed, so its updates have stopped"
    return {
        "name": "subscriptions/after-a-renewal",
        "about": "The session of a subscription expires, and the client starts a new one.",
        "remedy": "A new session knows no subscription. Send resources/subscribe again for each.",
        **_IN_A_SESSION,
        "steps": [
            *_subscribes("resources/subscribe"),
            *_renews_by_itself(),
            arrives("resources/subscribe", "again", says=says),
            {"respond": "again"},
        ],
    }


def _of_an_idle_renewal() -> Row:
    no_stream = "the client opens no stream"
    no_resumption = "the client does not resume a stream"
    says = "the client did not start a new session, so its updates have stopped"
    return {
        "name": "subscriptions/idle-session-expires",
        "about": "A client that only listens gets HTTP 404 when it resumes its GET stream.",
        "remedy": _ONLY_AT_A_REQUEST,
        **_IN_A_SESSION,
        "level": "MUST",
        "clause": "2025-11-25/basic/transports#session-management",
        "steps": [
            do("connect", "connection"),
            arrives("GET", "first stream", within=1, otherwise="skip", says=no_stream),
            {"send": r": open\x0a\x0a", "stream": True},
            returns("connection", "the client did not finish connecting"),
            *_renews_by_itself(),
            arrives("GET", "stream", within=1, otherwise="skip", says=no_stream),
            {"send": r"id: a\x0aretry: 50\x0adata:\x0a\x0a", "stream": True},
            expect("outcome", "apple", "go on", within=1),
            *_subscribes("resources/subscribe"),
            {"finish": "stream"},
            arrives("resumption", "resumed", within=2, otherwise="skip", says=no_resumption),
            {"finish": "resumed", "status": 404},
            arrives("initialize", "second renewal", says=says),
            {"respond": "second renewal"},
        ],
    }


def _of_an_idle_restart() -> Row:
    says = "the server was not started again, so its updates have stopped"
    return {
        "name": "subscriptions/idle-server-dies",
        "about": "The server's process dies while the client only listens.",
        "remedy": _ONLY_AT_A_REQUEST,
        **_MODERN,
        "transports": ["stdio"],
        "family": "broken",
        "level": "SHOULD",
        "clause": "2026-07-28/basic/transports/stdio#unexpected-termination",
        "steps": [
            do("call", "apple"),
            arrives("tools/call", "call"),
            {"disconnect": "call"},
            expect("outcome", "apple", "go on"),
            do("call", "pear"),
            expect("returned", "pear", "skip", "the client does not restart its server"),
            *_subscribes("subscriptions/listen"),
            {"disconnect": "request"},
            arrives("subscriptions/listen", "again", says=says),
            {"respond": "again"},
        ],
    }
