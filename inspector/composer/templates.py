"""Valid starting points for the composer."""

from dataclasses import dataclass

from inspector.client.offers import Offer
from inspector.probe import catalogue
from inspector.wire.examples import example
from inspector.wire.requests import initialize_params
from refserver.protocol.messages import Json

_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")
_URI = {"uri": "test://static-text"}
_TRACKED = {"progressToken": "p"}
_SHARED: dict[str, Json] = {
    **{method: {} for method in _LISTS},
    "tools/call": {"name": "echo", "arguments": {"text": "hello"}, "_meta": _TRACKED},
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
            "notifications": {
                "toolsListChanged": True,
                "resourceSubscriptions": ["test://watched-resource"],
            }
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
    # The text that stands in `params` for its `arguments`, which need not be valid JSON.
    arguments: str | None = None


def _params(offer: Offer) -> Json:
    return offer.params(example(offer.schema.root)) | (
        {"_meta": _TRACKED} if offer.kind == "tool" else {}
    )


def templates(
    era: str, revision: str, capabilities: Json, offers: list[Offer], task_id: str
) -> list[Template]:
    methods = {**_SHARED, **_BY_ERA[era]}
    if era == "legacy":
        methods["initialize"] = initialize_params(revision, capabilities)
    for kind in ("resource", "prompt"):  # the server's own, where it has any
        if first := next((offer for offer in offers if offer.kind == kind), None):
            methods[first.method] = _params(first)
    if first := next((offer for offer in offers if offer.kind == "resource"), None):
        methods |= {
            method: {"uri": first.name} for method in methods if method.endswith("subscribe")
        }
    cases = {case.name: case for case in catalogue.single_frames()}
    return [
        *(
            Template(label, cases[name].about.partition(": ")[2], case=cases[name])
            for name, label in _RULES.items()
        ),
        *(
            Template(
                name, "", name, {**params, "taskId": task_id} if "taskId" in params else params
            )
            for name, params in methods.items()
        ),
        *(
            Template(f"{offer.kind} {offer.name}", offer.about, offer.method, _params(offer))
            for offer in offers
        ),
        *(Template(f"case {name}", case.about, case=case) for name, case in cases.items()),
    ]
