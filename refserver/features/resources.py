"""Resources, which have one URI each, and resource templates, which match many URIs."""

from collections.abc import Callable
from typing import Any

from refserver.core.call import Call
from refserver.features import paging
from refserver.features.registry import Completers, Registry, Resource
from refserver.handlers.content import resource_contents
from refserver.handlers.exceptions import ResourceNotFound, consists_of
from refserver.handlers.hints import as_json
from refserver.handlers.signature import Signature
from refserver.protocol import codec
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, present
from refserver.protocol.params import Params, read_as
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
    contents_meta: Json | None = None,
) -> Resource:
    if not isinstance(contents_meta, dict | None):
        raise ValueError("contents_meta must be a dict")
    codec.encode(contents_meta)  # fail now, and not in each response

    template = Template(uri, guards_paths=guard_paths)
    completers = complete or {}

    signature = Signature(function, from_strings=True)
    signature.check_takes(template.names, "the URI template")
    signature.check_takes(completers, "complete")
    signature.check_is_filled_by(template.required, "the URI")

    has_variables = bool(template.names)
    uri_key = "uriTemplate" if has_variables else "uri"
    return Resource(
        listing={uri_key: uri, **listing, **present(mimeType=mime_type, annotations=annotations)},
        signature=signature,
        completers=completers,
        template=template if has_variables else None,
        contents_meta=contents_meta,
    )


async def list_resources(registry: Registry, call: Call) -> Json:
    resources = [each for each in list(registry.resources.values()) if not each.template]
    return paging.page(call, "resources", paging.entries_of(resources))


async def list_templates(registry: Registry, call: Call) -> Json:
    templates = [each for each in list(registry.resources.values()) if each.template]
    return paging.page(call, "resourceTemplates", paging.entries_of(templates))


async def read_resource(registry: Registry, call: Call) -> Json:
    uri = uri_of(call)
    resource, variables = find(registry, uri)

    try:
        run_handler = resource.signature.bind(call, variables, "invalid-params", "uri")
    except Problem:
        raise _not_found(uri) from None  # such as `abc` where the template's variable is an int

    try:
        returned = await run_handler()
    except Exception as exception:
        if consists_of(exception, ResourceNotFound):
            raise _not_found(uri) from None
        raise

    contents = _contents_of(uri, returned, resource.listing.get("mimeType"))
    if resource.contents_meta:
        contents["_meta"] = resource.contents_meta
    return {"contents": [contents]}


def _contents_of(uri: str, returned: object, mime_type: str | None) -> Json:
    if isinstance(returned, str | bytes | None):
        return resource_contents(uri, returned, mime_type)

    value = as_json(returned)
    if isinstance(value, str):  # such as a date or a path
        return resource_contents(uri, value, mime_type)

    text = codec.encode(value).decode()
    return resource_contents(uri, text, mime_type or "application/json")


def uri_of(call: Call) -> str:
    uri = read_as(_UriParams, call.params).uri
    check_length(call, uri)
    return uri


def check_length(call: Call, uri: str) -> None:
    limit = call.exchange.settings.max_uri_length
    if len(uri) > limit:
        detail = f"the URI has {len(uri)} characters; the limit is {limit} (--max-uri-length)"
        raise Problem("uri-too-long", detail)


def find(registry: Registry, uri: str) -> tuple[Resource, Values]:
    """The resource with this URI, or else the first template that matches, with its variables."""
    exact = registry.resources.get(uri)
    if exact and not exact.template:
        return exact, {}
    if not is_uri(uri):
        raise _not_found(uri)

    for resource in list(registry.resources.values()):
        if resource.template:
            variables = resource.template.match(uri)
            if variables is not None:
                return resource, variables
    raise _not_found(uri)


def _not_found(uri: str) -> Problem:
    return Problem("unknown-resource", f"no resource has the URI {quote(uri)}", data={"uri": uri})
