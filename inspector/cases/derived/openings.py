"""Single frames that repeat a written one in another place, and the methods that an era lacks.

Many servers have code of its own for the first frame of a connection, which chooses the era, and
for `server/discover`, which the written frames use. So each refusal is tried in both places.
"""

import json
from collections.abc import Iterator

from inspector.cases.derived.examples import example_of
from inspector.checks import shapes
from inspector.scenario.script import Row
from refserver.protocol import revisions

_METHOD = "${method}"
_REMOVED = ("logging/setLevel", "resources/subscribe", "resources/unsubscribe", "tasks/list")
# One of each way in which a frame can be refused.
_SENT_FIRST = (
    *("json-cut-short", "notification-unknown", "c-meta-string", "method-unknown", "modern-ping"),
    *("envelope-no-version", "envelope-no-capabilities", "envelope-future-version"),
)

_ABOUT_THE_NAME = ("header-name-missing", "header-name-differs")
# The methods besides `tools/call` that have `Mcp-Name`.
_NAMED = {"prompts/get": '"name":"no-such-prompt"', "resources/read": '"uri":"example://none"'}


def rows(written: list[Row]) -> Iterator[Row]:
    """`written` has the single frames of the built-in files."""
    yield from map(_removed, _REMOVED)

    by_name = {row["name"]: row for row in written}
    for name in _SENT_FIRST:
        yield _sent_first(by_name[name])

    for name in _ABOUT_THE_NAME:
        for method, params in _NAMED.items():
            yield _on_another_name(by_name[name], method, params)

    for name, row in by_name.items():
        is_a_refusal = row["expect"].startswith("error") and row.get("level")
        is_of_any_method = _METHOD in row["send"] and "Mcp-Method" not in row.get("headers", ())
        if name.startswith(("envelope-", "header-")) and is_a_refusal and is_of_any_method:
            yield _on_a_list(row)


def _removed(method: str) -> Row:
    least = example_of(
        shapes.load_table()["client-params"][method], revisions.NEWEST["legacy"], is_full=False
    )
    assert least
    members = json.dumps(least.value, separators=(",", ":"))[1:-1]
    params = f"{members},${{meta}}" if members else "${meta}"

    return {
        "name": f"removed/{method.replace('/', '-')}",
        "about": f"The modern era has no {method}.",
        "eras": ["modern"],
        "send": f'{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{{params}}}}}',
        "expect": "error -32601 @404",
        "classes": ["method-not-found"],
        "level": "advice",
    }


def _sent_first(row: Row) -> Row:
    first = {
        **row,
        "name": f"first/{row['name']}",
        "about": f"{row['about']} It is the first frame that the process reads.",
        "eras": ["modern"],
        "transports": ["stdio"],
        "handshake": "none",
    }
    if "${meta}" not in row["send"] and "protocolVersion" not in row["send"]:
        # With no version, a server of both eras may take it for a legacy frame that is too early.
        first["also"] = [*row.get("also", ()), "error id=any", "nothing"]
    return first


def _on_a_list(row: Row) -> Row:
    return {
        **row,
        "name": f"on-a-list/{row['name']}",
        "about": f"{row['about']} The method is tools/list.",
        "send": row["send"].replace(_METHOD, "tools/list"),
        # A server with no tools may say that first.
        "also": [*row.get("also", ()), "error -32601"],
    }


def _on_another_name(row: Row, method: str, params: str) -> Row:
    return {
        **row,
        "name": f"on-{method.replace('/', '-')}/{row['name']}",
        "about": f"{row['about']} The method is {method}.",
        "send": f'{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{{params},${{meta}}}}}}',
    }
