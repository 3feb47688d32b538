"""The URLs of OAuth's discovery, which the server and the inspector must build alike."""

import ipaddress
import re
from collections.abc import Collection
from urllib.parse import urlsplit

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
ISSUER_METADATA = "/.well-known/oauth-authorization-server"
# The User-Agent of the server's own requests to the issuer, which are no part of a client's sign-in.
SERVER_AGENT = "refserver"
_OPENID_METADATA = "/.well-known/openid-configuration"


def is_loopback(host: str) -> bool:
    try:
        return (
            host in ("127.0.0.1", "localhost") or ipaddress.ip_address(host.strip("[]")).is_loopback
        )
    except ValueError:
        return False


def is_secure(url: str) -> bool:
    """https, or plain HTTP that stays on this machine."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return bool(parts.hostname) and (
        parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
    )


def canonical(resource: str) -> str:
    """The scheme and the host are compared in any case, and a final slash means nothing."""
    scheme, separator, rest = resource.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme.lower()}{separator}{host.lower()}{slash}{path}".removesuffix("/")


def well_known(url: str, name: str) -> str:
    """The name goes between the host and the path (RFC 8414, 3.1)."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}{name}{parts.path.rstrip('/')}"


def issuer_metadata_urls(issuer: str) -> list[str]:
    """In the order in which to try them."""
    inserted = [well_known(issuer, name) for name in (ISSUER_METADATA, _OPENID_METADATA)]
    return list(dict.fromkeys([*inserted, issuer.rstrip("/") + _OPENID_METADATA]))


def check_scopes(scopes: Collection[str]) -> None:
    if isinstance(scopes, str) or not all(re.fullmatch(r"[!#-\[\]-~]+", scope) for scope in scopes):
        raise ValueError(
            f"scope must be names with no space, quote or backslash, in a list, not {scopes!r}"
        )
