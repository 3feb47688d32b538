"""Which function serves which method: those that both eras have, and those that the user has added."""

from collections.abc import Mapping

from refserver.core.call import Call
from refserver.features import completion, prompts, resources, tools
from refserver.features.registry import Method, Registry
from refserver.handlers.hints import as_json
from refserver.protocol import envelope, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Message
from refserver.protocol.revisions import Era
from refserver.protocol.text import quote

# All are declared, even while a list is empty: anything may be registered while the server runs.
CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
    "extensions": {envelope.TASKS: {}},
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

# Notifications of the legacy protocol that need no handler.
_KNOWN_NOTIFICATIONS = (
    "notifications/initialized",
    "notifications/progress",
    "notifications/roots/list_changed",
)


def find(
    registry: Registry, message: Message, era: Era, built_in: Mapping[str, Method]
) -> Method | None:
    """None for a notification that needs no handler."""
    name = message.method
    if message.id is not None:
        if name in built_in or name in registry.methods:
            return _serve_custom if name in registry.methods else built_in[name]
        raise Problem("method-not-found", f"the {era} lifecycle has no method {quote(name)}")
    if name in registry.notifications:
        return _serve_custom
    if era == "legacy" and name in _KNOWN_NOTIFICATIONS:
        return None
    hint = " without an id" if name in built_in else ""
    raise Problem("unknown-notification", f"nothing handles {quote(name)}{hint}")


async def result_of(call: Call, built_in: Mapping[str, Method]) -> Json:
    """Serve the call. Only a built-in method's result has a shape that can be fitted to the revision."""
    result = await call.serve(call)
    if call.method in built_in:
        result = revisions.fit(call.client.revision, call.method, result)
    return (
        {**result, "_meta": {**result.get("_meta", {}), **as_json(call.result_meta)}}
        if call.result_meta
        else result
    )


async def _serve_custom(registry: Registry, call: Call) -> Json:
    params = {key: value for key, value in call.params.items() if key != "_meta"}
    if call.id is None:
        await registry.notifications[call.method].bind(
            call, params, "invalid-notification", "params"
        )()
        return {}
    result = as_json(
        await registry.methods[call.method].bind(call, params, "invalid-params", "params")()
    )
    if not isinstance(result, dict | None):
        raise TypeError(f"a method's result is an object, not {type(result).__name__}")
    if result and "resultType" in result:
        raise TypeError("a method's result cannot set resultType: the lifecycle does")
    if result and not isinstance(result.get("_meta", {}), dict):
        raise TypeError("a result's _meta is an object")
    return result or {}
