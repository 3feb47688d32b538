"""The sign and the meaning of each verdict, worst first."""

from typing import NamedTuple


class KeyEntry(NamedTuple):
    sign: str
    meaning: str


KEY = {
    "fails": KeyEntry("✗", "A MUST is broken, or the session cannot go on."),
    "known": KeyEntry("(✗)", "It is a fault, but the baseline lists it."),
    "warns": KeyEntry("!", "A SHOULD is broken, or our advice is not followed."),
    "differs": KeyEntry("≠", "Allowed, but not the reference's response."),
    "unconfirmed": KeyEntry("?", "Silence, slowness or a death that did not recur."),
    "passes": KeyEntry("✓", "The reference's response."),
    "skipped": KeyEntry("–", "The case was not tested."),
}

# The verdicts that say the peer has done something wrong.
FAULTS = ("fails", "known", "warns")


def rank(verdict: str) -> int:
    return list(KEY).index(verdict)
