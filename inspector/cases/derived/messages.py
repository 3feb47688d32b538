"""The messages of a client's in each era, from shapes.toml, with values that a server knows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from inspector.cases.derived.examples import Example, example_of
from inspector.checks import shapes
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

_TASK_VERBS = ("get", "cancel", "result", "update")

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
    # A short id may be that of another client's task.
    **{f"tasks/{verb}": {"taskId": "no-such-task"} for verb in _TASK_VERBS},
    CANCELLED: {"requestId": "no-such-request"},
}


class Message(NamedTuple):
    method: str
    era: Era
    row: Any
    least: Example
    full: Example

    @property
    def is_notification(self) -> bool:
        return self.method.startswith("notifications/")


def messages_of(era: Era) -> Iterator[Message]:
    table = {**shapes.load_table()["client-params"], **{name: {} for name in _MORE_NOTIFICATIONS}}

    for method, row in table.items():
        least = example_of(row, revisions.NEWEST[era], is_full=False)
        full = example_of(row, revisions.NEWEST[era], is_full=True)
        if least and full and _ONLY_IN.get(method, era) == era:
            yield Message(method, era, row, least, full)


def case_name(method: str, era: Era) -> str:
    stem = method.removeprefix("notifications/").replace("/", "-")
    is_in_both = method not in _ONLY_IN
    return f"{stem}-legacy" if era == "legacy" and is_in_both else stem


def with_real_values(method: str, era: Era, params: Json, *, is_request: bool = False) -> Json:
    """With `is_request`, a notification gets the envelope too."""
    params = {**params, **_REAL_VALUES.get(method, {})}
    is_request = is_request or not method.startswith("notifications/")

    if era == "modern" and is_request:
        own_meta = params.get("_meta", {})
        client = {envelope.CLIENT_INFO: {"name": "refinspect", "version": "1"}}
        params["_meta"] = {**envelope_for(revisions.NEWEST[era], {}), **client, **own_meta}
    return params
