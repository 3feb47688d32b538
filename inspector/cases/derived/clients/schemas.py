"""Each keyword of JSON Schema that a validator of one's own tends to lack, in an output schema."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from inspector.cases.derived.clients.writing import do, returns
from inspector.cases.derived.writing import expect
from inspector.mock.echo_server import ECHO
from inspector.scenario.script import Row
from inspector.values.lenient import dumps
from refserver.protocol.messages import Json

_INTEGER = {"type": "integer"}
_REMEDY = "The validator probably lacks this keyword of JSON Schema 2020-12. Use a library."


class _Keyword(NamedTuple):
    schema: Json
    fitting: Any
    unfitting: Any


# The first shows whether the client validates at all.
_KEYWORDS = {
    "type": _Keyword(_INTEGER, 2**53 + 2, "a"),
    "ref": _Keyword({"$ref": "#/$defs/integer"}, 1, "a"),
    "pattern": _Keyword({"type": "string", "pattern": "b"}, "abc", "ac"),
    "oneOf": _Keyword({"oneOf": [_INTEGER, {"type": "null"}]}, None, "a"),
    "prefixItems": _Keyword(
        {"type": "array", "prefixItems": [{"type": "string"}], "items": _INTEGER}, ["a", 1], [1]
    ),
    "patternProperties": _Keyword(
        {"type": "object", "patternProperties": {"^a": _INTEGER}, "additionalProperties": False},
        {"a1": 1},
        {"b": 1},
    ),
}


def rows() -> Iterator[Row]:
    where = {"remedy": _REMEDY, "since": "2025-11-25"}

    fitting = _lists()
    for name, keyword in _KEYWORDS.items():
        fitting += _call(name, keyword.fitting)
        fitting.append(returns(name, f"a result that fits a schema with {name} was refused"))
    about = "Each result fits an output schema with another keyword."
    yield {"name": "schemas/fitting", "about": about, **where, "steps": fitting}

    unfitting = _lists()
    for number, (name, keyword) in enumerate(_KEYWORDS.items()):
        unfitting += _call(name, keyword.unfitting)
        if number == 0:
            unfitting.append(expect("raised", name, "skip", "the client validates no result"))
        else:
            unfitting.append(expect("raised", name, says=f"the keyword {name} was ignored"))
    unfitting.append({"serve": "tools/call"})
    about = "Each result breaks an output schema with another keyword."
    yield {
        "name": "schemas/unfitting",
        "about": about,
        **where,
        "family": "broken",
        "steps": unfitting,
    }


def _lists() -> list[Row]:
    tools = [ECHO]
    for name, keyword in _KEYWORDS.items():
        schema = {
            "type": "object",
            "properties": {"a": keyword.schema},
            "$defs": {"integer": _INTEGER},
        }
        tools.append({**ECHO, "name": name, "outputSchema": schema})

    return [
        {"serve": "tools/list", "result": {"tools": tools}},
        do("list", "list"),
        returns("list", "a valid output schema was refused"),
    ]


def _call(name: str, value: Any) -> list[Row]:
    structured = {"a": value}
    text = {"type": "text", "text": dumps(structured).decode()}
    result = {"content": [text], "structuredContent": structured}
    return [{"serve": "tools/call", "result": result}, do("call", name, name=name)]
