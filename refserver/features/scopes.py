"""The scopes that a request needs: those of each tool, prompt and resource that it would use."""

from contextlib import suppress
from typing import Any

from refserver.core.settings import Settings
from refserver.features import resources
from refserver.features.registry import Offer, Registry
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Message


def needed_by(registry: Registry, message: Message, settings: Settings) -> tuple[str, ...]:
    """It runs before the params are checked, because once a stream is open, HTTP cannot say 403."""
    params, offers = message.params, list[Offer | None]()
    uris = [params.get("uri")] if message.method in ("resources/read", "resources/subscribe") else []
    if message.method in ("tools/call", "prompts/get"):
        offers.append(
            (registry.tools if message.method == "tools/call" else registry.prompts).get(str(params.get("name")))
        )
    elif message.method == "completion/complete":
        offers.append(registry.prompts.get(str(_at(params, "ref", "name"))))
        offers.append(registry.resources.get(str(_at(params, "ref", "uri"))))
    elif message.method == "subscriptions/listen" and isinstance(
        watched := _at(params, "notifications", "resourceSubscriptions"), list
    ):
        uris = watched[: settings.max_subscriptions]
    for uri in (each for each in uris if isinstance(each, str) and len(each) <= settings.max_uri_length):
        with suppress(Problem):  # the feature refuses it later
            offers.append(resources.find(registry, uri)[0])
    return tuple(scope for offer in offers if offer for scope in offer.scopes)


def _at(params: Any, outer: str, inner: str) -> Any:
    return params[outer].get(inner) if isinstance(params.get(outer), dict) else None
