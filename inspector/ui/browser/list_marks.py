"""What a server's later list has added, removed or changed, for the browser's list."""

from collections import Counter
from enum import StrEnum

from inspector.client.offers import Offer
from inspector.traffic.listings import changes_between, fingerprint

_Key = tuple[str, str]


class Mark(StrEnum):
    ADDED = "+"
    REMOVED = "-"
    CHANGED = "~"


class ListMarks:
    """The marks of one server in one revision. They stay until its list changes again."""

    def __init__(self) -> None:
        self._latest: list[Offer] | None = None
        self._before: dict[_Key, Offer] = {}
        self._marks: dict[_Key, Mark] = {}

    def note(self, offers: list[Offer]) -> None:
        earlier = self._latest
        self._latest = offers
        if earlier is None or earlier is offers:
            return

        added, removed, changed = changes_between(_fingerprints(earlier), _fingerprints(offers))
        if added or removed or changed:
            self._before = {_key(offer): offer for offer in earlier}
            self._marks = {
                **dict.fromkeys(added, Mark.ADDED),
                **dict.fromkeys(removed, Mark.REMOVED),
                **dict.fromkeys(changed, Mark.CHANGED),
            }

    def of(self, offer: Offer) -> Mark | None:
        return self._marks.get(_key(offer))

    def earlier_version_of(self, changed: Offer) -> Offer:
        return self._before[_key(changed)]

    @property
    def has_any(self) -> bool:
        return bool(self._marks)

    @property
    def removed(self) -> list[Offer]:
        return [self._before[key] for key, mark in self._marks.items() if mark is Mark.REMOVED]

    @property
    def summary(self) -> str:
        counts = Counter(self._marks.values())
        return ", ".join(f"{count} {mark.name.lower()} ({mark})" for mark, count in counts.items())


def _key(offer: Offer) -> _Key:
    return offer.kind, offer.name


def _fingerprints(offers: list[Offer]) -> dict[_Key, int]:
    return {_key(offer): fingerprint(offer.entry) for offer in offers}
