"""Resources, with one URI each, and templates, which match many."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from refserver.core.call import Call
from refserver.features.registry import Completers, Registry, Resource, page
from refserver.handlers.content import resource_contents
from refserver.handlers.exceptions import ResourceNotFound
from refserver.handlers.signature import Signature
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Params, present, read_as
from refserver.protocol.text import is_uri, quote

_CLIMBS = re.compile(r"(^|[/\\])\.\.([/\\]|$)")
_VARIABLE = re.compile(r"\{(\+?)([A-Za-z_]\w*)\}")


class _UriParams(Params):
    uri: str


def define(
    function: Callable[..., Any],
    listing: Json,
    uri: str,
    mime_type: str | None = None,
    annotations: Json | None = None,
    complete: Completers | None = None,
) -> Resource:
    if not is_uri(_VARIABLE.sub("x", uri).replace("{", "").replace("}", "")):
        raise ValueError("the URI needs a scheme, as in notes://today, and no spaces")
    if re.search(r"[{}]", _VARIABLE.sub("", uri)):
        raise ValueError("a URI template may hold only {name} and {+name}")
    names = [name for _, name in _VARIABLE.findall(uri)]
    if len(set(names)) < len(names):
        raise ValueError("the URI template repeats a variable")
    signature = Signature(function, from_strings=True)
    signature.check_takes(names, "the URI template")
    signature.check_takes(complete or {}, "complete")
    signature.check_is_filled_by(names, "the URI")
    listing = {
        "uriTemplate" if names else "uri": uri,
        **listing,
        **present(mimeType=mime_type, annotations=annotations),
    }
    return Resource(listing, signature, _pattern(uri) if names else None, completers=complete or {})


def _pattern(template: str) -> re.Pattern[str]:
    """RFC 6570 in reverse: {name} stays within a path segment, and {+name} may span several."""
    start, *rest = _VARIABLE.split(template)
    pattern = re.escape(start)
    while rest:
        plus, name, literal, *rest = rest
        piece = f"(?P<{name}>{'.' if plus else '[^/?#]'}+?){re.escape(literal)}"
        # Atomic but for the last, so that a long URI that does not fit costs linear time.
        pattern += f"(?>{piece})" if rest else piece
    return re.compile(pattern)


async def list_resources(registry: Registry, call: Call) -> Json:
    return page(call, "resources", [each for each in list(registry.resources.values()) if not each.pattern])


async def list_templates(registry: Registry, call: Call) -> Json:
    return page(call, "resourceTemplates", [each for each in list(registry.resources.values()) if each.pattern])


async def read_resource(registry: Registry, call: Call) -> Json:
    uri = uri_of(call)
    resource, variables = find(registry, uri)
    try:
        bound = resource.signature.bind(call, variables, "invalid-params", "uri")
    except Problem:
        raise _not_found(uri) from None  # such as `abc` where the template's variable is an int
    try:
        value = await bound()
    except ResourceNotFound:
        raise _not_found(uri) from None
    return {"contents": [resource_contents(uri, value, resource.listing.get("mimeType"))]}


def uri_of(call: Call) -> str:
    return within_limit(call, read_as(_UriParams, call.params).uri)


def within_limit(call: Call, uri: str) -> str:
    if len(uri) > (limit := call.exchange.settings.max_uri_length):
        raise Problem("uri-too-long", f"the URI has {len(uri)} characters; the limit is {limit} (--max-uri-length)")
    return uri


def find(registry: Registry, uri: str) -> tuple[Resource, dict[str, str]]:
    resources = registry.resources
    if uri in resources and not resources[uri].pattern:
        return resources[uri], {}
    for resource in list(resources.values()) if is_uri(uri) else ():
        # No variable may climb out of its place, in case the handler makes a path of it.
        if resource.pattern and (match := resource.pattern.fullmatch(uri)) and not _CLIMBS.search(unquote(uri)):
            return resource, {name: unquote(text, errors="surrogateescape") for name, text in match.groupdict().items()}
    raise _not_found(uri)


def _not_found(uri: str) -> Problem:
    return Problem("unknown-resource", f"no resource has the URI {quote(uri)}", data={"uri": uri})
