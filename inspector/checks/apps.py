"""The apps extension: what makes an app stay blank in a host.

A resource is an app's only if a tool names it. Older conventions use `ui://` in other ways.
"""

from collections.abc import Iterator
from typing import Any

from inspector.checks import shapes
from inspector.checks.finding import Finding
from inspector.checks.state import Seen, notes_of
from inspector.traffic.extensions import APP_MIME_TYPE, app_of
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig, messages_in
from refserver.protocol.errors import CLASSES
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_NOT_FOUND = (
    CLASSES["unknown-resource"].code_in("legacy"),
    CLASSES["unknown-resource"].code_in("modern"),
    CLASSES["method-not-found"].code_in("modern"),
)

_TOOL_KEYS = ("resourceUri", "visibility")
_RESOURCE_KEYS = ("csp", "permissions", "domain", "prefersBorder")
_CSP_KEYS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")


def check_tool(tool: Json, revision: str) -> Iterator[Finding]:
    named = f"tool {quote(tool.get('name'))}"
    settings = dig(tool, "_meta", "ui")

    if settings is not None:
        fault = shapes.misfit("extensions", "app-tool", revision, settings, "_meta.ui")
        if fault:
            yield Finding("app-meta-invalid", f"{named}: {fault}")
            return
        yield from _check_spelling(named, settings, _TOOL_KEYS)

        if "csp" in settings:
            detail = f"{named} has _meta.ui.csp, which a host reads only from the resource"
            yield Finding("app-setting-ignored", detail)

    uri = app_of(tool)
    if uri is not None and not uri.startswith("ui://"):
        yield Finding("app-uri-not-ui", f"{named} names the app {quote(uri)}")


def _check_spelling(named: str, settings: Any, known: tuple[str, ...]) -> Iterator[Finding]:
    spellings = {key.lower(): key for key in known}
    for key in settings if isinstance(settings, dict) else ():
        meant = spellings.get(key.lower().replace("_", "").replace("-", ""))
        if meant and meant not in settings:
            yield Finding("app-setting-ignored", f"{named} has {quote(key)} in place of {meant}")


def note_tools(seen: Seen, tools: Any) -> None:
    for tool in messages_in(tools):
        uri = app_of(tool)
        if uri is not None:
            seen.server_notes.apps[uri] = str(tool.get("name"))


def _tool_that_names(seen: Seen, request: Request) -> str | None:
    """Only while it is still listed."""
    uri = str(request.params.get("uri"))
    name = seen.server_notes.apps.get(uri)
    is_listed = name is not None and app_of(seen.server.tools.get(name)) == uri
    return name if is_listed and request.method == "resources/read" else None


def check_read(seen: Seen, request: Request, result: Json, revision: str) -> Iterator[Finding]:
    if _tool_that_names(seen, request) is None:
        return
    named = f"app {quote(request.params['uri'])}"

    contents = messages_in(result.get("contents"))
    pages = [each for each in contents if each.get("text") or each.get("blob")]
    if not pages:
        yield Finding("app-resource-missing", f"{named} has no HTML")
        return

    page = next((each for each in pages if each.get("mimeType") == APP_MIME_TYPE), pages[0])
    if page.get("mimeType") != APP_MIME_TYPE:
        yield Finding("app-mime-type-wrong", f"{named} has mimeType {quote(page.get('mimeType'))}")

    settings = dig(page, "_meta", "ui")
    if settings is not None:
        fault = shapes.misfit("extensions", "app-resource", revision, settings, "_meta.ui")
        if fault:
            yield Finding("app-meta-invalid", f"{named}: {fault}")
        yield from _check_spelling(named, settings, _RESOURCE_KEYS)
        yield from _check_spelling(named, dig(settings, "csp"), _CSP_KEYS)
    elif dig(result, "_meta", "ui", "csp") is not None:
        detail = f"{named} has its csp in the result's _meta, and not in that of its contents"
        yield Finding("app-setting-ignored", detail)


def check_error(seen: Seen, request: Request, code: int) -> Iterator[Finding]:
    name = _tool_that_names(seen, request)
    if name is not None and code in _NOT_FOUND and not notes_of(request).fault:
        uri = quote(request.params["uri"])
        yield Finding("app-resource-missing", f"tool {quote(name)} names {uri}, which got {code}")


def check_outcome(tool: Json | None, result: Json) -> Iterator[Finding]:
    """A tool that only its app may call has no reader of text."""
    if tool is None or app_of(tool) is None or dig(tool, "_meta", "ui", "visibility") == ["app"]:
        return
    if result.get("content") == []:
        yield Finding("app-without-text", f"tool {quote(tool.get('name'))} returned no content")
