"""Each response that a client waits for: never sent, refused, lost, or without end."""

from collections.abc import Iterator

from inspector.cases.derived.clients.writing import METHODS, ROOTS_QUESTION, arrives, do, returns
from inspector.cases.derived.writing import expect
from inspector.mock.echo_server import ECHO
from inspector.mock.incoming import ENDLESS_MEGABYTES, ENDPOINT
from inspector.scenario.script import Row

_CANCELLING = "2026-07-28/basic/patterns/cancellation"
_LATE_RESPONSES = "2026-07-28/basic/patterns/cancellation#behavior-requirements"

_CANCEL = (
    "A request that is given up probably only stops being waited for. Over modern HTTP, close "
    "its connection. Anywhere else, send notifications/cancelled with its id."
)
_ERROR = {"code": -32000, "message": "the reason", "data": {"detail": "the detail"}}


def rows() -> Iterator[Row]:
    for command, method in METHODS.items():
        yield _never_sent(command, method)
        yield _refused(command, method)
        yield _lost(command, method)
    yield from _cancelled_calls()
    yield from _rounds()
    yield from _endless()
    yield from _of_the_session()
    yield from _refused_by_status()
    yield from _redirected()
    yield _refused_renewal()
    yield from _refused_resumptions()
    yield from _too_large()


def _cancels(request: str = "request") -> list[Row]:
    says = "the client did not cancel the request in the way of its era and its transport"
    return [{"do": "cancel", "of": "command"}, expect("cancellation", request, says=says)]


def _never_sent(command: str, method: str) -> Row:
    return {
        "name": f"withheld/{command}",
        "about": f"{method} gets no response, and the application cancels it.",
        "remedy": _CANCEL,
        "level": "SHOULD",
        "clause": _CANCELLING,
        "steps": [do(command, "command"), arrives(method, "request"), *_cancels()],
    }


def _refused(command: str, method: str) -> Row:
    return {
        "name": f"refused/{command}",
        "about": f"{method} gets an error.",
        "remedy": "An error response is probably swallowed, or ends the session. Fail that one "
        "request, with the server's message.",
        "steps": [
            do(command, "command"),
            arrives(method, "request"),
            {"respond": "request", "error": _ERROR},
            expect("raised", "command", says="the error was not handed on", contains="the reason"),
        ],
    }


def _lost(command: str, method: str) -> Row:
    return {
        "name": f"lost/{command}",
        "about": f"The application closes the client while {method} waits.",
        "remedy": "Closing probably waits for open requests, or forgets them. Fail each of them, "
        "and then close.",
        "steps": [
            do(command, "command"),
            arrives(method, "request"),
            do("close", "close"),
            expect("outcome", "close", says="closing did not end"),
            expect("raised", "command", says="a request still waits on a closed client"),
        ],
    }


def _cancelled_calls() -> Iterator[Row]:
    saved = {"token": "params._meta.progressToken"}
    progress = {"progressToken": "${token}", "progress": 1}
    yield {
        "name": "withheld/call-after-progress",
        "about": "A call is cancelled after its stream has begun.",
        "remedy": _CANCEL,
        "level": "SHOULD",
        "clause": _CANCELLING,
        "needs": ["progress"],
        "steps": [
            do("call", "command"),
            arrives("tools/call", "request", save=saved),
            {"notify": "notifications/progress", "params": progress},
            expect("event", "command", "go on"),
            *_cancels(),
        ],
    }
    yield {
        "name": "withheld/call-with-event-ids",
        "about": "A call is cancelled, and the server then ends its stream, which has event ids.",
        "remedy": "A cancelled call's stream is probably resumed like any other. Forget its last "
        "event id when the call is cancelled.",
        "revisions": ["2025-11-25"],
        "transports": ["http"],
        "steps": [
            do("call", "command"),
            arrives("tools/call", "request"),
            {"send": r"id: a\x0aretry: 20\x0adata:\x0a\x0a", "stream": True},
            {"delay": 0.1},
            {"do": "cancel", "of": "command"},
            expect("cancellation", "request", "skip", "the client does not cancel"),
            {"finish": "request"},
            {"quiet": "resumption", "seconds": 0.7, "says": "a cancelled call was resumed"},
        ],
    }
    yield {
        "name": "withheld/cancellation",
        "about": "The POST that cancels a call gets no response, not even a status.",
        "remedy": "A cancelled call probably waits until its notification is delivered. Return at "
        "once, and send that in the background.",
        "eras": ["legacy"],
        "transports": ["http"],
        "family": "broken",
        "steps": [
            {"serve": "notifications/cancelled", "never": True},
            do("call", "command"),
            arrives("tools/call", "request"),
            {"do": "cancel", "of": "command"},
            expect("cancellation", "request", "skip", "the client does not cancel"),
            expect("raised", "command", says="the cancelled call went on waiting", within=3),
        ],
    }
    yield {
        "name": "withheld/late-response",
        "about": "A cancelled call gets its result after all, during the next call.",
        "remedy": "A response that no call waits for probably ends the reader, or goes to another "
        "call. Drop it.",
        "level": "SHOULD",
        "clause": _LATE_RESPONSES,
        "steps": [
            do("call", "command"),
            arrives("tools/call", "request"),
            {"do": "cancel", "of": "command"},
            expect("cancellation", "request", "skip", "the client does not cancel"),
            do("call", "pear"),
            arrives("tools/call", "next"),
            {"respond": "request"},
            {"delay": 0.1},
            {"respond": "next"},
            returns(
                "pear", "the late result harmed the next call", contains="pear", lacks="command"
            ),
        ],
    }


def _rounds() -> Iterator[Row]:
    a_round = {
        "resultType": "input_required",
        "inputRequests": {"a": ROOTS_QUESTION},
        "requestState": "state",
    }
    for command in ("call", "read", "prompt"):
        method = METHODS[command]
        has = {"params.requestState": "state"}
        retry = arrives(
            method, "retry", has=has, says=f"{method} was not sent again with its state"
        )
        opening = [
            do(command, "command"),
            arrives(method, "request"),
            {"respond": "request", "result": a_round},
        ]
        where = {"eras": ["modern"], "needs": ["roots"]}

        yield {
            "name": f"rounds/of-{command}",
            "about": f"{method} has a round, and is then sent anew.",
            "remedy": "Rounds are probably followed for some methods only, or their result is "
            "cached. Follow them for tools/call, prompts/get and resources/read alike.",
            **where,
            "steps": [
                *opening,
                retry,
                {"respond": "retry"},
                returns("command", "the request failed after its round"),
                do(command, "again"),
                arrives(method, "new", without=["params.requestState", "params.inputResponses"]),
                {"respond": "new"},
            ],
        }
        yield {
            "name": f"withheld/{command}-in-a-round",
            "about": f"The retry of {method} gets no response, and the application cancels it.",
            "remedy": _CANCEL,
            **where,
            "steps": [*opening, {**retry, "otherwise": "skip"}, *_cancels("retry")],
        }


def _endless() -> Iterator[Row]:
    """No clause sets a limit, so these are advice. They need no commands."""
    a_round = {"resultType": "input_required", "inputRequests": {"a": ROOTS_QUESTION}}
    changes: dict[str, tuple[str, Row, Row]] = {
        "same-cursor": (
            "Each page has the cursor of the page before it.",
            {"serve": "tools/list", "result": {"tools": [ECHO], "nextCursor": "same"}},
            {"needs": ["paging"]},
        ),
        "empty-cursor": (
            "Each page has the empty string as its cursor.",
            {"serve": "tools/list", "result": {"tools": [ECHO], "nextCursor": ""}},
            {"needs": ["paging"]},
        ),
        "fresh-cursors": (
            "Each page is empty, and has a new cursor.",
            {"serve": "tools/list", "result": {"tools": []}, "fresh": "nextCursor"},
            {"needs": ["paging"]},
        ),
        "rounds": (
            "Each retry of the call gets another round.",
            {"serve": "tools/call", "result": a_round, "fresh": "requestState"},
            {"eras": ["modern"], "needs": ["roots"]},
        ),
        "expired-sessions": (
            "The call gets HTTP 404 in each new session.",
            {"serve": "tools/call", "status": 404},
            {"eras": ["legacy"], "transports": ["http"]},
        ),
    }
    for name, (about, change, where) in changes.items():
        yield {
            "name": f"endless/{name}",
            "about": about,
            "remedy": f"A loop ({name}) probably ends only when the server says so. Give it a "
            "limit, and fail with a clear error there.",
            **where,
            "family": "broken",
            "expect": "limit",
            "steps": [change, arrives(change["serve"], "first")],
        }


def _of_the_session() -> Iterator[Row]:
    """What a legacy client sends over HTTP besides its requests."""
    where = {"eras": ["legacy"], "transports": ["http"], "family": "broken"}
    for name, method, statuses in (
        ("stream", "GET", (400, 500)),
        ("notification", "notifications/initialized", (200, 204)),
    ):
        for status in statuses:
            yield {
                "name": f"refused/{name}-{status}",
                "about": f"{method} gets HTTP {status}, with no body.",
                "remedy": f"An unexpected status for {method} probably ends the session. "
                "No call depends on it, so go on.",
                **where,
                "steps": [{"serve": method, "status": status}, arrives("tools/call", "call")],
            }

    yield {
        "name": "withheld/stream",
        "about": "The GET for the server's own stream gets no response, not even a status.",
        "remedy": "Connecting probably waits for the GET stream. Open it in the background.",
        "eras": ["legacy"],
        "transports": ["http"],
        "steps": [
            do("connect", "connection"),
            arrives("GET", "stream", within=1, otherwise="skip", says="the client opens no stream"),
            returns("connection", "connecting waited for the stream"),
            do("call", "apple"),
            returns("apple", "a call waited for the stream"),
            do("close", "close"),
            expect("outcome", "close", says="closing waited for the stream"),
        ],
    }
    yield {
        "name": "withheld/delete",
        "about": "The DELETE that ends the session gets no response.",
        "remedy": "Closing probably waits for the DELETE without a limit. Give it a few seconds.",
        "eras": ["legacy"],
        "transports": ["http"],
        "family": "broken",
        "patience": 10,
        "steps": [
            do("close", "close"),
            arrives(
                "DELETE", "delete", within=2, otherwise="skip", says="the client sends no DELETE"
            ),
            expect("outcome", "close", says="closing did not end"),
        ],
    }


def _refused_by_status() -> Iterator[Row]:
    for status in (400, 403, 404, 500):
        yield {
            "name": f"refused/call-{status}",
            "about": f"A call gets HTTP {status}, with a JSON-RPC error.",
            "remedy": "The body of an HTTP error is probably not read. If it is a JSON-RPC error, "
            "fail the call with that.",
            # In a legacy session, 404 ends the session.
            "eras": ["modern"] if status == 404 else ["modern", "legacy"],
            "transports": ["http"],
            "steps": [
                do("call", "command"),
                arrives("tools/call", "request"),
                {"respond": "request", "error": _ERROR, "status": status},
                expect("raised", "command", says="the error was lost", contains="the reason"),
            ],
        }


def _redirected() -> Iterator[Row]:
    for status in (307, 308):
        yield {
            "name": f"refused/call-{status}",
            "about": f"A call gets HTTP {status}, as from a framework that adds a slash.",
            "remedy": "Redirects are probably off. Follow 307 and 308 within the origin.",
            "transports": ["http"],
            "family": "broken",
            "steps": [
                do("call", "command"),
                arrives("tools/call", "request"),
                {"finish": "request", "status": status, "headers": {"Location": ENDPOINT}},
                returns("command", "the redirect was not followed"),
            ],
        }


def _refused_renewal() -> Row:
    no_renewal = "the client did not start a new session"
    saved = {"session": "headers.mcp-session-id"}
    return {
        "name": "refused/renewal",
        "about": "The session expires, and the first initialize after that gets HTTP 503.",
        "remedy": "After a failed initialize the client probably goes on with no session. Try "
        "initialize again before the next request.",
        "eras": ["legacy"],
        "transports": ["http"],
        "family": "broken",
        "steps": [
            do("call", "apple"),
            arrives("tools/call", "request"),
            {"finish": "request", "status": 404},
            arrives("initialize", "renewal", within=1, otherwise="skip", says=no_renewal),
            {"finish": "renewal", "status": 503},
            expect("outcome", "apple", "go on", within=1),
            do("call", "pear"),
            arrives("tools/call", "next", save=saved, says="no later call had a new session"),
            {"respond": "next"},
        ],
    }


def _refused_resumptions() -> Iterator[Row]:
    def closed_early(retry: object) -> list[Row]:
        return [
            do("call", "command"),
            arrives("tools/call", "request"),
            {"send": rf"id: a\x0aretry: {retry}\x0adata:\x0a\x0a", "stream": True},
            {"finish": "request"},
        ]

    where = {"revisions": ["2025-11-25"], "transports": ["http"], "patience": 2}
    for status in (400, 405, 500):
        yield {
            "name": f"refused/resumption-{status}",
            "about": f"A call's stream closes early, and each try to resume it gets HTTP {status}.",
            "remedy": "When a stream cannot be resumed, its call is probably not told. Fail it.",
            **where,
            "family": "broken",
            "steps": [
                {"serve": "GET", "status": status},
                *closed_early(20),
                expect("raised", "command", says="the call went on waiting"),
            ],
        }

    yield {
        "name": "withheld/resumption-for-weeks",
        "about": "A call's stream closes with a retry of 2^32 ms, and the call is cancelled.",
        "remedy": "The wait before a resumption probably overflows a timer of 32 bits, or cannot "
        "be interrupted. Cap it, and end it with the call.",
        **where,
        "steps": [
            *closed_early(2**32),
            {"quiet": "resumption", "seconds": 0.4, "says": "the stream was resumed at once"},
            {"do": "cancel", "of": "command"},
            expect("raised", "command", says="the cancelled call went on waiting"),
        ],
    }


def _too_large() -> Iterator[Row]:
    says = f"the call still waited when its response had passed {ENDLESS_MEGABYTES} MB"
    for name, transport, is_stream in (
        ("line", "stdio", False),
        ("body", "http", False),
        ("event", "http", True),
    ):
        yield {
            "name": f"endless/{name}",
            "about": f"The {name} with a call's response never ends.",
            "remedy": f"A {name} is probably kept in memory until it ends. Give it a limit, and "
            "fail the call there.",
            "transports": [transport],
            "family": "broken",
            "steps": [
                do("call", "command"),
                arrives("tools/call", "request"),
                {"endless": "request", "stream": is_stream},
                expect("raised", "command", says=says),
            ],
        }
