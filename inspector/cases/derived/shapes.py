"""Cases from shapes.toml: one for each message of a client's, in each era.

`shapes/METHOD` sends the message with each field wrong in each way. The server may refuse any of
those or serve it, but it must respond to a request, stay alive, and not blame itself.
`shapes/valid/METHOD` sends valid forms of it, which the server must serve alike.
"""

import json
from collections.abc import Iterator
from typing import Any

from inspector.cases.derived import writing
from inspector.cases.derived.examples import (
    LEFT_OUT,
    Example,
    Variant,
    changed,
    example_of,
    paths_in,
    variants_at,
)
from inspector.checks import shapes
from inspector.scenario.script import Row
from inspector.traffic.requests import envelope_for
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import CANCELLED, Json
from refserver.protocol.revisions import Era

# The table has no row for a method with no fields.
_MORE_NOTIFICATIONS = ("notifications/initialized", "notifications/roots/list_changed")
_ONLY_IN = {
    "initialize": "legacy",
    "ping": "legacy",
    "logging/setLevel": "legacy",
    "server/discover": "modern",
    "subscriptions/listen": "modern",
    **dict.fromkeys(_MORE_NOTIFICATIONS, "legacy"),
}

# Real names reach more of a server than examples do. None of these changes anything.
_REAL_VALUES: dict[str, Json] = {
    "initialize": {"protocolVersion": "${revision}"},
    "tools/call": {"name": "${harmless.tool}", "arguments": {"${harmless.argument}": "a"}},
    "prompts/get": {"name": "${harmless.prompt}"},
    "resources/read": {"uri": "${harmless.resource}"},
    "resources/subscribe": {"uri": "${harmless.resource}"},
    "resources/unsubscribe": {"uri": "${harmless.resource}"},
    "completion/complete": {"ref": {"type": "ref/prompt", "name": "${harmless.prompt}"}},
    "logging/setLevel": {"level": "error"},
    CANCELLED: {"requestId": "no-such-request"},
}
# With one of these, a request asks for something else. So each is sent only while it is varied.
_CHANGES_THE_MEANING = ("cursor", "task", "requestState", "inputResponses")
# Every method reads `_meta` in the same way, so it is varied only in these.
_WITH_META = ("ping", "server/discover", "tools/call", CANCELLED)
_WITH_VALID_FORMS = (
    *("ping", "server/discover", "tools/list", "prompts/list", "resources/list"),
    *("resources/templates/list", "tools/call", "prompts/get", "resources/read"),
)
_CLIENT_INFO = ("_meta", envelope.CLIENT_INFO)
_DEEPEST = 3
_DEEPEST_WITH_EDGES = 2

_VALID_META: dict[str, Json] = {
    "_meta has keys of others": {
        "example.com/a": {"b": [None, 1.5]},
        "traceparent": "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01",
    },
    "the progress token is 0": {"progressToken": 0},
    "the progress token is empty": {"progressToken": ""},
}


def rows() -> Iterator[Row]:
    table = {**shapes.load_table()["client-params"], **{name: {} for name in _MORE_NOTIFICATIONS}}

    for era, revision in revisions.NEWEST.items():
        for method, row in table.items():
            least = example_of(row, revision, is_full=False)
            full = example_of(row, revision, is_full=True)
            if least is None or full is None or _ONLY_IN.get(method, era) != era:
                continue

            yield _wrong_forms(method, era, full, row)
            if method in _WITH_VALID_FORMS:
                yield _valid_forms(method, era, least)
    yield _fullest_initialize(table["initialize"])
    yield _valid_notifications()
    yield from _wrong_answers()


def _name(method: str, era: Era) -> str:
    stem = method.removeprefix("notifications/").replace("/", "-")
    is_in_both = method not in _ONLY_IN
    return f"{stem}-legacy" if era == "legacy" and is_in_both else stem


def _frame(method: str, params: Any, request_id: str) -> str:
    message: Json = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    if method.startswith("notifications/"):
        del message["id"]
    if params is LEFT_OUT:
        del message["params"]
    return json.dumps(message, separators=(",", ":"))


def _with_real_values(method: str, era: Era, params: Json) -> Json:
    params = {**params, **_REAL_VALUES.get(method, {})}
    if era == "modern" and not method.startswith("notifications/"):
        own_meta = params.get("_meta", {})
        client = {envelope.CLIENT_INFO: {"name": "refinspect", "version": "1"}}
        params["_meta"] = {**envelope_for(revisions.NEWEST[era], {}), **client, **own_meta}
    return params


# Wrong forms.


def _wrong_forms(method: str, era: Era, full: Example, row: Any) -> Row:
    name = _name(method, era)
    sending, judging = [], []

    for number, variant in enumerate(_wrong_variants(method, era, full, row), 1):
        label = f"frame {number}"
        sending.append({"send": _frame(method, variant.value, f"{name}-{number}"), "as": label})
        sending.append({"settle": label})
        if method == "subscriptions/listen":
            sending.append({"cancel": label})
        judging.append(writing.is_not_blamed_on_the_server(label, f"that {variant.description}"))

    return {
        "name": f"shapes/{name}",
        "about": f"Each field of {method} is left out, null, of another type, or at an edge.",
        "eras": [era],
        "handshake": "none" if method == "initialize" else "full",
        "steps": sending + judging,
    }


def _wrong_variants(method: str, era: Era, full: Example, row: Any) -> Iterator[Variant]:
    everything = dict(full.value)
    if method in _WITH_META:
        meta = example_of("RequestMeta", revisions.NEWEST[era], is_full=True)
        assert meta
        everything["_meta"] = meta.value
    everything = _with_real_values(method, era, everything)

    usual = {key: value for key, value in everything.items() if key not in _CHANGES_THE_MEANING}
    usual = _with_real_values(method, era, {**usual, "_meta": {}})
    usual = {key: value for key, value in usual.items() if value != {} or key != "_meta"}

    yield Variant("params is left out", LEFT_OUT)
    yield Variant("params is null", None)
    yield Variant("params is {}", {})

    foreign = _fields_of(row, "legacy" if era == "modern" else "modern")
    for name in sorted(foreign.keys() - full.value.keys()):
        yield Variant(f"params has {name}, of the other era", {**usual, name: foreign[name]})

    for path in paths_in(everything, _DEEPEST):
        key = str(path[0])
        if key == "_meta" and (method not in _WITH_META or len(path) == 1):
            continue  # rule C has cases of its own

        example = Example({**usual, key: everything[key]}, full.required)
        with_edges = len(path) <= _DEEPEST_WITH_EDGES and key != "_meta"
        for description, params in variants_at(example, path, with_edges=with_edges):
            yield Variant(f"params.{description}", params)


def _wrong_answers() -> Iterator[Row]:
    """The call may then fail in any way, but it must end."""
    for era, revision in revisions.NEWEST.items():
        full = example_of("Elicited", revision, is_full=True)
        assert full
        answers: list[Any] = [{}, {"action": "other"}, {"action": "accept"}]
        if era == "modern":
            answers += [None, []]  # as a legacy result, these would be no response at all
        for path in paths_in(full.value, deepest=1):
            answers += [each.value for each in variants_at(full, path, with_edges=False)]

        steps = []
        for number, answer in enumerate(answers, 1):
            call = f"call {number}"
            steps += [
                {"call": "ask", "as": call},
                writing.gets_a_question(call),
                {"answer": call, "result": answer, "later": True},
                writing.expect("response", call),
            ]

        yield {
            "name": f"shapes/{_name('answer', era)}",
            "about": "Each field of an answer is left out, null, or of another type.",
            "eras": [era],
            "capabilities": writing.ASKS,
            "steps": steps,
        }


# Valid forms.


def _valid_forms(method: str, era: Era, least: Example) -> Row:
    name = _name(method, era)
    plain = _with_real_values(method, era, least.value)

    steps = [
        {"send": _frame(method, plain, f"plain-{name}"), "as": "plain"},
        writing.expect("result", "plain", "skip", f"the server has nothing for {method}"),
    ]
    for number, (description, params) in enumerate(_valid_variants(era, plain), 1):
        steps.append({"send": _frame(method, params, f"valid-{name}-{number}"), "as": "valid"})
        steps += writing.is_served("valid", description)

    return {
        "name": f"shapes/valid/{name}",
        "about": f"{method} is served with its least fields, with all, and with unknown ones.",
        "eras": [era],
        "steps": steps,
    }


def _valid_variants(era: Era, plain: Json) -> Iterator[Variant]:
    if not plain:
        yield Variant("params is left out", LEFT_OUT)
    yield Variant("params has an unknown field", {**plain, "example.com/future": {"a": [1]}})

    more_meta = dict(_VALID_META)
    if era == "modern":
        full = example_of("RequestMeta", revisions.NEWEST[era], is_full=True)
        assert full
        more_meta["_meta has every field"] = full.value
        more_meta["a capability is unknown"] = {envelope.CAPABILITIES: {"future": {"a": 1}}}
        yield Variant("clientInfo is left out", changed(plain, _CLIENT_INFO, LEFT_OUT))

    for description, meta in more_meta.items():
        yield Variant(description, {**plain, "_meta": {**plain.get("_meta", {}), **meta}})


def _valid_notifications() -> Row:
    """Only HTTP shows whether a notification is accepted."""
    params = '{"requestId":"no-such-request",${meta}}'
    frame = f'{{"jsonrpc":"2.0","method":"{CANCELLED}","params":{params}}}'
    says = "a well-formed notification was refused"

    return {
        "name": "shapes/valid/notifications",
        "about": "A notification that the server has no use for is accepted.",
        "transports": ["http"],
        "steps": [
            {"send": frame, "as": "notification"},
            writing.expect("success", "notification", "valid-request-refused", says),
        ],
    }


def _fields_of(row: Any, era: Era) -> Json:
    full = example_of(row, revisions.NEWEST[era], is_full=True)
    return full.value if full else {}


def _fullest_initialize(row: Any) -> Row:
    params = {**_fields_of(row, "legacy"), **_REAL_VALUES["initialize"], "example.com/future": 1}
    params["capabilities"] |= {"extensions": {"example.com/a": {}}, "future": {"a": 1}}
    params["_meta"] = _VALID_META["_meta has keys of others"]

    return {
        "name": "shapes/valid/initialize",
        "about": "initialize is served with all its fields, and with unknown ones.",
        "eras": ["legacy"],
        "handshake": "none",
        "steps": [
            {"send": _frame("initialize", params, "fullest"), "as": "valid"},
            *writing.is_served("valid", "initialize has every field, and unknown ones"),
        ],
    }
