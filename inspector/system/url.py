"""The address of an HTTP endpoint, in the parts that a request needs."""

from dataclasses import dataclass
from urllib.parse import quote, urljoin, urlsplit

from refserver.protocol.oauth import is_loopback

# The characters that need no percent-encoding in a request's target.
_SAFE_IN_A_TARGET = "%/?:@!$&'()*+,;="


@dataclass(frozen=True)
class Url:
    text: str
    is_tls: bool
    host: str
    port: int
    # The value of a Host header.
    authority: str
    # The path and the query, percent-encoded.
    target: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        try:
            parts = urlsplit(text)
            given_port = parts.port
            host = (parts.hostname or "").encode("idna").decode()
        except ValueError as error:
            raise ValueError(f"{text!r} is not a URL: {error}") from None

        if parts.scheme not in ("http", "https") or not host:
            raise ValueError(f"{text!r} is not an http:// or https:// URL")
        if parts.username is not None:
            raise ValueError("the URL contains credentials; send them in a header instead")

        is_tls = parts.scheme == "https"
        default_port = 443 if is_tls else 80

        authority = bracket_ipv6(host)
        if given_port:
            authority += f":{given_port}"

        target = parts.path or "/"
        if parts.query:
            target += f"?{parts.query}"

        return cls(
            text=text,
            is_tls=is_tls,
            host=host,
            port=given_port or default_port,
            authority=authority,
            target=quote(target, safe=_SAFE_IN_A_TARGET),
        )

    @property
    def origin(self) -> tuple[bool, str, int]:
        return self.is_tls, self.host, self.port

    @property
    def root(self) -> str:
        """Its origin as text."""
        scheme = "https" if self.is_tls else "http"
        return f"{scheme}://{self.authority}"

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def follow(self, location: str) -> "Url | None":
        """The redirect's target if it has the same origin. Credentials must not go elsewhere."""
        try:
            moved = Url.parse(urljoin(self.text, location))
        except ValueError:
            return None
        return moved if moved.origin == self.origin else None


def bracket_ipv6(host: str) -> str:
    return f"[{host}]" if ":" in host else host
