"""How a server is run. Each field is also a flag of the commands."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from refserver.protocol import codec, oauth, revisions

MiB = 2**20


def _flag(default: Any, text: str, *, http: bool = False, minimum: float | None = None) -> Any:
    return field(default=default, metadata={"help": text, "http": http, "minimum": minimum})


def _limit(default: float, text: str, *, http: bool = False) -> Any:
    return _flag(default, text, http=http, minimum=1 if isinstance(default, int) else 0.001)


@dataclass(frozen=True, kw_only=True)
class Settings:
    era: Literal["dual", "modern", "legacy"] = _flag("dual", "The lifecycles to serve.")
    strict: bool = _flag(False, "Refuse whatever is otherwise tolerated.")
    capture: str | os.PathLike[str] | None = None
    json_response: bool = _flag(False, "Answer with JSON, not SSE, wherever possible.", http=True)
    allow_origin: tuple[str, ...] = _flag(
        (), "An origin that may call from a browser. Repeatable.", http=True
    )
    allow_host: tuple[str, ...] = _flag(
        (), "A Host name to serve beside loopback. Repeatable.", http=True
    )
    no_auth: bool = _flag(False, "Bind beyond loopback without REFSERVER_TOKEN.", http=True)

    issuer: str = _flag("", "Admit only this OAuth issuer's tokens for this server.", http=True)
    resource: str = _flag("", "With --issuer: the endpoint's URL as clients reach it.", http=True)
    scope: tuple[str, ...] = _flag(
        (), "With --issuer: a scope that every request needs. Repeatable.", http=True
    )
    # Gives a token's claims, or None if it is not valid. Without it, the issuer is asked.
    verify_token: Callable[[str], Any] | None = None
    page_size: int = _limit(100, "Items on a page of a list.")
    cache_ttl: float = _flag(
        0.0, "Seconds for which a modern client may cache a list or a resource.", minimum=0
    )
    max_frame_bytes: int = _limit(32 * MiB, "The largest frame that is read.")
    max_depth: int = _limit(128, "The deepest nesting of arrays and objects.")
    max_values: int = _limit(250_000, "The most keys and values in a frame.")
    max_uri_length: int = _limit(16_384, "The most characters in a resource's URI.")
    max_batch: int = _limit(1000, "The most items in a batch.")
    max_in_flight: int = _limit(2048, "The most requests that run at once.")
    max_subscriptions: int = _limit(
        1024, "The most listen streams, and the most resources watched by one."
    )
    max_tasks: int = _limit(1024, "The most tasks that are kept.")
    max_sessions: int = _limit(4096, "The most legacy sessions.", http=True)
    resume_bytes: int = _limit(
        MiB, "What a session keeps of its events, for resumption.", http=True
    )
    session_idle: float = _limit(3600.0, "Seconds after which an idle session ends.", http=True)
    body_timeout: float = _limit(30.0, "Seconds that a request may stall.", http=True)
    write_timeout: float = _limit(30.0, "Seconds that a client may leave output unread.")
    ask_timeout: float = _limit(600.0, "Seconds that a client has to answer a question.")
    task_ttl: float = _limit(3600.0, "Seconds that a task lives.")
    grace: float = _flag(5.0, "Seconds for requests to finish after the end of input.", minimum=0)

    def __post_init__(self) -> None:
        if self.era not in revisions.SERVED:
            raise ValueError(f"era must be dual, modern or legacy, not {self.era!r}")
        if self.max_depth > codec.DEEPEST:
            raise ValueError(f"max_depth must be at most {codec.DEEPEST}, not {self.max_depth}")
        for setting in fields(self):
            minimum, value = setting.metadata.get("minimum"), getattr(self, setting.name)
            if minimum is not None and not minimum <= value < 2**53:
                raise ValueError(
                    f"{setting.name} must be finite and at least {minimum}, not {value}"
                )
            if isinstance(setting.default, tuple) and isinstance(value, str):
                raise ValueError(f"{setting.name} must be a tuple of strings, not one string")
        oauth.check_scopes(self.scope)
        if not self.issuer and (self.resource or self.scope or self.verify_token):
            raise ValueError("issuer is needed for a resource, a scope or verify_token")
        for name in ("issuer", "resource"):
            if (url := getattr(self, name)) and not (
                oauth.is_secure(url) and re.fullmatch(r"[!$->@-\[\]-~]+", url)
            ):
                raise ValueError(
                    f"{name} must be an https URL, or http on loopback, with no query, not {url!r}"
                )
