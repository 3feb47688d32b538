"""Decides which exchange to select when the rows change."""

from inspector.capture.model import CapturedExchange
from inspector.capture.traffic import Traffic
from inspector.capture.view import View

# A protected server reads the issuer's metadata, and tries its introspection.
_CHECKS_OF_THE_ISSUER = 2
# How many of the latest exchanges are considered when following.
_LOOK_BACK = 6

Rows = list[CapturedExchange]


def to_follow(rows: Rows) -> CapturedExchange:
    """Prefer a recent frame from a client, so that a server's log does not hide the call."""
    latest = rows[-_LOOK_BACK:]
    for exchange in reversed(latest):
        is_finding = exchange.is_problem and not exchange.is_reported
        if exchange.era or exchange.status or is_finding:
            return exchange
    return latest[-1]


def after_rebuilding(
    view: View, selected: CapturedExchange | None, *, is_following: bool
) -> CapturedExchange | None:
    rows = view.exchanges
    if not rows:
        return None
    if is_following:
        return rows[-1]
    if selected and view.position_of(selected) is not None:
        return selected
    return rows[0]


def next_problem(rows: Rows, start: int, step: int) -> CapturedExchange | None:
    """With a step of -1, it is the previous one. The search wraps around."""
    for distance in range(1, len(rows) + 1):
        row = rows[(start + step * distance) % len(rows)]
        if row.is_problem:
            return row
    return None


def has_only_checks_of_the_issuer(traffic: Traffic) -> bool:
    if len(traffic.exchanges) > _CHECKS_OF_THE_ISSUER:
        return False
    return not any(exchange.era or exchange.is_problem for exchange in traffic.exchanges)
