"""Access control for an HTTP endpoint: Host, Origin, CORS, and the fixed bearer token."""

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

# An IPv6 address in brackets, or a name or an IPv4 address. Then an optional port.
_HOST_AND_PORT = re.compile(r"(?P<host>\[[0-9a-f:.]+\]|[a-z0-9._-]+)(:\d{1,5})?")
# A scheme, a host and an optional port, with no path.
_ORIGIN = re.compile(rf"[a-z][a-z0-9+.-]*://{_HOST_AND_PORT.pattern}")
# A comma-separated list of header names.
_HEADER_NAMES = re.compile(r"[\w, -]*", re.ASCII)


class Guard:
    """Decides which requests may reach the endpoint.

    Raises ValueError if an origin is malformed, or if the server would be open to the network
    without a token and `no_auth` is not set.

    Args:
        host: The address that the server listens on.
        origins: Origins to allow in addition to those on loopback. Only these get CORS headers.
        hosts: Values of the Host header to allow in addition to loopback names.
        no_auth: Do not require REFSERVER_TOKEN.
    """

    def __init__(
        self,
        host: str,
        origins: Iterable[str] = (),
        hosts: Iterable[str] = (),
        *,
        no_auth: bool = False,
    ) -> None:
        self._origins = {origin.lower().rstrip("/") for origin in origins}
        self._hosts = {name.lower() for name in hosts}
        self._token = b"" if no_auth else os.fsencode(os.environ.get(TOKEN_VARIABLE, ""))
        # On any other address, the server knows its own names only if the user lists them.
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
        """Raise a Problem if the request is not allowed. May add to `request.extra_headers`."""
        if self._checks_host:
            self._check_host(request.headers.get("host", ""))

        origin = request.headers.get("origin")
        if origin is not None:
            self._check_origin(request, origin)

        # A browser sends no credentials with a preflight request.
        if self._token and not is_preflight(request):
            self._check_token(request)

    def _check_host(self, header: str) -> None:
        # An allowed host may be listed with its port or without it.
        host_and_port = header.lower()
        if host_and_port in self._hosts:
            return

        parsed = _HOST_AND_PORT.fullmatch(host_and_port)
        if parsed and (is_loopback(parsed["host"]) or parsed["host"] in self._hosts):
            return

        raise Problem("host-forbidden", f"Host is {quote(header)}")

    def _check_origin(self, request: HttpRequest, origin: str) -> None:
        if origin.lower() in self._origins:
            request.extra_headers += _cors_headers(request, origin)
            return

        parsed = _ORIGIN.fullmatch(origin.lower())
        if not parsed or not is_loopback(parsed["host"]):
            raise Problem("origin-forbidden", f"Origin is {quote(origin)}")

    def _check_token(self, request: HttpRequest) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token_bytes = token.strip().encode("latin-1")
        if scheme.lower() == "bearer" and hmac.compare_digest(token_bytes, self._token):
            return

        request.extra_headers.append(("www-authenticate", "Bearer"))
        fault = "wrong" if token else "missing"
        raise Problem("unauthorized", f"the bearer token is {fault}")


def is_preflight(request: HttpRequest) -> bool:
    return request.method == "OPTIONS" and "access-control-request-method" in request.headers


def _cors_headers(request: HttpRequest, origin: str) -> Headers:
    headers = [("access-control-allow-origin", origin), ("vary", "Origin")]

    if not is_preflight(request):
        headers.append(("access-control-expose-headers", "Mcp-Session-Id, WWW-Authenticate"))
        return headers

    # Allow whichever headers are requested, because the names of Mcp-Param-* are not fixed.
    requested = request.headers.get("access-control-request-headers", "")
    allowed = requested if _HEADER_NAMES.fullmatch(requested) else ""

    headers.append(("access-control-allow-methods", "GET, POST, DELETE"))
    headers.append(("access-control-allow-headers", allowed))
    return headers
