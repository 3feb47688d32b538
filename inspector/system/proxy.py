"""The proxy that the environment names."""

import base64
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from inspector.system.failures import Unreachable
from inspector.system.url import Url
from refserver.protocol.headers import Headers


class Proxy(NamedTuple):
    url: Url
    credentials: Headers


def proxy_for(url: Url) -> Proxy | None:
    """The proxy that the *_PROXY variables name. Never for loopback."""
    if url.is_loopback:
        return None

    from urllib.request import getproxies, proxy_bypass  # slow to import

    proxies = getproxies()
    scheme = "https" if url.is_tls else "http"
    named = proxies.get(scheme) or proxies.get("all")
    if not named or proxy_bypass(url.authority):
        return None
    return _parse_proxy(named)


def _parse_proxy(text: str) -> Proxy:
    if "://" not in text:
        text = f"http://{text}"

    parts = urlsplit(text)
    if parts.scheme != "http":
        raise Unreachable(
            f"the proxy variables name a {parts.scheme}:// proxy; only http:// ones are supported"
        )

    user_and_password, _, authority = parts.netloc.rpartition("@")
    credentials: Headers = []
    if user_and_password:
        secret = base64.b64encode(unquote(user_and_password).encode()).decode()
        credentials.append(("Proxy-Authorization", f"Basic {secret}"))

    try:
        return Proxy(Url.parse(f"http://{authority}"), credentials)
    except ValueError as error:
        raise Unreachable(f"the proxy variables: {error}") from None
