"""Cases from shapes.toml: one for each message of a client's, in each era.

`shapes/METHOD` sends the message with each of its own fields wrong in each way. `shapes/params`,
`shapes/notification-params` and `shapes/meta` do that for what all messages have, since one bug
there fails every method. The server may refuse any such frame or serve it, but it must respond to
a request, stay alive, and not blame itself.
`shapes/valid/METHOD` sends valid forms of it, which the server must serve alike.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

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
_ALWAYS_SERVED = ("ping", "server/discover")
_LONGEST_ID = 56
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


class _Message(NamedTuple):
    method: str
    era: Era
    row: Any
    least: Example
    full: Example

    @property
    def is_notification(self) -> bool:
        return self.method.startswith("notifications/")


def rows() -> Iterator[Row]:
    for era in revisions.NEWEST:
        messages = list(_messages_of(era))
        yield from _wrong_common_parts(messages, era)

        for message in messages:
            yield from _wrong_fields(message)
            if message.method in _WITH_VALID_FORMS:
                yield _valid_forms(message.method, era, message.least)

    yield _fullest_initialize(shapes.load_table()["client-params"]["initialize"])
    yield _valid_notifications()
    yield from _wrong_answers()


def _messages_of(era: Era) -> Iterator[_Message]:
    table = {**shapes.load_table()["client-params"], **{name: {} for name in _MORE_NOTIFICATIONS}}

    for method, row in table.items():
        least = example_of(row, revisions.NEWEST[era], is_full=False)
        full = example_of(row, revisions.NEWEST[era], is_full=True)
        if least and full and _ONLY_IN.get(method, era) == era:
            yield _Message(method, era, row, least, full)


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


def _sweep(
    name: str,
    about: str,
    era: Era,
    frames: list[tuple[str, Variant, bool]],
    control: str | None = None,
) -> Row:
    """Each frame has its method, and whether an internal error for it counts.

    None counts if the plain frame, `control`, gets one too.
    """
    sending: list[Row] = []
    judging: list[Row] = []
    if control:
        sending += [{"send": control, "as": "plain"}, {"settle": "plain"}]
        says = "the server fails on the plain message too"
        judging.append(writing.never("internal-error", "plain", "skip", says))

    for number, (method, variant, is_judged) in enumerate(frames, 1):
        # A finding about silence quotes the id, so the id says what is wrong.
        label = f"frame {number}"
        request_id = f"{number}: {variant.description.rpartition('/')[2]}"[:_LONGEST_ID]

        sending.append({"send": _frame(method, variant.value, request_id), "as": label})
        sending.append({"settle": label})
        if method == "subscriptions/listen":
            sending.append({"cancel": label})
        if is_judged:
            what = f"a {method} in which {variant.description}"
            judging.append(writing.is_not_blamed_on_the_server(label, what))

    return {"name": f"shapes/{name}", "about": about, "eras": [era], "steps": sending + judging}


def _wrong_common_parts(messages: list[_Message], era: Era) -> Iterator[Row]:
    suffix = "-legacy" if era == "legacy" else ""
    no_params = [Variant("params is left out", LEFT_OUT), Variant("params is null", None)]
    no_params.append(Variant("params is {}", {}))

    # A server may lack a method, and fail on any frame for it.
    of_requests = [
        (message.method, variant, message.method in _ALWAYS_SERVED)
        for message in messages
        for variant in no_params
        if not message.is_notification and message.method != "initialize"
    ]
    about = "Each request has no params, or empty ones."
    yield _sweep(f"params{suffix}", about, era, of_requests)

    notifications = [message.method for message in messages if message.is_notification]
    of_notifications = [(method, each, True) for method in notifications for each in no_params]
    about = "Each notification has no params, or empty ones."
    yield _sweep(f"notification-params{suffix}", about, era, of_notifications)

    in_meta = [
        (message.method, variant, message.method != "tools/call")
        for message in messages
        if message.method in _WITH_META
        for variant in _wrong_meta(message)
    ]
    about = "Each field of _meta is left out, null, or of another type."
    yield _sweep(f"meta{suffix}", about, era, in_meta)


def _usual_params(message: _Message) -> Json:
    fields = message.full.value
    usual = {key: value for key, value in fields.items() if key not in _CHANGES_THE_MEANING}
    return _with_real_values(message.method, message.era, usual)


def _wrong_meta(message: _Message) -> Iterator[Variant]:
    meta = example_of("RequestMeta", revisions.NEWEST[message.era], is_full=True)
    assert meta
    params = {**_usual_params(message), "_meta": meta.value}
    example = Example(_with_real_values(message.method, message.era, params))

    for path in paths_in(example.value["_meta"], _DEEPEST - 1):
        yield from variants_at(example, ("_meta", *path), with_edges=False)


def _wrong_fields(message: _Message) -> Iterator[Row]:
    method, era = message.method, message.era
    variants = list(_wrong_own_fields(message))
    if not variants:
        return

    about = f"Each field of {method} is left out, null, of another type, or at an edge."
    frames = [(method, variant, True) for variant in variants]

    # These would open a session or a subscription, so they have no plain frame.
    has_control = method not in ("initialize", "subscriptions/listen")
    control = _frame(method, _usual_params(message), f"plain {method}") if has_control else None

    row = _sweep(_name(method, era), about, era, frames, control)
    yield {**row, "handshake": "none"} if method == "initialize" else row


def _wrong_own_fields(message: _Message) -> Iterator[Variant]:
    usual = _usual_params(message)
    everything = {**message.full.value, **usual}
    everything.pop("_meta", None)

    foreign = _fields_of(message.row, "legacy" if message.era == "modern" else "modern")
    for name in sorted(foreign.keys() - everything.keys()):
        yield Variant(f"{name} is of the other era", {**usual, name: foreign[name]})

    for path in paths_in(everything, _DEEPEST):
        key = str(path[0])
        example = Example({**usual, key: everything[key]}, message.full.required)
        yield from variants_at(example, path, with_edges=len(path) <= _DEEPEST_WITH_EDGES)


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
        # The modern era defines no notification of a client's on HTTP.
        "eras": ["legacy"],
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
