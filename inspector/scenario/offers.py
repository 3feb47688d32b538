"""What a server offers, and the steps that use it. They take the place of a `use` step."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, get_args

from inspector.scenario import steps
from inspector.scenario.steps import Step
from inspector.traffic.methods import ACKNOWLEDGED
from inspector.traffic.requests import header_value
from inspector.values.lenient import dig, messages_in
from refserver.protocol import envelope
from refserver.protocol.errors import CLASSES
from refserver.protocol.headers import Mirrored
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era
from refserver.protocol.text import quote

# The load on a server with a large catalogue stays bounded.
_MOST_ITEMS = 12

_FAILS = "offer-fails"
_BLAMES_ITSELF = "refused-as-internal-error"
_HEADER_MISMATCH = CLASSES["header-mismatch"].code_in("modern")

_SPARSE_ANSWERS: dict[str, Json] = {
    "no content": {"action": "accept"},
    "empty content": {"action": "accept", "content": {}},
    "a decline": {"action": "decline"},
    "a cancel": {"action": "cancel"},
}

_VARIABLE = re.compile(r"\{[+#./;?&]?(\w+)[^}]*\}")


@dataclass
class Offers:
    era: Era = "modern"
    capabilities: Json = field(default_factory=dict)
    # The items of each list, by its method.
    lists: dict[str, list[Json]] = field(default_factory=dict)
    # The calls that the user has declared safe: a tool's name, and its arguments.
    calls: list[tuple[str, Json]] = field(default_factory=list)
    # For each tool, the arguments that it wants in headers.
    mirrored: dict[str, Mirrored] = field(default_factory=dict)

    def sample(self, method: str, key: str) -> list[Json]:
        """Items from all over the list, each of which has a string under `key`."""
        items = [each for each in self.lists.get(method, ()) if isinstance(each.get(key), str)]
        stride = -(-len(items) // _MOST_ITEMS) or 1
        return items[::stride]

    @property
    def uris(self) -> list[str]:
        """A client may fetch an https resource by itself, so its server need not serve it."""
        uris = [each["uri"] for each in self.sample("resources/list", "uri")]
        return [uri for uri in uris if not uri.startswith(("http://", "https://"))]

    @property
    def plain_prompts(self) -> list[str]:
        """Those that need no argument."""
        prompts = self.sample("prompts/list", "name")
        return [each["name"] for each in prompts if not _arguments_of(each, required=True)]


def in_place_of(step: steps.Use, offers: Offers) -> list[Step]:
    """If the server has nothing of the kind, the step stays, and skips its case."""
    return list(_SCRIPTS[step.use](offers)) or [step]


def _arguments_of(prompt: Json, *, required: bool = False) -> list[str]:
    arguments = messages_in(prompt.get("arguments"))
    chosen = [each for each in arguments if each.get("required") or not required]
    return [each["name"] for each in chosen if isinstance(each.get("name"), str)]


def _literal(value: Any) -> Any:
    """A server's text must not be read as a placeholder."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return value.replace("${", "${$}{") if isinstance(value, str) else value


def _request(
    method: str, params: Json, what: str, unwanted: str = "failure", **fields: Any
) -> Iterator[Step]:
    """`what` is the subject of the report's sentence, and `unwanted` the kind that is a miss."""
    yield steps.Request(method, params=_literal(params), name="use", **fields)
    yield from _succeeds("use", what, unwanted)


def _succeeds(label: str, what: str, unwanted: str = "failure") -> Iterator[Step]:
    class_name = _BLAMES_ITSELF if unwanted == "internal-error" else _FAILS
    says = _literal(f"{what} failed")

    yield steps.Expect("response", about=label, otherwise=_FAILS, says=says)
    yield steps.Quiet(unwanted, about=label, seconds=0, otherwise=class_name, says=says)


def _resources(offers: Offers) -> Iterator[Step]:
    for uri in offers.uris:
        yield from _request("resources/read", {"uri": uri}, f"reading the listed {quote(uri)}")


def _templates(offers: Offers) -> Iterator[Step]:
    """Nothing says which values a template takes. So the checks alone judge these responses."""
    for template in offers.sample("resources/templates/list", "uriTemplate"):
        for value in ("1", "a%20b", "%E6%97%A5"):
            uri = _VARIABLE.sub(value, template["uriTemplate"])
            yield steps.Request("resources/read", params={"uri": _literal(uri)}, name="use")
            yield steps.Settle("use")

        # Its escape is not UTF-8, so no server can have such a resource.
        uri = _VARIABLE.sub("%E9", template["uriTemplate"])
        what = f"refusing {quote(uri)}, which cannot be decoded,"
        yield from _request("resources/read", {"uri": uri}, what, "internal-error")


def _prompts(offers: Offers) -> Iterator[Step]:
    if offers.lists.get("prompts/list"):
        yield steps.ReadList("prompts")

    for name in offers.plain_prompts:
        what = f"getting the listed prompt {quote(name)}"
        yield from _request("prompts/get", {"name": name}, what)
        yield from _request("prompts/get", {"name": name, "arguments": {}}, what)

    for prompt in offers.sample("prompts/list", "name"):
        if _arguments_of(prompt, required=True):
            what = f"refusing the prompt {quote(prompt['name'])} without its arguments"
            yield from _request("prompts/get", {"name": prompt["name"]}, what, "internal-error")


def _completion(offers: Offers) -> Iterator[Step]:
    if offers.capabilities.get("completions") is None:
        return

    for reference, name in islice(_things_to_complete(offers), _MOST_ITEMS):
        what = f"completing the argument {quote(name)}"
        params: Json = {"ref": reference, "argument": {"name": name, "value": ""}}
        yield from _request("completion/complete", params, what)

        params |= {"argument": {"name": name, "value": "a"}, "context": {"arguments": {}}}
        yield from _request("completion/complete", params, what)


def _things_to_complete(offers: Offers) -> Iterator[tuple[Json, str]]:
    for template in offers.sample("resources/templates/list", "uriTemplate"):
        for name in _VARIABLE.findall(template["uriTemplate"])[:1]:
            yield {"type": "ref/resource", "uri": template["uriTemplate"]}, name

    for prompt in offers.sample("prompts/list", "name"):
        for name in _arguments_of(prompt):
            yield {"type": "ref/prompt", "name": prompt["name"]}, name


def _capabilities(offers: Offers) -> Iterator[Step]:
    """The methods that nothing else calls."""
    if offers.era == "modern":
        yield from _listen_to_all(offers)
        return

    if offers.capabilities.get("logging") is not None:
        for level in get_args(envelope.LogLevel):
            yield from _request("logging/setLevel", {"level": level}, f"setting the level {level}")
    if dig(offers.capabilities, "tasks", "list") is not None:
        yield from _request("tasks/list", {}, "listing the tasks")

    for uri in offers.uris[:1] if dig(offers.capabilities, "resources", "subscribe") else ():
        # Whether one resource can be watched is the server's choice. The checks see a -32601.
        for method in ("resources/subscribe", "resources/unsubscribe", "resources/unsubscribe"):
            yield from _request(method, {"uri": uri}, method, "internal-error")


def _listen_to_all(offers: Offers) -> Iterator[Step]:
    lists = ("tools", "prompts", "resources")
    changing = [name for name in lists if dig(offers.capabilities, name, "listChanged")]
    wanted: Json = {f"{name}ListChanged": True for name in changing}
    if not wanted:
        return

    yield steps.Request("subscriptions/listen", params={"notifications": wanted}, name="use")
    yield steps.Expect(
        ACKNOWLEDGED,
        about="use",
        otherwise=_FAILS,
        says="listening for the changes that the server declares failed",
    )
    yield steps.Cancel("use")


def _only_reads(offers: Offers, name: str) -> bool:
    """Another tool may ask for leave to do harm, so its questions are never accepted."""
    tools = [each for each in offers.lists.get("tools/list", ()) if each.get("name") == name]
    return any(dig(tool, "annotations", "readOnlyHint") is True for tool in tools)


def _call(offers: Offers, params: Json, label: str, **fields: Any) -> Iterator[Step]:
    """A call, and the answers to whatever it asks."""
    may_accept = _only_reads(offers, params["name"])
    declared: Json | None = None if may_accept else {}
    yield steps.Request(
        "tools/call", params=_literal(params), name=label, capabilities=declared, **fields
    )

    if may_accept:
        yield steps.Answer(label, later=True)
    elif offers.era == "legacy":
        yield steps.Answer(label, action="error", later=True)


def _calls(offers: Offers) -> Iterator[Step]:
    if offers.calls:
        yield steps.ReadList("tools")

    for number, (name, arguments) in enumerate(offers.calls, 1):
        params = {"name": name, "arguments": arguments}
        what = f"the --call of {quote(name)}"

        label = f"call {number}"
        yield from _call(offers, params, label)
        yield from _succeeds(label, what)
        yield from _succeeds(label, what, "tool-error")

        # Once more, with all that a client may ask for beside the result.
        label = f"call {number} with a token"
        meta = {envelope.LOG_LEVEL: "debug"} if offers.era == "modern" else {}
        yield from _call(offers, {**params, "_meta": meta}, label, progress=number)
        yield from _succeeds(label, what)

        if len(arguments) > 1 and offers.era == "modern" and _only_reads(offers, name):
            label = f"call {number}, reordered"
            yield steps.Request("tools/call", params=_literal(params), name=label)
            yield steps.Answer(label, later=True, reorders=True)
            yield from _succeeds(label, f"retrying {what} with its arguments in another order")

        if not arguments:
            label = f"call {number} with no arguments"
            yield from _call(offers, {"name": name}, label)
            yield from _succeeds(label, f"{what} with no `arguments`")


def _unasked(offers: Offers) -> Iterator[Step]:
    """A tool may fail a client that can answer nothing. So the checks alone judge these."""
    for number, (name, arguments) in enumerate(offers.calls, 1):
        params = _literal({"name": name, "arguments": arguments})
        label = f"call {number}"
        yield steps.Request("tools/call", params=params, name=label, progress=number)
        if offers.era == "legacy":
            yield steps.Answer(label, action="error", later=True)
        yield steps.Expect("response", about=label)


def _answers(offers: Offers) -> Iterator[Step]:
    """A call may fail after any of these valid answers, but it must end."""
    for number, (name, arguments) in enumerate(offers.calls, 1):
        params = _literal({"name": name, "arguments": arguments})

        for what, answer in _SPARSE_ANSWERS.items() if _only_reads(offers, name) else ():
            label = f"call {number}, answered with {what}"
            yield steps.Request("tools/call", params=params, name=label)
            yield steps.Answer(label, result=answer, later=True)
            yield steps.Expect("response", about=label)

    yield steps.HasAnswered("no --call of a read-only tool asks a question")


def _mirrored(offers: Offers) -> Iterator[Step]:
    for name, arguments in offers.calls:
        for header, path in offers.mirrored.get(name, {}).items():
            params = {"name": name, "arguments": arguments}
            yield from _with_each_header(params, header, dig(arguments, *path))


def _with_each_header(params: Json, header: str, value: Any) -> Iterator[Step]:
    wrong: dict[str, str | bool] = {"another value": "other", "broken base64": "=?base64?*?="}
    if value is not None:
        wrong["no value"] = False
        wrong["more after its value"] = header_value(f"{value}0")

        right = {"as it is": header_value(value), "in base64": header_value(value, encodes=True)}
        if type(value) is int:
            right["with a decimal point"] = f"{value}.0"
        for how, text in right.items():
            what = f"a call with {header} {how}"
            yield from _request(
                "tools/call", params, what, headers={header.lower(): _literal(text)}
            )

    for how, changed in wrong.items():
        changes: Any = {header: _literal(changed)}
        yield steps.Request("tools/call", params=_literal(params), headers=changes, name="use")
        yield steps.Expect("response", about="use")
        yield steps.Expect(
            "response",
            about="use",
            has={"error.code": _HEADER_MISMATCH},
            says=f"a call whose {header} had {how} did not get {_HEADER_MISMATCH}",
        )


_SCRIPTS: dict[str, Callable[[Offers], Iterator[Step]]] = {
    "resources": _resources,
    "templates": _templates,
    "prompts": _prompts,
    "completion": _completion,
    "capabilities": _capabilities,
    "calls": _calls,
    "unasked": _unasked,
    "answers": _answers,
    "mirrored": _mirrored,
}
