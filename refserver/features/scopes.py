"""The scopes that a request needs: those of each tool, prompt and resource that it would use."""

from contextlib import suppress
from typing import Any

from refserver.core.settings import Settings
from refserver.features import resources
from refserver.features.registry import Offer, Registry
from refserver.protocol.errors import Problem


def needed_by(registry: Registry, frame: Any, settings: Settings) -> tuple[str, ...]:
    """It runs before the messages are checked, because once a stream is open, HTTP cannot say 403."""
    messages = [
        each for each in (frame if isinstance(frame, list) else [frame]) if isinstance(each, dict)
    ]
    offers = [
        offer
        for each in messages
        for offer in _used_by(registry, each.get("method"), each.get("params"), settings)
    ]
    return tuple(scope for offer in offers if offer for scope in offer.scopes)


def _used_by(
    registry: Registry, method: Any, params: Any, settings: Settings
) -> list[Offer | None]:
    params, offers = params if isinstance(params, dict) else {}, list[Offer | None]()
    uris = [params.get("uri")] if method in ("resources/read", "resources/subscribe") else []
    if method in ("tools/call", "prompts/get"):
        offers.append(
            (registry.tools if method == "tools/call" else registry.prompts).get(
                str(params.get("name"))
            )
        )
    elif method == "completion/complete":
        offers.append(registry.prompts.get(str(_at(params, "ref", "name"))))
        offers.append(registry.resources.get(str(_at(params, "ref", "uri"))))
    elif method == "subscriptions/listen" and isinstance(
        watched := _at(params, "notifications", "resourceSubscriptions"), list
    ):
        uris = watched[: settings.max_subscriptions]
    for uri in (
        each for each in uris if isinstance(each, str) and len(each) <= settings.max_uri_length
    ):
        with suppress(Problem):  # the feature refuses it later
            offers.append(resources.find(registry, uri)[0])
    return offers


def _at(params: Any, outer: str, inner: str) -> Any:
    return params[outer].get(inner) if isinstance(params.get(outer), dict) else None
