"""Which function serves which method, and running a call.

The methods that both eras have are listed here. Each lifecycle adds those of its own era, and the
user may register more.
"""

from collections.abc import Mapping
from functools import partial

from refserver.core import responses
from refserver.core.call import Call, Serve
from refserver.core.responses import EncodedResponse
from refserver.features import completion, custom, prompts, resources, tools
from refserver.features.registry import Method, Registry
from refserver.handlers.exceptions import as_problem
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


async def run(call: Call) -> EncodedResponse | None:
    """Run the call, and return its response. A notification or a cancelled call has none."""
    problem = None
    try:
        with call.scope:
            result = await call.result()
    except BaseException as exception:
        problem = as_problem(exception)  # it re-raises Ctrl-C, and a cancellation of the nursery
    finally:
        call.end()

    # After `stop`, the scope swallows its own cancellation, and there is no result.
    problem = problem or call.stopped_by
    if problem:
        return responses.for_failure(call, problem)
    return responses.for_result(call, result)  # rule B


def fit_result(call: Call, result: Json, built_in: Mapping[str, Method]) -> Json:
    """The result as the client's revision allows it, with what the handler added to `_meta`."""
    # The server does not know the shape of a result from the user's own method.
    if call.method in built_in:
        result = fitting.fit(call.client.revision, call.method, result)

    if call.result_meta:
        meta = {**result.get("_meta", {}), **as_json(call.result_meta)}
        result = {**result, "_meta": meta}
    return result
