"""The scopes that a request needs: those of each tool, prompt and resource that it would use."""

from contextlib import suppress
from typing import Any

from refserver.core.call import Call
from refserver.features import resources
from refserver.features.registry import Offer, Registry
from refserver.protocol.errors import Problem


def needed_by(registry: Registry, call: Call) -> tuple[str, ...]:
    """It runs before the params are checked, because once a stream is open, HTTP cannot say 403."""
    params, offers = call.params, list[Offer | None]()
    uris = [params.get("uri")] if call.method in ("resources/read", "resources/subscribe") else []
    if call.method in ("tools/call", "prompts/get"):
        offers.append(
            (registry.tools if call.method == "tools/call" else registry.prompts).get(str(params.get("name")))
        )
    elif call.method == "completion/complete":
        offers.append(registry.prompts.get(str(_at(params, "ref", "name"))))
        offers.append(registry.resources.get(str(_at(params, "ref", "uri"))))
    elif call.method == "subscriptions/listen" and isinstance(
        watched := _at(params, "notifications", "resourceSubscriptions"), list
    ):
        uris = watched[: call.exchange.settings.max_subscriptions]
    for uri in uris:
        with suppress(Problem):  # the feature refuses it later
            offers.append(resources.find(registry, resources.within_limit(call, str(uri)))[0])
    return tuple(scope for offer in offers if offer for scope in offer.scopes)


def _at(params: Any, outer: str, inner: str) -> Any:
    return params[outer].get(inner) if isinstance(params.get(outer), dict) else None
