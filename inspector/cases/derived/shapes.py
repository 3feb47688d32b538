"""Cases from shapes.toml: one for each message of a client's, in each era.

`shapes/METHOD` sends the message with each of its own fields wrong in each way. `shapes/params`,
`shapes/notification-params` and `shapes/meta` do that for what all messages have, since one bug
there fails every method. The server must respond to each request, stay alive, and not blame itself.
It should refuse one that lacks a required field, and with a code that the protocol defines.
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
from inspector.cases.derived.messages import Message, case_name, messages_of, with_real_values
from inspector.cases.derived.sweeps import WrongFrame, frame_of, sweep
from inspector.checks import shapes
from inspector.scenario.script import Row
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import CANCELLED, Json
from refserver.protocol.revisions import Era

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

_NESTED = json.loads("[" * 24 + "]" * 24)
_VALID_META: dict[str, Json] = {
    "_meta has keys of others": {
        "example.com/a": {"b": [None, 1.5]},
        "traceparent": "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01",
    },
    "_meta has a key with no prefix": {"a": None},
    "the progress token is 0": {"progressToken": 0},
    "the progress token is empty": {"progressToken": ""},
}


def rows() -> Iterator[Row]:
    for era in revisions.NEWEST:
        messages = list(messages_of(era))
        yield from _wrong_common_parts(messages, era)

        for message in messages:
            yield from _wrong_fields(message)
            if message.method in _WITH_VALID_FORMS:
                yield _valid_forms(message.method, era, message.least)

    yield _fullest_initialize(shapes.load_table()["client-params"]["initialize"])
    yield _valid_notifications()
    yield _wrong_arguments()


# Wrong forms.


def _wrong_frames(variants: list[tuple[Message, Variant, bool]]) -> list[WrongFrame]:
    """Each variant comes with its message, and with whether its response is judged."""
    frames = []
    for number, (message, variant, is_judged) in enumerate(variants, 1):
        # A finding about silence quotes the id, so the id says what is wrong.
        request_id = f"{number}: {variant.description.rpartition('/')[2]}"[:_LONGEST_ID]
        method = message.method

        # Once `initialize` has been served, a server may refuse the next in any way.
        is_repeatable = method != "initialize" or variant.is_unusable
        frame = WrongFrame(
            text=frame_of(method, variant.value, None if message.is_notification else request_id),
            what=f"{method} in which {variant.description}",
            is_judged=is_judged,
            is_invalid=is_judged and variant.is_invalid and is_repeatable,
            is_unusable=is_judged and variant.is_unusable,
            opens_a_subscription=method == "subscriptions/listen",
        )
        frames.append(frame)
    return frames


def _wrong_common_parts(messages: list[Message], era: Era) -> Iterator[Row]:
    suffix = "-legacy" if era == "legacy" else ""
    no_params = [Variant("params is left out", LEFT_OUT), Variant("params is null", None)]
    no_params.append(Variant("params is {}", {}))

    # A server may lack a method, and fail on any frame for it.
    of_requests = [
        (message, variant, message.method in _ALWAYS_SERVED)
        for message in messages
        for variant in no_params
        if not message.is_notification and message.method != "initialize"
    ]
    about = "Each request has no params, or empty ones."
    yield sweep(f"params{suffix}", about, era, _wrong_frames(of_requests))

    notifications = [message for message in messages if message.is_notification]
    of_notifications = [(message, each, True) for message in notifications for each in no_params]
    about = "Each notification has no params, or empty ones."
    yield sweep(f"notification-params{suffix}", about, era, _wrong_frames(of_notifications))

    in_meta = [
        (message, variant, message.method != "tools/call")
        for message in messages
        if message.method in _WITH_META
        for variant in _wrong_meta(message)
    ]
    about = "Each field of _meta is left out, null, or of another type."
    yield sweep(f"meta{suffix}", about, era, _wrong_frames(in_meta))


def _usual_params(message: Message) -> Json:
    fields = message.full.value
    usual = {key: value for key, value in fields.items() if key not in _CHANGES_THE_MEANING}
    return with_real_values(message.method, message.era, usual)


def _wrong_meta(message: Message) -> Iterator[Variant]:
    meta = example_of("RequestMeta", revisions.NEWEST[message.era], is_full=True)
    assert meta
    params = {**_usual_params(message), "_meta": meta.value}
    example = Example(with_real_values(message.method, message.era, params))

    for path in paths_in(example.value["_meta"], _DEEPEST - 1):
        yield from variants_at(example, ("_meta", *path), with_edges=False)


def _wrong_fields(message: Message) -> Iterator[Row]:
    method, era = message.method, message.era
    variants = list(_wrong_own_fields(message))
    if not variants:
        return

    about = f"Each field of {method} is left out, null, of another type, or at an edge."
    variants.sort(key=lambda variant: not variant.is_unusable)
    frames = _wrong_frames([(message, variant, True) for variant in variants])

    # These would open a session or a subscription, so they have no plain frame.
    has_control = method not in ("initialize", "subscriptions/listen")
    control_id = None if message.is_notification else f"plain {method}"
    control = frame_of(method, _usual_params(message), control_id) if has_control else None

    row = sweep(case_name(method, era), about, era, frames, control)
    yield {**row, "handshake": "none"} if method == "initialize" else row


def _wrong_own_fields(message: Message) -> Iterator[Variant]:
    usual = _usual_params(message)
    everything = {**message.full.value, **usual}
    everything.pop("_meta", None)

    foreign = _fields_of(message.row, "legacy" if message.era == "modern" else "modern")
    for name in sorted(foreign.keys() - everything.keys()):
        yield Variant(f"{name} is of the other era", {**usual, name: foreign[name]})

    for path in paths_in(everything, _DEEPEST):
        key = str(path[0])
        example = Example({**usual, key: everything[key]}, message.full.required)
        for variant in variants_at(example, path, with_edges=len(path) <= _DEEPEST_WITH_EDGES):
            # A server needs nothing of what a client says about itself.
            is_needless = key == "clientInfo" and len(path) > 1
            yield variant._replace(is_unusable=False) if is_needless else variant


def _wrong_arguments() -> Row:
    says = "arguments that do not fit the tool got a protocol error, which the model is not shown"
    return {
        "name": "shapes/arguments",
        "about": "An argument of the wrong type gets a result with isError.",
        "revisions": list(revisions.NEWEST.values()),
        "steps": [
            {"call": "echo", "with": {"a": 1}, "as": "call"},
            writing.expect("response", "call"),
            writing.is_not_blamed_on_the_server("call", "an argument of the wrong type"),
            writing.never("error", "call", "", says),
        ],
    }


# Valid forms.


def _valid_forms(method: str, era: Era, least: Example) -> Row:
    name = case_name(method, era)
    plain = with_real_values(method, era, least.value)

    steps = [
        {"send": frame_of(method, plain, f"plain-{name}"), "as": "plain"},
        writing.expect("result", "plain", "skip", f"the server has nothing for {method}"),
    ]
    for number, variant in enumerate(_valid_variants(era, plain), 1):
        description, params = variant.description, variant.value
        steps.append({"send": frame_of(method, params, f"valid-{name}-{number}"), "as": "valid"})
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
    numbers = {"id": 2**53 + 1, "progressToken": 0.5, "small": 1e-300}
    yield Variant("a field has odd numbers", {**plain, "example.com/numbers": numbers})
    yield Variant("a field is nested 24 deep", {**plain, "example.com/deep": _NESTED})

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
    params = with_real_values("initialize", "legacy", _fields_of(row, "legacy"))
    params["example.com/future"] = 1
    params["capabilities"] |= {"extensions": {"example.com/a": {}}, "future": {"a": 1}}
    params["_meta"] = _VALID_META["_meta has keys of others"]

    return {
        "name": "shapes/valid/initialize",
        "about": "initialize is served with all its fields, and with unknown ones.",
        "eras": ["legacy"],
        "handshake": "none",
        "steps": [
            {"send": frame_of("initialize", params, "fullest"), "as": "valid"},
            *writing.is_served("valid", "initialize has every field, and unknown ones"),
        ],
    }
