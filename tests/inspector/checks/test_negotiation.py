"""The choice of revision, in both eras."""

from inspector.traffic.requests import initialize_params
from refserver.protocol import envelope
from tests.inspector.checks.scripts import (
    INFO,
    both_ways,
    classes,
    error,
    http,
    http_session,
    note,
    posted,
    request,
    result,
    session,
)
from tests.inspector.checks.test_server import LIST, TOOLS, listed
from tests.support import LEGACY, MODERN

OLDER = "2025-06-18"
FUTURE = "2099-01-01"


def negotiated(offered, chosen):
    opening = request("initialize", 0, **initialize_params(offered, {}))
    opened = result(0, protocolVersion=chosen, capabilities={}, serverInfo=INFO)
    return http(opening, answer=opened)


def refused(supported, times=1, version=FUTURE, read_as=None):
    meta = {envelope.VERSION: version, envelope.CAPABILITIES: {}}
    refusal = error(-32022, data={"supported": supported, "requested": read_as or version})
    return [(">", request("tools/list", _meta=meta)), ("<", refusal)] * times


UNCONFIRMED = [http_session(server=TOOLS)[0], posted(request("tools/list"), 200, result(tools=[]))]

ROWS = [
    ("initialize-modern-revision", [negotiated(MODERN, MODERN)], [negotiated(MODERN, LEGACY)]),
    (
        "version-not-negotiated",
        [negotiated("1999-01-01", "1999-01-01")],
        [negotiated("1999-01-01", LEGACY)],
    ),
    (
        "version-not-negotiated",
        [negotiated(OLDER, OLDER), negotiated(OLDER, LEGACY)],
        [negotiated(LEGACY, LEGACY), negotiated(OLDER, LEGACY)],
    ),
    (
        "fallback-after-modern-error",
        [*refused([MODERN]), *session()],
        [*refused([MODERN, LEGACY]), *session()],
    ),
    (
        "fallback-after-modern-error",
        [LIST, ("<", error(-32020)), *session()],
        [LIST, ("<", error(-32601)), *session()],
    ),
    ("unsupported-version-repeated", refused([MODERN], 6), [*refused([MODERN], 3), *listed()]),
    (
        "version-list-contradicted",
        refused([MODERN], version=MODERN),
        refused([FUTURE], version=MODERN),
    ),
    (
        "version-list-contradicted",
        refused([MODERN], version=MODERN),
        refused([MODERN], version=MODERN, read_as=f"\t {MODERN}"),
    ),
    # Over HTTP, a request may overtake the notification.
    ("initialized-missing", UNCONFIRMED, [*UNCONFIRMED, posted(note("initialized"))]),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due
