"""Valid starting points for the composer."""

from dataclasses import dataclass

from inspector.probe import catalogue
from inspector.wire.examples import example
from inspector.wire.requests import initialize_params
from refserver.protocol.messages import Json

_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")
_URI = {"uri": "test://static-text"}
_SHARED: dict[str, Json] = {
    **{method: {} for method in _LISTS},
    "tools/call": {"name": "echo", "arguments": {"text": "hello"}},
    "prompts/get": {"name": "test_simple_prompt", "arguments": {}},
    "resources/read": _URI,
    "completion/complete": {
        "ref": {"type": "ref/resource", "uri": "rules://{letter}"},
        "argument": {"name": "letter", "value": ""},
    },
    "notifications/cancelled": {"requestId": 1},
}
_BY_ERA: dict[str, dict[str, Json]] = {
    "legacy": {
        "ping": {},
        "logging/setLevel": {"level": "debug"},
        "resources/subscribe": _URI,
        "resources/unsubscribe": _URI,
        "notifications/initialized": {},
        "notifications/roots/list_changed": {},
    },
    "modern": {
        "server/discover": {},
        "subscriptions/listen": {
            "notifications": {"toolsListChanged": True, "resourceSubscriptions": ["test://watched-resource"]}
        },
        "tasks/get": {"taskId": ""},
        "tasks/update": {"taskId": "", "inputResponses": {}},
        "tasks/cancel": {"taskId": ""},
    },
}
_RULES = {"a-key-in-params": "rule A", "b-echo-bytes": "rule B", "c-meta-empty-array": "rule C"}


@dataclass(frozen=True)
class Template:
    """Either a method with its params, or a case."""

    name: str
    about: str = ""
    method: str = ""
    params: Json | None = None
    case: catalogue.Case | None = None


def templates(era: str, revision: str, capabilities: Json, tools: list[Json], task_id: str) -> list[Template]:
    methods = {**_SHARED, **_BY_ERA[era]}
    if era == "legacy":
        methods["initialize"] = initialize_params(revision, capabilities)
    cases = {case.name: case for case in catalogue.built_in()}
    return [
        *(Template(label, cases[name].about.partition(": ")[2], case=cases[name]) for name, label in _RULES.items()),
        *(
            Template(name, "", name, {**params, "taskId": task_id} if "taskId" in params else params)
            for name, params in methods.items()
        ),
        *(
            Template(
                f"tool {tool['name']}",
                str(tool.get("description", "")),
                "tools/call",
                {"name": tool["name"], "arguments": example(tool.get("inputSchema"))},
            )
            for tool in tools
        ),
        *(Template(f"case {name}", case.about, case=case) for name, case in cases.items()),
    ]
