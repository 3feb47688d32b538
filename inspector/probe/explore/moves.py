"""A sequence is a list of moves. Any part of it is valid too, which is what makes it shrinkable."""

from collections.abc import Collection
from dataclasses import dataclass
from random import Random
from typing import Any

from refserver.protocol.revisions import Era

_SHORTEST = 2
_LONGEST = 12

# Values that implementations get wrong: false in a condition, or equal as strings.
_ODD_VALUES = (0, 0, 700, "700", "700", "", -1, "é")


@dataclass(frozen=True)
class Move:
    verb: str
    # Which of the things that are open it acts on, counted from the newest.
    pick: int = 0
    # Whether the second client does it.
    by_other: bool = False
    # Seconds, a size, a count or an action, by its verb.
    value: Any = None
    id: int | str | None = None
    token: int | str | None = None


@dataclass(frozen=True)
class Ground:
    """What can be done on one server in one era."""

    era: Era
    is_http: bool
    tools: Collection[str]
    # Whether its list of tools has more than one page.
    has_pages: bool = False

    def can(self, verb: str) -> bool:
        kind = _TOOL_OF_VERB.get(verb)
        if kind and kind not in self.tools:
            return False

        if verb in ("resume", "listen", "delete"):
            return self.is_http and self.era == "legacy"
        if verb in ("list", "next page"):
            return self.has_pages
        if verb == "disconnect":
            return self.is_http
        return verb != "stall" or not self.is_http


_TOOL_OF_VERB = {
    **dict.fromkeys(("echo", "burst", "large", "split", "stall"), "echo"),
    **dict.fromkeys(("slow", "together", "disconnect", "resume"), "slow"),
    **dict.fromkeys(("ask", "answer"), "ask"),
    **dict.fromkeys(("subscribe", "unsubscribe", "change"), "change"),
    **dict.fromkeys(("task", "cancel task", "await task"), "task"),
    "crash": "crash",
}

# Each sequence draws on a few of these, so that moves which belong together meet often.
# A verb that stands twice is twice as likely.
_THEMES: tuple[tuple[str, ...], ...] = (
    ("slow", "slow", "echo", "ping", "pause", "await"),
    ("slow", "slow", "cancel", "cancel", "cancel again", "pause", "await"),
    ("burst", "large", "large", "together", "split", "stall", "slow"),
    ("slow", "crash", "ping", "echo"),
    ("ask", "ask", "answer", "answer", "cancel", "ping"),
    ("subscribe", "subscribe", "change", "change", "unsubscribe", "pause"),
    ("task", "task", "cancel task", "await task"),
    ("slow", "slow", "disconnect", "resume", "resume", "pause", "listen", "delete"),
    ("list", "list", "next page", "next page", "ping"),
)

_VALUES: dict[str, tuple[Any, ...]] = {
    "slow": (0.3, 0.6, 1.5, 1.5),
    "pause": (0.05, 0.3, 0.6),
    "burst": (5, 20),
    "together": (3, 6),
    "large": (100_000, 300_000),
    "answer": ("accept", "accept", "decline", "error"),
}


def generate(seed: int, number: int, ground: Ground) -> list[Move]:
    """The sequence with this number. It depends on nothing but the arguments."""
    random = Random(f"{seed}/{number}")

    # A theme whose first verb is impossible has little left.
    themes = [theme for theme in _THEMES if ground.can(theme[0])] or [("ping", "pause")]
    chosen = random.sample(themes, min(len(themes), random.choice((1, 1, 2))))
    verbs = [verb for theme in chosen for verb in theme if ground.can(verb)]
    has_two_clients = ground.is_http and random.random() < 0.4

    moves = []
    for _ in range(random.randint(_SHORTEST, _LONGEST)):
        verb = random.choice(verbs)
        move = Move(
            verb,
            pick=random.choice((0, 0, 1, 2)),
            by_other=has_two_clients and random.random() < 0.5,
            value=random.choice(_VALUES.get(verb, (None,))),
            id=random.choice(_ODD_VALUES) if random.random() < 0.4 else None,
            token=random.choice(("token", *_ODD_VALUES)) if random.random() < 0.6 else None,
        )
        moves.append(move)
    return moves
