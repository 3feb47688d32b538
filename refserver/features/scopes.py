"""The OAuth scopes that a frame needs: those of each tool, prompt and resource that it would use.

They are checked before the messages are, because HTTP cannot say 403 once a stream is open. So the
messages may still have any shape here.
"""

from contextlib import suppress
from typing import Any

from refserver.core.exchange import Exchange
from refserver.core.settings import Settings
from refserver.features import resources
from refserver.features.registry import Offer, Registry
from refserver.protocol.errors import Problem


def check(registry: Registry, exchange: Exchange, value: Any) -> None:
    """A batch is refused whole, since the client will send all of it again with its new token."""
    messages = value if isinstance(value, list) else [value]

    needed: list[str] = []
    for message in messages:
        for offer in _offers_used_by(registry, message, exchange.settings):
            if offer:
                needed.extend(offer.scopes)

    assert exchange.require_scopes
    exchange.require_scopes(tuple(needed))


def _offers_used_by(registry: Registry, message: Any, settings: Settings) -> list[Offer | None]:
    method = _dig(message, "method")
    params = _dig(message, "params")

    if method == "tools/call":
        return [registry.tools.get(str(_dig(params, "name")))]
    if method == "prompts/get":
        return [registry.prompts.get(str(_dig(params, "name")))]
    if method in ("resources/read", "resources/subscribe"):
        return [_resource_at(registry, _dig(params, "uri"), settings)]

    if method == "completion/complete":
        prompt = registry.prompts.get(str(_dig(params, "ref", "name")))
        template = registry.resources.get(str(_dig(params, "ref", "uri")))
        return [prompt, template]

    if method == "subscriptions/listen":
        uris = _dig(params, "notifications", "resourceSubscriptions")
        if isinstance(uris, list):
            uris_within_limit = uris[: settings.max_subscriptions]
            return [_resource_at(registry, uri, settings) for uri in uris_within_limit]
    return []


def _resource_at(registry: Registry, uri: object, settings: Settings) -> Offer | None:
    """None for a bad or unknown URI, which the feature refuses later."""
    if isinstance(uri, str) and len(uri) <= settings.max_uri_length:
        with suppress(Problem):
            resource, _ = resources.find(registry, uri)
            return resource
    return None


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value
