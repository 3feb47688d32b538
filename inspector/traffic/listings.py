"""The entries of a list of tools, prompts or resources, and what differs between two lists."""

import json
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from inspector.values.lenient import dig, messages_in
from refserver.protocol.messages import Json

Name = TypeVar("Name")


class Listing(NamedTuple):
    # The member of the result that has the entries, and the member of an entry that names it.
    member: str
    naming: str


LISTS = {
    "tools/list": Listing("tools", "name"),
    "prompts/list": Listing("prompts", "name"),
    "resources/list": Listing("resources", "uri"),
    "resources/templates/list": Listing("resourceTemplates", "uriTemplate"),
}


class Changes(NamedTuple, Generic[Name]):
    added: list[Name]
    removed: list[Name]
    changed: list[Name]


def entries_by_name(method: str, result: Any) -> dict[str, Json]:
    member, naming = LISTS[method]
    entries = messages_in(dig(result, member))
    return {entry[naming]: entry for entry in entries if isinstance(entry.get(naming), str)}


def fingerprint(entry: Json) -> int:
    """Equal for two entries that differ only in the order of their members."""
    try:
        return hash(json.dumps(entry, sort_keys=True, default=repr))
    except (RecursionError, ValueError):
        return 0


def changes_between(before: Mapping[Name, int], after: Mapping[Name, int]) -> Changes[Name]:
    """Each list is given as the fingerprints of its entries."""
    return Changes(
        added=[name for name in after if name not in before],
        removed=[name for name in before if name not in after],
        changed=[name for name in after if name in before and before[name] != after[name]],
    )
