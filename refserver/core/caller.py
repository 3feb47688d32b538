"""Who has signed in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Caller:
    """Who a verified token speaks for.

    Two callers are equal if they are the same user through the same client.
    """

    subject: str | None
    client_id: str | None
    scopes: frozenset[str] = field(compare=False)
    claims: Mapping[str, Any] = field(compare=False, repr=False)
