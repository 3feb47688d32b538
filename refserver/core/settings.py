"""The settings of a server. A field that has a help text is also a command-line flag."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from refserver.protocol import json_limits, oauth, revisions

MiB = 2**20

# Up to here, a float can hold every integer.
_LARGEST_NUMBER = 2**53

# Visible ASCII except `?` and `#`, which start a query and a fragment, and except `"` and `\`,
# which cannot be put in a WWW-Authenticate header as they are.
_PLAIN_URL = re.compile(r"[!$->@-\[\]-~]+")


def _flag(default: Any, text: str, *, http: bool = False, minimum: float | None = None) -> Any:
    """A field with the help text of its flag. With `http`, the flag applies only to HTTP."""
    return field(default=default, metadata={"help": text, "http": http, "minimum": minimum})


def _limit(default: float, text: str, *, http: bool = False) -> Any:
    """A flag whose value must be greater than zero."""
    minimum = 1 if isinstance(default, int) else 0.001
    return _flag(default, text, http=http, minimum=minimum)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Raises ValueError if a value is out of range, or needs another setting that is missing."""

    era: Literal["dual", "modern", "legacy"] = _flag("dual", "Which lifecycles to serve.")
    strict: bool = _flag(False, "Refuse the client mistakes that are normally tolerated.")
    # The file to record traffic in.
    capture: str | os.PathLike[str] | None = None
    json_response: bool = _flag(False, "Respond with JSON, not SSE, where possible.", http=True)

    # Access

    allow_origin: tuple[str, ...] = _flag(
        (), "Allow browser requests from this origin. Repeatable.", http=True
    )
    allow_host: tuple[str, ...] = _flag(
        (), "Allow this Host header, in addition to loopback names. Repeatable.", http=True
    )
    no_auth: bool = _flag(
        False, "Do not require REFSERVER_TOKEN, even on a non-loopback address.", http=True
    )

    # OAuth

    issuer: str = _flag("", "Require an OAuth token from this issuer.", http=True)
    resource: str = _flag("", "With --issuer: the URL that clients connect to.", http=True)
    audience: tuple[str, ...] = _flag(
        (), "With --issuer: also accept tokens with this audience. Repeatable.", http=True
    )
    scope: tuple[str, ...] = _flag(
        (), "With --issuer: require this scope for every request. Repeatable.", http=True
    )
    scope_implies: tuple[str, ...] = _flag(
        (), "With --issuer: BROAD=NARROW lets one scope count for another. Repeatable.", http=True
    )
    # Returns a token's claims, or None if it is not valid. The default is to ask the issuer.
    verify_token: Callable[[str], Any] | None = None

    # Lists

    page_size: int = _limit(100, "Number of items on one page of a list.")
    cache_ttl: float = _flag(
        0.0, "Seconds that a modern client may cache a list or a resource.", minimum=0
    )

    # Sizes and counts

    max_frame_bytes: int = _limit(32 * MiB, "Maximum size of an incoming frame.")
    max_depth: int = _limit(128, "Maximum nesting depth of arrays and objects.")
    max_values: int = _limit(250_000, "Maximum number of keys and values in a frame.")
    max_uri_length: int = _limit(16_384, "Maximum number of characters in a resource URI.")
    max_batch: int = _limit(1000, "Maximum number of items in a batch.")
    max_in_flight: int = _limit(2048, "Maximum number of requests that run at the same time.")
    max_subscriptions: int = _limit(
        1024, "Maximum number of listen streams, and of resources watched by each."
    )
    max_tasks: int = _limit(1024, "Maximum number of stored tasks.")
    max_sessions: int = _limit(4096, "Maximum number of legacy sessions.", http=True)
    resume_bytes: int = _limit(
        MiB, "Bytes of events that a session stores for resuming a stream.", http=True
    )

    # Times

    session_idle: float = _limit(3600.0, "Seconds until an idle session expires.", http=True)
    body_timeout: float = _limit(30.0, "Seconds to wait for more of a request body.", http=True)
    write_timeout: float = _limit(30.0, "Seconds to wait for a client to read its output.")
    ask_timeout: float = _limit(600.0, "Seconds to wait for a client to answer a question.")
    task_ttl: float = _limit(3600.0, "Seconds until a task expires.")
    grace: float = _flag(5.0, "Seconds to wait for running requests when input ends.", minimum=0)

    def __post_init__(self) -> None:
        if self.era not in revisions.SERVED:
            raise ValueError(f"era must be dual, modern or legacy, not {self.era!r}")
        if self.max_depth > json_limits.DEEPEST:
            raise ValueError(
                f"max_depth must be at most {json_limits.DEEPEST}, not {self.max_depth}"
            )

        self._check_each_field()
        self._check_oauth()

    def _check_each_field(self) -> None:
        for setting in fields(self):
            name = setting.name
            value = getattr(self, name)

            minimum = setting.metadata.get("minimum")
            if minimum is not None and not minimum <= value < _LARGEST_NUMBER:
                raise ValueError(f"{name} must be finite and at least {minimum}, not {value}")

            if isinstance(setting.default, tuple) and isinstance(value, str):
                raise ValueError(f"{name} must be a tuple of strings, not one string")

    def _check_oauth(self) -> None:
        oauth.check_scopes(self.scope)
        oauth.read_implications(self.scope_implies)

        has_scopes = self.scope or self.scope_implies
        needs_issuer = self.resource or self.audience or has_scopes or self.verify_token
        if needs_issuer and not self.issuer:
            raise ValueError(
                "issuer is needed for a resource, an audience, a scope or verify_token"
            )

        _check_url("issuer", self.issuer)
        _check_url("resource", self.resource)


def _check_url(name: str, url: str) -> None:
    if not url:
        return

    if not oauth.is_secure(url) or not _PLAIN_URL.fullmatch(url):
        raise ValueError(
            f"{name} must be an https URL, or http on loopback, with no query, not {url!r}"
        )
