"""The user's own methods and notifications. A message's params fill the handler's parameters."""

from refserver.core.call import Call
from refserver.features import paging
from refserver.features.registry import Registry
from refserver.handlers.hints import as_json
from refserver.protocol.messages import Json


async def serve_request(registry: Registry, call: Call) -> Json:
    method = registry.methods[call.method]
    call.cache_scope = method.cache_scope

    params = _params_without_meta(call)
    if method.paged:
        params.pop("cursor", None)

    run_handler = method.signature.bind(call, params, "invalid-params", "params")
    result = _checked(as_json(await run_handler()))
    if not method.paged:
        return result

    entries = [paging.Entry(*numbered) for numbered in enumerate(result[method.paged])]
    return result | paging.page(call, method.paged, entries)


def _checked(result: object) -> Json:
    if result is None:
        return {}
    if not isinstance(result, dict):
        raise TypeError(f"a method's result is an object, not {type(result).__name__}")
    if "resultType" in result:
        raise TypeError("a method's result cannot set resultType: the lifecycle does")
    if not isinstance(result.get("_meta", {}), dict):
        raise TypeError("a result's _meta is an object")
    return result


async def serve_notification(registry: Registry, call: Call) -> Json:
    signature = registry.notifications[call.method]
    run_handler = signature.bind(call, _params_without_meta(call), "invalid-notification", "params")
    await run_handler()
    return {}


def _params_without_meta(call: Call) -> Json:
    return {key: value for key, value in call.params.items() if key != "_meta"}
