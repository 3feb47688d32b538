"""The rules for redirect URIs."""

import difflib
import errno
import os
import re
import socket
from urllib.parse import SplitResult, urlsplit

from inspector.issuer.refusal import Refusal
from inspector.values.text_difference import excerpts
from refserver.protocol import oauth
from refserver.protocol.text import shorten

_LONGEST_SHOWN = 2000
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*")
# A browser gives these a meaning of its own, so they lead to no application.
_NOT_PRIVATE = ("http", "https", "javascript", "vbscript", "data", "blob", "file", "about", "ftp")


def _parts_of(uri: str) -> SplitResult | None:
    """None unless it is a plain URI, with no fragment and no user."""
    if not uri.isascii() or not uri.isprintable() or set(uri) & set("# \\"):
        return None
    try:
        parts = urlsplit(uri)
        parts.port  # noqa: B018  (it raises unless the port is a number)
    except ValueError:
        return None
    return None if "@" in parts.netloc else parts


def has_private_scheme(uri: str) -> bool:
    """As in `cursor://…`, which opens an application (RFC 8252, 7.1)."""
    parts = _parts_of(uri)
    return bool(parts and _SCHEME.fullmatch(parts.scheme) and parts.scheme not in _NOT_PRIVATE)


def check_registrable(uri: str) -> None:
    if _parts_of(uri) is None:
        fault = "has a fragment, a user, a port that is no number, or a character that no URI has"
    elif oauth.is_secure(uri) or has_private_scheme(uri):
        return
    else:
        fault = "is neither https nor on loopback"
    raise Refusal("invalid_redirect_uri", "redirect-mismatch", f"{_shown(uri)} {fault}")


def _without_port(uri: str) -> tuple[str | None, str, str] | None:
    """None unless it is plain HTTP on loopback."""
    parts = _parts_of(uri)
    if parts is None or parts.scheme != "http" or not oauth.is_secure(uri):
        return None
    return parts.hostname, parts.path, parts.query


def check_registered(uri: str, registered: list[str] | None) -> None:
    """With None for `registered`, any on loopback will do."""
    if not uri:
        raise Refusal("invalid_request", "redirect-mismatch", "redirect_uri is missing")

    local = _without_port(uri)
    if registered is None and local:
        return

    # A native client cannot know which port will be free (RFC 8252, 7.3).
    if any(uri == each or (local and local == _without_port(each)) for each in registered or ()):
        return

    detail = f"redirect_uri is {_shown(uri)}, not a valid loopback URI"
    if registered:
        [nearest] = difflib.get_close_matches(uri[:_LONGEST_SHOWN], registered[:20], 1, cutoff=0)
        detail = mismatch(uri, nearest, "registered")
    raise Refusal("invalid_request", "redirect-mismatch", detail)


def mismatch(sent: str, expected: str, how: str) -> str:
    """The difference comes first, since a long detail may be cut."""
    parts = excerpts(sent, expected)
    return (
        f"redirect_uri has {parts.old_words!r} where the {how} one has {parts.new_words!r}: "
        f"it is {_shown(sent)}, but {_shown(expected)} was {how}"
    )


def _shown(uri: str) -> str:
    return repr(shorten(uri, _LONGEST_SHOWN))


def _loopback_port(uri: str) -> int | None:
    return urlsplit(uri).port if _without_port(uri) else None


def is_listening(uri: str) -> bool:
    """Whether a program has this loopback port."""
    port = _loopback_port(uri)
    if not port:
        return False

    # Some systems let a loopback address be bound while another program has the wildcard one.
    hosts = {urlsplit(uri).hostname or "", "127.0.0.1", "::1", "0.0.0.0", "::"} - {"localhost"}
    return any(_is_taken(host, port) for host in hosts)


def leads_nowhere(uri: str) -> bool:
    """Whether a browser on this machine would get a refused connection."""
    return bool(_loopback_port(uri)) and not is_listening(uri)


def _is_taken(host: str, port: int) -> bool:
    """To connect could upset the program, so this binds. It never listens."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.socket(family) as trial:
            if os.name == "posix":  # or a connection that has just closed would count
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((host, port))
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False
