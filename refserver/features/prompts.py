"""Prompts: messages that a user's function makes from string arguments."""

from collections.abc import Callable
from typing import Any

from refserver.core.call import Call
from refserver.features.registry import Completers, Offer, Registry, entries, page
from refserver.handlers.content import Content, blocks_of, is_content
from refserver.handlers.signature import Signature
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Params, present, read_as
from refserver.protocol.text import quote


def define(
    function: Callable[..., Any], listing: Json, complete: Completers | None = None
) -> Offer:
    signature = Signature(function, from_strings=True)
    signature.check_takes(complete or {}, "complete")
    schema = signature.schema()
    arguments = [
        present(
            name=name,
            description=field.get("description"),
            required=name in schema.get("required", ()),
        )
        for name, field in schema["properties"].items()
    ]
    return Offer({**listing, "arguments": arguments}, signature, completers=complete or {})


async def list_prompts(registry: Registry, call: Call) -> Json:
    return page(call, "prompts", entries(registry.prompts.values()))


class _GetPrompt(Params):
    name: str
    arguments: dict[str, str] | None = None


async def get_prompt(registry: Registry, call: Call) -> Json:
    params = read_as(_GetPrompt, call.params)
    prompt = registry.prompts.get(params.name)
    if prompt is None:
        detail = f"no prompt is named {quote(params.name)}"
        raise Problem("unknown-prompt", detail, message=f"Prompt not found: {params.name}")
    value = await prompt.signature.bind(
        call, params.arguments or {}, "invalid-params", "params.arguments"
    )()
    messages = []
    for item in value if isinstance(value, list) else [value]:
        role, content = item if isinstance(item, tuple) else ("user", item)
        if type(item) is dict:  # a message as on the wire
            role, content = item.get("role"), item.get("content")
            content = Content(content) if isinstance(content, dict) else content
        if not is_content(content) or role not in ("user", "assistant"):
            raise TypeError(
                'a prompt returns text, Content, ("assistant", either), or a list of those'
            )
        messages += [{"role": role, "content": block} for block in blocks_of(content)]
    return present(description=prompt.listing.get("description"), messages=messages)
