"""Each thing that a request may set or ask for, crossed with who else is there.

A *feature* is what one client does. The other client is a *bystander*, who has its streams open
and must hear nothing, or a *twin*, who uses the same ids at the same time. The checks judge each
message too: its token, its stream, and whether it was asked for.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from inspector.cases.derived import writing
from inspector.cases.derived.writing import expect, never
from inspector.scenario.script import Row
from refserver.protocol import envelope, revisions

_OVERHEARD = "sent-to-another-client"
_LOG = "notifications/message"
_SAME_ID = 77
_ACCEPTS_A_STREAM = {"Accept": "text/event-stream"}
# More than a small pool has threads.
_MANY_CLIENTS = 12


class _Feature(NamedTuple):
    steps: list[Row]
    # The kinds of message that it causes.
    causes: tuple[str, ...]
    capabilities: Row | None = None
    # In the modern era, a question and a task's status are results, and need no stream.
    eras: tuple[str, ...] = ("modern", "legacy")


_FEATURES = {
    "progress": _Feature(
        [
            {"call": "slow", "with": 0.6, "progress": "mine", "id": _SAME_ID, "as": "call"},
            expect("progress", "call", "skip", "the --slow-tool reports no progress"),
            expect("result", "call"),
        ],
        ("progress",),
    ),
    "question": _Feature(
        [
            {"call": "ask", "id": _SAME_ID, "as": "call"},
            writing.gets_a_question("call"),
            {"answer": "call", "later": True},
            expect("response", "call"),
        ],
        ("question",),
        writing.ASKS,
        ("legacy",),
    ),
    "subscription": _Feature(
        [
            {"subscribe": "watch"},
            *writing.changes(),
            expect("change", "watch", "skip", "the subscription delivers nothing"),
        ],
        ("notifications/resources/updated",),
    ),
    "task": _Feature(
        [
            {"call": "task", "with": 0.5, "progress": "mine", "id": _SAME_ID, "as": "call"},
            writing.becomes_a_task("call"),
            {"delay": 0.8},
        ],
        ("notifications/tasks/status", "progress"),
        eras=("legacy",),
    ),
}

# What a bystander has open in each era.
_STREAMS: dict[str, list[Row]] = {
    "legacy": [{"listen": "theirs", "on": "other"}],
    "modern": [
        {
            "request": "subscriptions/listen",
            "params": {"notifications": {"promptsListChanged": True}},
            "id": _SAME_ID,
            "on": "other",
            "as": "theirs",
        },
        {"settle": "theirs"},
    ],
}


def rows() -> Iterator[Row]:
    for name, feature in _FEATURES.items():
        for era in feature.eras:
            yield _beside_a_bystander(name, feature, era, _STREAMS[era])

    yield from map(_many_streams, _STREAMS)
    yield _stalled_reader()
    yield _twins()
    yield _id_used_again()
    yield _capabilities()
    yield from _elicitation_modes()
    yield _two_get_streams()
    yield from _log_levels()


def _beside_a_bystander(name: str, feature: _Feature, era: str, stream: list[Row]) -> Row:
    says = f"a client got the messages of another client's {name}"
    hears_nothing = [
        {**never(kind, "theirs", _OVERHEARD, says), "ever": True} for kind in feature.causes
    ]
    return {
        "name": f"crossing/{name}-bystander" + ("-legacy" if era == "legacy" else ""),
        "about": f"One client's {name} sends nothing to another that only listens.",
        "eras": [era],
        "transports": ["http"],
        "capabilities": feature.capabilities or {},
        "steps": [{"connect": "other"}, *stream, *feature.steps, {"delay": 0.2}, *hears_nothing],
    }


def _many_streams(era: str) -> Row:
    clients = [f"client {number}" for number in range(1, _MANY_CLIENTS + 1)]
    opening = _STREAMS[era][0]
    if era == "legacy":
        # `listen` would wait for each head, which a server may hold back.
        opening = {"send": "", "method": "GET", "headers": _ACCEPTS_A_STREAM}

    says = f"a request got no response while {_MANY_CLIENTS} clients had a stream open"
    return {
        "name": "crossing/many-streams" + ("-legacy" if era == "legacy" else ""),
        "about": "A request is served while many other clients listen.",
        "eras": [era],
        "transports": ["http"],
        "steps": [
            *({"connect": name} for name in clients),
            *({**opening, "on": name, "as": name} for name in clients),
            {"delay": 0.2},
            {"request": "${method}", "as": "beside"},
            expect("response", "beside", "open-streams-block", says),
            *({"disconnect": name} for name in clients),
        ],
    }


def _stalled_reader() -> Row:
    """Each progress notification repeats the token, so a long one fills the socket's buffers."""
    says = "a client got no response while another client was not reading its notifications"
    return {
        "name": "crossing/stalled-reader",
        "about": "One client stops reading its notifications, and another is served.",
        "eras": ["legacy"],
        "transports": ["http"],
        "steps": [
            {"connect": "other"},
            {"call": "slow", "with": 1, "progress": "${repeat:3000000:a}", "as": "stalled"},
            {"stop_reading": "stalled"},
            expect("stream", "stalled", "skip", "the call got no event stream"),
            {"delay": 0.7},
            {"call": "slow", "with": 0.1, "progress": "short", "on": "other", "as": "beside"},
            expect("response", "beside", "stalled-stream-blocks", says),
            {"disconnect": "stalled"},
        ],
    }


def _twins() -> Row:
    def call(name: str, **fields: Any) -> Row:
        return {"call": "slow", "with": 0.8, "id": _SAME_ID, "as": name, **fields}

    says = "a call got no progress while another client's call had the same id"
    return {
        "name": "crossing/progress-twins",
        "about": "Three clients use one id at once, with two tokens and with none.",
        "transports": ["http"],
        "steps": [
            {"connect": "second"},
            {"connect": "third"},
            call("first", progress="first"),
            expect("progress", "first", "skip", "the --slow-tool reports no progress", within=1),
            call("second", progress="second", on="second"),
            call("third", on="third"),
            expect("progress", "second", "progress-missing", says),
            *(expect("result", name) for name in ("first", "second", "third")),
        ],
    }


def _id_used_again() -> Row:
    """A modern id is free again after its response, and after its cancellation has been read."""

    def call(name: str, seconds: float, **fields: Any) -> Row:
        return {"call": "slow", "with": seconds, "id": _SAME_ID, "as": name, **fields}

    says = "a call got no progress, although an earlier one with its id did"
    return {
        "name": "crossing/id-used-again",
        "about": "Three calls in a row have one id, with two tokens and with none.",
        "eras": ["modern"],
        "steps": [
            call("first", 0.4, progress="first"),
            expect("progress", "first", "skip", "the --slow-tool reports no progress"),
            expect("result", "first"),
            call("second", 0.4, progress="second"),
            expect("progress", "second", "progress-missing", says),
            expect("result", "second"),
            call("third", 0.4),
            expect("result", "third"),
        ],
    }


def _capabilities() -> Row:
    return {
        "name": "crossing/capabilities",
        "about": "Of two calls at once, only one declares that it can answer.",
        "eras": ["modern"],
        "steps": [
            {"call": "ask", "capabilities": writing.ASKS, "as": "alone"},
            writing.gets_a_question("alone"),
            {"call": "ask", "as": "plain"},
            {"call": "ask", "capabilities": writing.ASKS, "as": "capable"},
            {"call": "ask", "as": "plain too"},
            expect(
                "question", "capable", says="a call was not asked beside one that declared less"
            ),
            expect("response", "plain"),
            expect("response", "plain too"),
        ],
    }


def _elicitation_modes() -> Iterator[Row]:
    """Each of these declares forms. The first is the control."""
    declarations: list[Row] = [{"form": {}}, {"form": {}, "url": {}}, {}]

    for era, revision in revisions.NEWEST.items():
        steps: list[Row] = []
        for modes in declarations:
            name = f"elicitation = {json.dumps(modes)}"
            declared = {"capabilities": {"elicitation": modes}}
            if era == "modern":
                steps.append({"call": "ask", "as": name, **declared})
            else:
                steps += [{"connect": name, **declared}, {"call": "ask", "on": name, "as": name}]

            if modes is declarations[0]:
                steps.append(writing.gets_a_question(name))
            else:
                says = f"a client that declared {name} was not asked"
                steps.append(expect("question", name, says=says))
            steps += [{"answer": name, "later": True}, expect("response", name)]

        yield {
            "name": "crossing/elicitation-modes" + ("-legacy" if era == "legacy" else ""),
            "about": "A client is asked, in whichever way it has declared forms.",
            "eras": [era],
            "revisions": [revision],
            "transports": ["http"] if era == "legacy" else ["stdio", "http"],
            "steps": steps,
        }

    yield {
        "name": "crossing/elicitation-by-url",
        "about": "A client that has declared only URLs is sent no form.",
        "revisions": list(revisions.NEWEST.values()),
        "capabilities": {"elicitation": {"url": {}}},
        "steps": [
            {"call": "ask", "as": "call"},
            {"answer": "call", "action": "decline", "later": True},
            expect("response", "call"),
        ],
    }


def _two_get_streams() -> Row:
    """The server may refuse the second stream, or close the first."""
    says = "a change was sent on neither of a session's two GET streams"
    return {
        "name": "crossing/two-get-streams",
        "about": "A session opens a second GET stream, and still gets its notifications.",
        "eras": ["legacy"],
        "transports": ["http"],
        "steps": [
            {"subscribe": "watch"},
            *writing.changes(),
            expect("change", "watch", "skip", "the subscription delivers nothing"),
            {"send": "", "method": "GET", "headers": _ACCEPTS_A_STREAM, "as": "second"},
            expect("status", "second", "go on", within=0.5),
            writing.is_not_blamed_on_the_server("second", "a second GET stream"),
            *writing.changes(),
            expect("change", "watch", "subscription-silent", says),
        ],
    }


def _log_levels() -> Iterator[Row]:
    logs_nothing = "the tool sends no log messages"
    at_debug = {"_meta": {envelope.LOG_LEVEL: "debug"}}
    yield {
        "name": "crossing/log-level",
        "about": "Calls ask for all log messages, for none, and for few.",
        "eras": ["modern"],
        "steps": [
            {"call": "any", "params": at_debug, "as": "loud"},
            expect("response", "loud"),
            expect(_LOG, "", "skip", logs_nothing, within=0),
            {"call": "any", "as": "silent"},
            expect("response", "silent"),
            {"call": "any", "params": {"_meta": {envelope.LOG_LEVEL: "emergency"}}, "as": "few"},
            expect("response", "few"),
            # A request that asks for all, while a call runs that has asked for none.
            {"call": "any", "as": "silent"},
            {"request": "${method}", "params": at_debug, "as": "beside"},
            expect("response", "beside"),
            expect("response", "silent"),
        ],
    }

    def set_level(level: str, **fields: Any) -> list[Row]:
        return [
            {"request": "logging/setLevel", "params": {"level": level}, "as": "set", **fields},
            expect("result", "set", "skip", "the server has no logging/setLevel"),
        ]

    def call(**fields: Any) -> list[Row]:
        return [{"call": "any", "as": "call", **fields}, expect("response", "call")]

    has_logged = expect(_LOG, "", "skip", logs_nothing, within=0)
    control = [*set_level("debug"), *call(), {"delay": 0.2}, has_logged]
    says = "a log message was sent although the session's level is emergency"
    is_silent = [*call(), never(_LOG, "", "log-level-ignored", says, seconds=0.2)]

    yield {
        "name": "crossing/log-level-legacy",
        "about": "A session that raises its log level gets fewer messages.",
        "eras": ["legacy"],
        "steps": [*control, *set_level("emergency"), *is_silent],
    }
    yield {
        "name": "crossing/log-level-twins",
        "about": "One session's log level does not apply to another.",
        "eras": ["legacy"],
        "transports": ["http"],
        "steps": [
            *control,
            {"connect": "other"},
            *set_level("emergency"),
            *set_level("debug", on="other"),
            *is_silent,
        ],
    }
