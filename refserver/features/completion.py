"""Suggestions for the arguments of prompts and resource templates."""

import msgspec

from refserver.core.call import Call
from refserver.features.registry import Registry
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Params, read_as
from refserver.protocol.text import quote

_MOST_VALUES = 100


class _PromptReference(msgspec.Struct, tag="ref/prompt"):
    name: str


class _ResourceReference(msgspec.Struct, tag="ref/resource"):
    uri: str


class _Argument(Params):
    name: str
    value: str


class _Context(Params):
    arguments: dict[str, str] | None = None


class _Complete(Params):
    ref: _PromptReference | _ResourceReference
    argument: _Argument
    context: _Context | None = None


async def complete(registry: Registry, call: Call) -> Json:
    params = read_as(_Complete, call.params)
    if isinstance(params.ref, _PromptReference):
        if (prompt := registry.prompts.get(params.ref.name)) is None:
            raise Problem("unknown-prompt", f"no prompt is named {quote(params.ref.name)}")
        completers = prompt.completers
    else:
        if (resource := registry.resources.get(params.ref.uri)) is None:
            raise Problem(
                "invalid-params", f"params.ref.uri: there is no template {quote(params.ref.uri)}"
            )
        completers = resource.completers
    source, typed = completers.get(params.argument.name, ()), params.argument.value
    if callable(source):
        others = (params.context and params.context.arguments) or {}
        values = [str(value) for value in await call.exchange.runtime.invoke(source, typed, others)]
    else:
        values = [value for value in map(str, source) if value.startswith(typed)]
    first, total = values[:_MOST_VALUES], len(values)
    return {"completion": {"values": first, "total": total, "hasMore": total > len(first)}}
