"""Notices what a server's list of tools, prompts or resources has changed since its last one."""

from dataclasses import dataclass, field
from typing import Any

from inspector.capture.model import CapturedExchange, ListChange
from inspector.traffic.listings import changes_between, entries_by_name, fingerprint
from inspector.values.lenient import dig
from inspector.values.recent import Recent

_MOST_PAGES = 1000


@dataclass
class _List:
    pages: list[CapturedExchange] = field(default_factory=list)
    fingerprints: dict[str, int] = field(default_factory=dict)


class _Few(Recent[tuple[Any, ...], _List]):
    limit = 200


class ListWatch:
    def __init__(self) -> None:
        # The lists whose last page has yet to come, and the latest whole ones.
        self._unfinished = _Few()
        self._latest = _Few()

    def note_request(self, exchange: CapturedExchange, params: Any) -> None:
        is_first_page = dig(params, "cursor") is None
        # A probe's lists are cut short and spoiled on purpose.
        if is_first_page and not exchange.case:
            self._unfinished[_client_key(exchange)] = _List()

    def note_result(self, exchange: CapturedExchange, result: Any) -> None:
        listed = self._unfinished.pop(_client_key(exchange), None)
        if listed is None or len(listed.pages) >= _MOST_PAGES:
            return

        entries = entries_by_name(exchange.method, result)
        listed.pages.append(exchange)
        listed.fingerprints |= {name: fingerprint(entry) for name, entry in entries.items()}

        if dig(result, "nextCursor") is None:
            self._compare_with_latest(exchange, listed)
        else:
            self._unfinished[_client_key(exchange)] = listed

    def _compare_with_latest(self, exchange: CapturedExchange, listed: _List) -> None:
        key = _server_key(exchange)
        earlier = self._latest.get(key)
        self._latest[key] = listed

        if earlier and earlier.fingerprints != listed.fingerprints:
            added, removed, changed = changes_between(earlier.fingerprints, listed.fingerprints)
            exchange.list_change = ListChange(added, removed, changed, earlier.pages, listed.pages)


def _client_key(exchange: CapturedExchange) -> tuple[Any, ...]:
    return exchange.client, exchange.method


def _server_key(exchange: CapturedExchange) -> tuple[Any, ...]:
    """A server that has a name is the same after a restart. Each revision has lists of its own."""
    client = exchange.client
    name = dig(client.conversation.server.info, "name") if client else None
    if client is None or not isinstance(name, str):
        return _client_key(exchange)

    # One process may have a legacy session, and serve modern requests beside it.
    conversation = client.conversation
    revision = conversation.latest_revision if exchange.era == "modern" else conversation.revision
    return name, client.server_command, revision, exchange.method
