"""Each message that a server sends, with a hole in it. The session has to outlive it."""

from collections.abc import Iterator

from inspector.cases.derived.clients.writing import arrives, do, returns
from inspector.cases.derived.writing import expect, never
from inspector.scenario.script import Row
from inspector.values.lenient import dumps

_REMEDY = (
    "A member is probably used before it is validated, and outside the code that catches the "
    "errors of one message."
)

# For each result: its method, the command that asks for it, and its list.
_LISTS: dict[str, tuple[str, Row, str]] = {
    "tools": ("tools/list", do("list", "command"), "tools"),
    "call": ("tools/call", do("call", "command"), "content"),
    "resources": ("resources/list", do("list", "command", what="resources"), "resources"),
    "prompts": ("prompts/list", do("list", "command", what="prompts"), "prompts"),
    "read": ("resources/read", do("read", "command"), "contents"),
    "prompt": ("prompts/get", do("prompt", "command"), "messages"),
}

_NOTIFICATIONS = (
    "notifications/progress",
    "notifications/message",
    "notifications/cancelled",
    "notifications/resources/updated",
)
_QUESTIONS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling"}


def rows() -> Iterator[Row]:
    yield from _of_results()
    yield from _of_notifications()
    yield from _of_questions()
    yield _of_lines()


def _row(name: str, about: str, steps: list[Row]) -> Row:
    return {
        "name": f"holes/{name}",
        "about": about,
        "remedy": _REMEDY,
        "family": "broken",
        "steps": steps,
    }


def _of_results() -> Iterator[Row]:
    for subject, (method, command, key) in _LISTS.items():
        result = f'{{${{complete}}${{cached}}"{key}":[null]}}'
        response = f'{{"jsonrpc":"2.0","id":${{id}},"result":{result}}}'
        steps = [
            command,
            arrives(method, "request"),
            {"send": response, "last": True},
            expect("outcome", "command", says="the request did not end"),
        ]
        yield _row(f"{subject}-null", f"The result of {method} has a null for an item.", steps)


def _during_a_call(message: Row, *then: Row) -> list[Row]:
    return [
        do("call", "call"),
        arrives("tools/call", "request"),
        {"send": dumps({"jsonrpc": "2.0", **message}).decode(), "as": "hole"},
        *then,
        {"respond": "request"},
        expect("outcome", "call", says="the call did not end"),
    ]


def _of_notifications() -> Iterator[Row]:
    for method in _NOTIFICATIONS:
        steps = _during_a_call({"method": method}, {"delay": 0.1})
        yield _row(method.rpartition("/")[2], f"{method} has no params.", steps)


def _of_questions() -> Iterator[Row]:
    for method, need in _QUESTIONS.items():
        is_refused = expect("response", "hole", says="the request got no response")
        says = "the request got an error whose code JSON-RPC does not define"
        has_a_known_code = never("own-error", "hole", "", says)
        steps = _during_a_call({"id": "hole", "method": method}, is_refused, has_a_known_code)
        row = _row(need, f"{method} has no params.", steps)
        yield {**row, "eras": ["legacy"], "needs": [need]}


def _of_lines() -> Row:
    """What a server's stray logging may look like."""
    lines = ["[1]", "null", "true", '"text"', "{}", "[info] {started}"]
    steps = [
        do("call", "call"),
        arrives("tools/call", "request"),
        *({"send": line} for line in lines),
        {"respond": "request"},
        returns("call", "a line that is no message cost the call its response"),
    ]
    return {
        **_row("lines", "Lines of each kind that is no message come before a response.", steps),
        "remedy": "A line that is no message probably fails the waiting call. Log it, and read on.",
        "transports": ["stdio"],
    }
