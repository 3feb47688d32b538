"""The rules for OAuth's URLs and scopes that the server and the inspector share."""

import base64
import ipaddress
import re
from collections.abc import Collection
from urllib.parse import quote_plus, urlsplit

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
ISSUER_METADATA = "/.well-known/oauth-authorization-server"
_OPENID_METADATA = "/.well-known/openid-configuration"

# The User-Agent of the server's requests to the issuer. It tells them from a client's sign-in.
SERVER_AGENT = "refserver"

# Visible ASCII except `"` and `\` (RFC 6749, 3.3).
_SCOPE = re.compile(r"[!#-\[\]-~]+")


def is_loopback(host: str) -> bool:
    # The usual names are checked first, because parsing an address is slow.
    if host in ("127.0.0.1", "localhost"):
        return True

    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def is_secure(url: str) -> bool:
    """Whether the URL is https, or http on loopback."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False

    if not parts.hostname:
        return False
    if parts.scheme == "http":
        return is_loopback(parts.hostname)
    return parts.scheme == "https"


def canonical(resource: str) -> str:
    """The form in which resource URLs are compared: lower-case scheme and host, no final slash."""
    scheme, separator, rest = resource.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme.lower()}{separator}{host.lower()}{slash}{path}".removesuffix("/")


def well_known(url: str, name: str) -> str:
    """Insert a well-known path between the URL's host and its path (RFC 8414, 3.1)."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}{name}{parts.path.rstrip('/')}"


def issuer_metadata_urls(issuer: str) -> list[str]:
    """Where an issuer's metadata may be, in the order to try."""
    urls = [well_known(issuer, ISSUER_METADATA), well_known(issuer, _OPENID_METADATA)]

    # OpenID Connect appends the well-known path. That differs only if the issuer has a path.
    appended = issuer.rstrip("/") + _OPENID_METADATA
    if appended not in urls:
        urls.append(appended)
    return urls


def basic(client_id: str, secret: str) -> str:
    """The Authorization header of a client. Both parts are form-encoded first (RFC 6749, 2.3.1)."""
    parts = [quote_plus(part, errors="surrogateescape") for part in (client_id, secret)]
    return f"Basic {base64.b64encode(':'.join(parts).encode()).decode()}"


def check_scopes(scopes: Collection[str]) -> None:
    """Raise ValueError unless this is a collection of valid scope names."""
    if isinstance(scopes, str) or not all(_SCOPE.fullmatch(scope) for scope in scopes):
        raise ValueError(
            f"scope must be names with no space, quote or backslash, in a list, not {scopes!r}"
        )


def read_implications(texts: Collection[str]) -> list[tuple[str, str]]:
    """Pairs of a broad scope and a narrow one. Raises ValueError unless each is `BROAD=NARROW`."""
    pairs = []
    for text in texts:
        broad, _, narrow = text.partition("=")
        if not _SCOPE.fullmatch(broad) or not _SCOPE.fullmatch(narrow):
            raise ValueError(f"scope_implies must be two scopes, as BROAD=NARROW, not {text!r}")
        pairs.append((broad, narrow))
    return pairs


def with_implied(scopes: Collection[str], implications: list[tuple[str, str]]) -> frozenset[str]:
    """These scopes, and all that they imply, directly or not."""
    held = frozenset(scopes)
    while True:
        implied = {narrow for broad, narrow in implications if broad in held}
        if implied <= held:
            return held
        held |= implied
