"""Prompts: messages that a user's function makes from string arguments."""

from collections.abc import Callable
from typing import Any

from refserver.core.call import Call
from refserver.features import paging
from refserver.features.registry import Completers, Offer, Registry
from refserver.handlers.content import Content, blocks_of, is_content
from refserver.handlers.signature import Signature
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, present
from refserver.protocol.params import Params, read_as
from refserver.protocol.text import quote


def define(
    function: Callable[..., Any], listing: Json, complete: Completers | None = None
) -> Offer:
    completers = complete or {}
    signature = Signature(function, from_strings=True)
    signature.check_takes(completers, "complete")

    schema = signature.schema()
    required = schema.get("required", ())
    arguments = [
        present(name=name, description=field.get("description"), required=name in required)
        for name, field in schema["properties"].items()
    ]
    return Offer(
        listing={**listing, "arguments": arguments}, signature=signature, completers=completers
    )


async def list_prompts(registry: Registry, call: Call) -> Json:
    return paging.page(call, "prompts", paging.entries_of(registry.prompts.values()))


class _GetPromptParams(Params):
    name: str
    arguments: dict[str, str] | None = None


async def get_prompt(registry: Registry, call: Call) -> Json:
    params = read_as(_GetPromptParams, call.params)
    prompt = registry.prompts.get(params.name)
    if prompt is None:
        detail = f"no prompt is named {quote(params.name)}"
        raise Problem("unknown-prompt", detail, message=f"Prompt not found: {params.name}")

    arguments = params.arguments or {}
    run_handler = prompt.signature.bind(call, arguments, "invalid-params", "params.arguments")
    returned = await run_handler()

    items = returned if isinstance(returned, list) else [returned]
    messages = []
    for item in items:
        messages.extend(_messages_of(item))
    return present(description=prompt.listing.get("description"), messages=messages)


def _messages_of(item: Any) -> list[Json]:
    """A prompt message holds one block, so an item with several blocks makes several messages."""
    if isinstance(item, tuple):
        role, content = item
    elif type(item) is dict:  # a message as on the wire; `Content` is a subclass of dict
        role = item.get("role")
        content = item.get("content")
        if isinstance(content, dict):
            content = Content(content)
    else:
        role = "user"
        content = item

    if not is_content(content) or role not in ("user", "assistant"):
        raise TypeError('a prompt returns text, Content, ("assistant", either), or a list of those')
    return [{"role": role, "content": block} for block in blocks_of(content)]
