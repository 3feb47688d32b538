"""The mistakes in a peer's code that the built-in cases look for.

Cases that one bug would fail together share a mistake, so a report shows them as one cause.
The tables name their cases, so the cases of a pinned file, of any release, have their mistakes too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from refserver.protocol.errors import load_table

_FOLDER = Path(__file__).with_name("built_in")


@dataclass(frozen=True)
class LikelyMistake:
    # What is probably wrong in the code, and what to do.
    remedy: str
    # The names of the cases that look for it. The first is the plainest.
    cases: tuple[str, ...] = ()
    # Classes of the checks that, in these cases, are only a consequence of this mistake.
    shows_as: tuple[str, ...] = ()
    # More basic mistakes, which would fail these cases too.
    builds_on: tuple["LikelyMistake", ...] = ()
    # If the peer dies of that mistake, a death in these cases has the same cause.
    dies_as: "LikelyMistake | None" = None
    # Each of its cases is named `FAMILY/CASE`, and repeats that case in another place.
    repeats_other_cases: bool = False

    def more_basic(self) -> Iterator["LikelyMistake"]:
        """All that it builds on, directly or not. The most basic come first."""
        for mistake in self.builds_on:
            yield from mistake.more_basic()
            yield mistake


def of_case(peer: str, case_name: str, own_remedy: str) -> LikelyMistake | None:
    """A case from a user's file may have a remedy of its own."""
    if own_remedy:
        return LikelyMistake(own_remedy)

    # A derived case may be listed by its family, as `FAMILY/*`.
    known = by_case_name(peer)
    return known.get(case_name) or known.get(f"{case_name.rpartition('/')[0]}/*")


@cache
def by_case_name(peer: str) -> dict[str, LikelyMistake]:
    table = load_table(_FOLDER / f"{peer}_mistakes.toml")

    def read(name: str) -> LikelyMistake:
        row = table[name]
        return LikelyMistake(
            remedy=row["remedy"],
            cases=tuple(row["cases"]),
            shows_as=tuple(row.get("shows_as", ())),
            builds_on=tuple(map(read, row.get("builds_on", ()))),
            dies_as=read(row["dies_as"]) if "dies_as" in row else None,
            repeats_other_cases=row.get("repeats_other_cases", False),
        )

    return {case_name: mistake for mistake in map(read, table) for case_name in mistake.cases}
