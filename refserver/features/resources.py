"""Resources, with one URI each, and templates, which match many."""

from collections.abc import Callable
from typing import Any

from refserver.core.call import Call
from refserver.features.registry import Completers, Registry, Resource, entries, page
from refserver.handlers.content import resource_contents
from refserver.handlers.exceptions import ResourceNotFound, leaves
from refserver.handlers.hints import as_json
from refserver.handlers.signature import Signature
from refserver.protocol import codec
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Params, present, read_as
from refserver.protocol.templates import Template, Values
from refserver.protocol.text import is_uri, quote


class _UriParams(Params):
    uri: str


def define(
    function: Callable[..., Any],
    listing: Json,
    uri: str,
    mime_type: str | None = None,
    annotations: Json | None = None,
    complete: Completers | None = None,
    guard_paths: bool = True,
) -> Resource:
    template = Template(uri, guards_paths=guard_paths)
    names = template.names
    signature = Signature(function, from_strings=True)
    signature.check_takes(names, "the URI template")
    signature.check_takes(complete or {}, "complete")
    signature.check_is_filled_by(template.required, "the URI")
    listing = {
        "uriTemplate" if names else "uri": uri,
        **listing,
        **present(mimeType=mime_type, annotations=annotations),
    }
    return Resource(listing, signature, template if names else None, completers=complete or {})


async def list_resources(registry: Registry, call: Call) -> Json:
    return page(
        call,
        "resources",
        entries(each for each in list(registry.resources.values()) if not each.template),
    )


async def list_templates(registry: Registry, call: Call) -> Json:
    return page(
        call,
        "resourceTemplates",
        entries(each for each in list(registry.resources.values()) if each.template),
    )


async def read_resource(registry: Registry, call: Call) -> Json:
    uri = uri_of(call)
    resource, variables = find(registry, uri)
    try:
        bound = resource.signature.bind(call, variables, "invalid-params", "uri")
    except Problem:
        raise _not_found(uri) from None  # such as `abc` where the template's variable is an int
    try:
        value = await bound()
    except (ResourceNotFound, ExceptionGroup) as exception:
        if not all(isinstance(leaf, ResourceNotFound) for leaf in leaves(exception)):
            raise
        raise _not_found(uri) from None
    mime_type = resource.listing.get("mimeType")
    if not isinstance(value, str | bytes | None) and not isinstance(value := as_json(value), str):
        value, mime_type = codec.encode(value).decode(), mime_type or "application/json"
    return {"contents": [resource_contents(uri, value, mime_type)]}


def uri_of(call: Call) -> str:
    return within_limit(call, read_as(_UriParams, call.params).uri)


def within_limit(call: Call, uri: str) -> str:
    if len(uri) > (limit := call.exchange.settings.max_uri_length):
        raise Problem(
            "uri-too-long",
            f"the URI has {len(uri)} characters; the limit is {limit} (--max-uri-length)",
        )
    return uri


def find(registry: Registry, uri: str) -> tuple[Resource, Values]:
    resources = registry.resources
    if uri in resources and not resources[uri].template:
        return resources[uri], {}
    for resource in list(resources.values()) if is_uri(uri) else ():
        if resource.template and (values := resource.template.match(uri)) is not None:
            return resource, values
    raise _not_found(uri)


def _not_found(uri: str) -> Problem:
    return Problem("unknown-resource", f"no resource has the URI {quote(uri)}", data={"uri": uri})
