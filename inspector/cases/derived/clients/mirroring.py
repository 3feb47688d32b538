"""What a client repeats in headers over modern HTTP. The checks compare each with the body."""

from collections.abc import Iterator
from typing import Any

from inspector.cases.derived.clients.writing import METHODS, arrives, do, returns
from inspector.mock.echo_server import ECHO
from inspector.scenario.script import Row
from refserver.protocol.messages import Json

_WHERE: Row = {"eras": ["modern"], "transports": ["http"]}
_ENCODING = "2026-07-28/basic/transports/streamable-http#value-encoding"
_MARKS = "2026-07-28/basic/transports/streamable-http#schema-extension"

_ENCODE = (
    "A value that a header cannot carry is probably sent as it is, or refused. "
    "Send it as =?base64?…?=, and do the same with a value that already looks like that."
)

_TEXTS = {
    "not-ascii": "日本 🙂",
    "latin-1": "zürich",
    "padded": " a ",
    "line-break": "a\r\nb",
    "final-newline": "a\n",
    "control-character": "a\u007fb\u0001",
    "like-base64": "=?base64?YQ==?=",
}
_OTHER_VALUES: dict[str, tuple[str, list[Any]]] = {
    "empty": ("string", [""]),
    "integer": ("integer", [0, -7, 2**53 - 1]),
    "boolean": ("boolean", [True, False]),
}


def _marked(kind: Any, mark: str = "Value") -> Json:
    return {"type": kind, "x-mcp-header": mark}


def _tool(name: str, properties: Json, **more: Any) -> Json:
    return {"name": name, "inputSchema": {"type": "object", "properties": properties, **more}}


_INVALID_MARKS = {
    "empty": _tool("marked", {"a": _marked("string", "")}),
    "space": _tool("marked", {"a": _marked("string", "A B")}),
    "final-newline": _tool("marked", {"a": _marked("string", "A\n")}),
    "not-ascii": _tool("marked", {"a": _marked("string", "Ü")}),
    "twice": _tool("marked", {"a": _marked("string", "A"), "b": _marked("string", "a")}),
    "number": _tool("marked", {"a": _marked("number")}),
    "object": _tool("marked", {"a": _marked("object")}),
    "in-items": _tool("marked", {"a": {"type": "array", "items": _marked("string")}}),
    "in-any-of": _tool("marked", {"a": {"anyOf": [_marked("string")]}}),
    "by-reference": _tool(
        "marked", {"a": {"$ref": "#/$defs/a"}}, **{"$defs": {"a": _marked("string")}}
    ),
}


def rows() -> Iterator[Row]:
    yield _of_the_fixed_script()
    yield from _of_arguments()
    yield from _of_names()
    yield from _of_invalid_marks()


def _serve_tools(*tools: Json) -> Row:
    return {"serve": "tools/list", "result": {"tools": [*tools, ECHO]}}


def _lists() -> list[Row]:
    return [do("list", "list"), returns("list", "a valid list of tools was refused")]


def _of_the_fixed_script() -> Row:
    echo = _tool("echo", {"text": _marked("string", "Text")})
    return {
        "name": "headers/mirrored-argument",
        "about": "The argument of echo is marked with x-mcp-header.",
        "remedy": "Read each tool's x-mcp-header marks from its list, and send Mcp-Param-NAME.",
        **_WHERE,
        "steps": [
            {"serve": "tools/list", "result": {"tools": [echo]}},
            arrives("tools/call", "call"),
        ],
    }


def _calls_with(name: str, about: str, tool: Json, all_arguments: list[Json]) -> Row:
    is_listed = returns("list", "a valid tool was left out of the list", contains=tool["name"])
    steps = [_serve_tools(tool), *_lists(), is_listed]
    for number, arguments in enumerate(all_arguments):
        call = f"call {number}"
        steps.append(do("call", call, name=tool["name"], arguments=arguments))
        steps.append(returns(call, "a call with a mirrored argument failed"))

    rule = {"level": "MUST", "clause": _ENCODING}
    return {"name": name, "about": about, "remedy": _ENCODE, **_WHERE, **rule, "steps": steps}


def _of_arguments() -> Iterator[Row]:
    values = {name: ("string", [text]) for name, text in _TEXTS.items()} | _OTHER_VALUES
    for name, (kind, examples) in values.items():
        tool = _tool("marked", {"a": _marked(kind)})
        about = f"A mirrored argument has such a value: {name}."
        yield _calls_with(
            f"headers/argument-{name}", about, tool, [{"a": each} for each in examples]
        )

    inner = {"type": "object", "properties": {"a": _marked("string")}}
    row = _calls_with(
        "headers/argument-nested-or-absent",
        "A mirrored argument is inside an object, or is left out.",
        _tool("marked", {"outer": inner, "constructor": _marked("string", "Other")}),
        [{"outer": {"a": "b"}}, {"outer": {}}, {}],
    )
    remedy = (
        "Marks are probably read at the top level only, or an absent argument named `constructor` "
        "is found in the prototype. Follow `properties` down, and read only own members."
    )
    yield {**row, "remedy": remedy}

    # These are data and names, and no marks.
    lookalikes = {"x-mcp-header": {"type": "string"}, "b": {"default": {"x-mcp-header": "A B"}}}
    row = _calls_with(
        "headers/not-a-mark",
        "A property is named x-mcp-header, and a default has that key.",
        _tool("marked", {**lookalikes, "a": _marked("string")}),
        [{"a": "b", "x-mcp-header": "c"}],
    )
    remedy = (
        "The search for marks probably enters every member of the schema. Enter only subschemas, "
        "and not values such as `default`, or the names of properties."
    )
    yield {**row, "remedy": remedy}


def _of_names() -> Iterator[Row]:
    names = {"uri-not-ascii": ("read", "uri", "note://日本")}
    names["uri-escaped"] = ("read", "uri", "note://Host/a%20b/../%C3%A9?q=%2F#x")
    names |= {f"prompt-{kind}": ("prompt", "name", text) for kind, text in _TEXTS.items()}
    names["tool-not-ascii"] = ("call", "name", "日本")

    for name, (command, key, text) in names.items():
        says = f"the {key} was not sent as it was given"
        yield {
            "name": f"headers/{name}",
            "about": f"The {key} in Mcp-Name is {text!r}.",
            "remedy": _ENCODE
            if name != "uri-escaped"
            else "Send a URI as it is, and never parse it.",
            **_WHERE,
            "steps": [
                do(command, "command", **{key: text}),
                arrives(METHODS[command], "request", has={f"params.{key}": text}, says=says),
                {"respond": "request"},
                returns("command", "the request failed"),
            ],
        }


def _of_invalid_marks() -> Iterator[Row]:
    for name, tool in _INVALID_MARKS.items():
        yield {
            "name": f"headers/invalid-mark-{name}",
            "about": f"One tool has an invalid x-mcp-header: {name}.",
            "remedy": "Check each rule for marks when the tools are listed. Leave out a tool that "
            "breaks one, and keep the others.",
            **_WHERE,
            "family": "broken",
            "level": "MUST",
            "clause": _MARKS,
            "steps": [
                _serve_tools(tool),
                do("list", "list"),
                returns("list", "one invalid tool cost the client the others", contains="echo"),
                returns("list", "a tool with an invalid mark was not left out", lacks="marked"),
            ],
        }
