"""The apps extension: a page of HTML in which a host shows a tool's result.

    clock = add_app(server, "ui://clock/face", html)

    @server.tool(meta=clock.tool_meta())
    def now() -> str: ...

The tool still returns text, for the model and for a host without apps. The specification is
`specification/2026-01-26/apps.mdx` in github.com/modelcontextprotocol/ext-apps.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from refserver import Server

__all__ = ["App", "add_app"]

_NAME = "io.modelcontextprotocol/ui"
_MIME_TYPE = "text/html;profile=mcp-app"

_AUDIENCES = ("model", "app")
_CSP_KEYS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")
_PERMISSIONS = ("camera", "microphone", "geolocation", "clipboardWrite")


class App:
    """`add_app` makes one, so a tool cannot name a resource that is missing."""

    def __init__(self, uri: str) -> None:
        self.uri = uri

    def tool_meta(self, visibility: Collection[str] = _AUDIENCES) -> dict[str, Any]:
        """The `meta` of a tool whose results this app shows. `visibility` is who may call it."""
        _check_choices(self.uri, "visibility", visibility, _AUDIENCES)
        return {"ui": {"resourceUri": self.uri, "visibility": list(visibility)}}


def add_app(
    server: Server,
    uri: str,
    html: str,
    *,
    description: str | None = None,
    csp: Mapping[str, Sequence[str]] | None = None,
    permissions: Collection[str] = (),
    domain: str | None = None,
    prefers_border: bool | None = None,
) -> App:
    """Offer an app's resource. Raises ValueError for what would leave it blank in a host.

    Args:
        csp: The origins that the page may reach, such as `{"connectDomains": ["https://a.example"]}`.
        permissions: What it asks of the browser, such as `["camera"]`.
    """
    if not uri.startswith("ui://") or "{" in uri:
        raise ValueError(f"app {uri!r}: its URI must start with ui://, and cannot be a template")
    if not isinstance(html, str) or "<" not in html:
        raise ValueError(f"app {uri!r}: it takes the text of an HTML document, not a path")

    _check_choices(uri, "csp", csp or {}, _CSP_KEYS)
    _check_choices(uri, "permissions", permissions, _PERMISSIONS)
    if any(isinstance(origins, str) for origins in (csp or {}).values()):
        raise ValueError(f"app {uri!r}: each value of csp is a list of origins")

    settings: dict[str, Any] = {
        "csp": csp and {key: list(origins) for key, origins in csp.items()},
        "permissions": {name: {} for name in permissions} or None,
        "domain": domain,
        "prefersBorder": prefers_border,
    }
    meta = {"ui": {key: value for key, value in settings.items() if value is not None}}

    # A host takes the settings from the contents. The listing has them for a user to review.
    @server.resource(
        uri,
        name=uri.removeprefix("ui://"),
        description=description,
        mime_type=_MIME_TYPE,
        meta=meta,
        contents_meta=meta,
    )
    async def read_page() -> str:
        return html

    server.extension(_NAME)
    return App(uri)


def _check_choices(uri: str, option: str, given: Collection[str], allowed: Sequence[str]) -> None:
    if isinstance(given, str) or not set(given) <= set(allowed):
        raise ValueError(f"app {uri!r}: {option} takes any of {', '.join(allowed)}; got {given!r}")
