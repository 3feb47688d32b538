"""Valid starting points for the composer."""

from dataclasses import dataclass

from inspector.cases import catalogue
from inspector.cases.case import Case
from inspector.client.offers import Offer
from inspector.traffic.requests import initialize_params
from inspector.values.examples import example
from refserver.protocol.messages import Json

_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")
_URI = {"uri": "test://static-text"}
_WITH_PROGRESS = {"progressToken": "p"}

# Example params for each method.
_IN_BOTH_ERAS: dict[str, Json] = {
    **{method: {} for method in _LISTS},
    "tools/call": {"name": "echo", "arguments": {"text": "hello"}, "_meta": _WITH_PROGRESS},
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

# The cases that are listed first, and their labels.
_RULES = {"a-key-in-params": "rule A", "b-echo-bytes": "rule B", "c-meta-empty-array": "rule C"}


@dataclass(frozen=True)
class Template:
    """A method with its params, or a case. With both, the case only says where it applies."""

    name: str
    about: str = ""
    method: str = ""
    params: Json | None = None
    case: Case | None = None
    # The text that stands in `params` for its `arguments`, which need not be valid JSON.
    arguments: str | None = None


def templates(
    era: str, revision: str, capabilities: Json, offers: list[Offer], task_id: str
) -> list[Template]:
    """In the order shown: the rules, the methods, the server's offers, and the cases."""
    cases = {case.name: case for case in catalogue.server_frames()}
    listed = []

    for name, label in _RULES.items():
        about = cases[name].about.partition(": ")[2]
        listed.append(Template(label, about, case=cases[name]))

    for method, params in _params_by_method(era, revision, capabilities, offers).items():
        if "taskId" in params:
            params = {**params, "taskId": task_id}
        listed.append(Template(method, method=method, params=params))

    for offer in offers:
        name = f"{offer.kind} {offer.name}"
        listed.append(Template(name, offer.about, offer.method, _example_params(offer)))

    for name, case in cases.items():
        listed.append(Template(f"case {name}", case.about, case=case))

    return listed


def _params_by_method(
    era: str, revision: str, capabilities: Json, offers: list[Offer]
) -> dict[str, Json]:
    """The examples name the server's own resource and prompt, if it has any."""
    by_method = {**_IN_BOTH_ERAS, **_BY_ERA[era]}
    if era == "legacy":
        by_method["initialize"] = initialize_params(revision, capabilities)

    resource = _first_of_kind("resource", offers)
    if resource:
        by_method[resource.method] = _example_params(resource)
        for method in by_method:
            if method.endswith("subscribe"):
                by_method[method] = {"uri": resource.name}

    prompt = _first_of_kind("prompt", offers)
    if prompt:
        by_method[prompt.method] = _example_params(prompt)

    return by_method


def _first_of_kind(kind: str, offers: list[Offer]) -> Offer | None:
    return next((offer for offer in offers if offer.kind == kind), None)


def _example_params(offer: Offer) -> Json:
    params = offer.params(example(offer.schema.root))
    if offer.kind == "tool":
        params["_meta"] = _WITH_PROGRESS
    return params
