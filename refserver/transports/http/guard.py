"""Who may use an HTTP endpoint: Host, Origin, the bearer token, and CORS for the origins that were named."""

import hmac
import os
import re
from collections.abc import Iterable

from refserver.protocol.errors import Problem
from refserver.protocol.headers import Headers
from refserver.protocol.oauth import is_loopback
from refserver.protocol.text import quote
from refserver.transports.http.asgi import HttpRequest

TOKEN_VARIABLE = "REFSERVER_TOKEN"

_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(:\d{1,5})?")
_ORIGIN = re.compile(rf"[a-z][a-z0-9+.-]*://{_AUTHORITY.pattern}")
_HEADER_NAMES = re.compile(r"[\w, -]*", re.ASCII)


class Guard:
    """Raises ValueError if the arguments would leave a server open by accident."""

    def __init__(
        self,
        host: str,
        origins: Iterable[str] = (),
        hosts: Iterable[str] = (),
        *,
        no_auth: bool = False,
    ):
        self._origins = {origin.lower().rstrip("/") for origin in origins}
        self._hosts = {name.lower() for name in hosts}
        self._token = b"" if no_auth else os.fsencode(os.environ.get(TOKEN_VARIABLE, ""))
        # Beyond loopback the server's names are unknown, unless they are given.
        self._checks_host = is_loopback(host) or bool(self._hosts)
        for origin in self._origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(
                    f"{quote(origin)} is not an origin, such as https://example.com:8443"
                )
        if not is_loopback(host) and not self._token and not no_auth:
            raise ValueError(
                f"{quote(host)} is not loopback: set {TOKEN_VARIABLE}, or pass --no-auth"
            )

    def check(self, request: HttpRequest) -> None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if self._checks_host and host.lower() not in self._hosts:
            name = _AUTHORITY.fullmatch(host.lower())
            if not name or not (is_loopback(name[1]) or name[1] in self._hosts):
                raise Problem("host-forbidden", f"Host is {quote(host)}")
        if origin is not None:
            if origin.lower() in self._origins:
                request.extra_headers += _cors_headers(request, origin)
            elif not (name := _ORIGIN.fullmatch(origin.lower())) or not is_loopback(name[1]):
                raise Problem("origin-forbidden", f"Origin is {quote(origin)}")
        # A browser sends no credentials with its preflight.
        if self._token and not is_preflight(request):
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                token.strip().encode("latin-1"), self._token
            ):
                request.extra_headers.append(("www-authenticate", "Bearer"))
                raise Problem(
                    "unauthorized", "the bearer token is " + ("wrong" if token else "missing")
                )


def is_preflight(request: HttpRequest) -> bool:
    return request.method == "OPTIONS" and "access-control-request-method" in request.headers


def _cors_headers(request: HttpRequest, origin: str) -> Headers:
    headers = [("access-control-allow-origin", origin), ("vary", "Origin")]
    if not is_preflight(request):
        return [*headers, ("access-control-expose-headers", "Mcp-Session-Id, WWW-Authenticate")]
    # Echoed, because Mcp-Param-* has no fixed names.
    wanted = request.headers.get("access-control-request-headers", "")
    allowed = wanted if _HEADER_NAMES.fullmatch(wanted) else ""
    return [
        *headers,
        ("access-control-allow-methods", "GET, POST, DELETE"),
        ("access-control-allow-headers", allowed),
    ]
