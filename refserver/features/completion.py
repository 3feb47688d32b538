"""Suggestions for the arguments of prompts and resource templates."""

import msgspec

from refserver.core.call import Call
from refserver.features.registry import Offer, Registry, Resource
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.params import Params, read_as
from refserver.protocol.text import quote

# The specification's limit on the values in one result.
_MOST_VALUES = 100


class _PromptReference(msgspec.Struct, tag="ref/prompt"):
    name: str


class _ResourceReference(msgspec.Struct, tag="ref/resource"):
    uri: str


class _Argument(Params):
    name: str
    value: str


class _CompletionContext(Params):
    arguments: dict[str, str] | None = None


class _CompleteParams(Params):
    ref: _PromptReference | _ResourceReference
    argument: _Argument
    context: _CompletionContext | None = None


async def complete(registry: Registry, call: Call) -> Json:
    params = read_as(_CompleteParams, call.params)
    offer = _find_offer(registry, params.ref)
    completer = offer.completers.get(params.argument.name, ())
    typed = params.argument.value

    other_arguments = {}
    if params.context and params.context.arguments:
        other_arguments = params.context.arguments

    # A completer may list a folder, so the guard on paths holds for it too.
    template = offer.template if isinstance(offer, Resource) else None
    if template and not template.allows([typed, *other_arguments.values()]):
        values = []
    elif callable(completer):
        suggestions = await call.exchange.runtime.invoke(completer, typed, other_arguments)
        values = [str(value) for value in suggestions]
    else:
        values = [str(value) for value in completer if str(value).startswith(typed)]

    completion = {
        "values": values[:_MOST_VALUES],
        "total": len(values),
        "hasMore": len(values) > _MOST_VALUES,
    }
    return {"completion": completion}


def _find_offer(registry: Registry, reference: _PromptReference | _ResourceReference) -> Offer:
    if isinstance(reference, _PromptReference):
        prompt = registry.prompts.get(reference.name)
        if prompt is None:
            raise Problem("unknown-prompt", f"no prompt is named {quote(reference.name)}")
        return prompt

    resource = registry.resources.get(reference.uri)
    if resource is None:
        detail = f"params.ref.uri: there is no template {quote(reference.uri)}"
        raise Problem("invalid-params", detail)
    return resource
