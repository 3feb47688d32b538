"""Which function serves which method.

The methods that both eras have are listed here. Each lifecycle adds those of its own era, and the
user may register more.
"""

from collections.abc import Mapping
from functools import partial

from refserver.core.call import Call, Serve
from refserver.features import completion, custom, prompts, resources, tools
from refserver.features.registry import Method, Registry
from refserver.handlers.hints import as_json
from refserver.protocol import envelope, fitting
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era
from refserver.protocol.text import quote

# All are declared, even while a list is empty, since handlers may be added while the server runs.
_CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}

SHARED: dict[str, Method] = {
    "tools/list": tools.list_tools,
    "tools/call": tools.call_tool,
    "prompts/list": prompts.list_prompts,
    "prompts/get": prompts.get_prompt,
    "resources/list": resources.list_resources,
    "resources/templates/list": resources.list_templates,
    "resources/read": resources.read_resource,
    "completion/complete": completion.complete,
}


def capabilities_of(registry: Registry) -> Json:
    extensions = {envelope.TASKS: {}, **registry.extensions}
    return {**_CAPABILITIES, "extensions": extensions}


def for_request(registry: Registry, method: str, era: Era, built_in: Mapping[str, Method]) -> Serve:
    if method in registry.methods:
        return partial(custom.serve_request, registry)
    if method in built_in:
        return partial(built_in[method], registry)
    raise Problem("method-not-found", f"the {era} lifecycle has no method {quote(method)}")


def for_notification(registry: Registry, method: str, built_in: Mapping[str, Method]) -> Serve:
    if method in registry.notifications:
        return partial(custom.serve_notification, registry)

    detail = f"nothing handles {quote(method)}"
    if method in built_in:  # the client meant a request, and forgot its id
        detail += " without an id"
    raise Problem("unknown-notification", detail)


async def result_of(call: Call, built_in: Mapping[str, Method]) -> Json:
    """Serve the call, and return a result that the client's revision allows."""
    result = await call.serve(call)

    # The server does not know the shape of a result from the user's own method.
    if call.method in built_in:
        result = fitting.fit(call.client.revision, call.method, result)

    if call.result_meta:
        meta = {**result.get("_meta", {}), **as_json(call.result_meta)}
        result = {**result, "_meta": meta}
    return result
