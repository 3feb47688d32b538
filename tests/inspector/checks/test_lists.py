"""The pages of a list, and the subscriptions that announce its changes."""

from refserver.protocol import envelope
from tests.inspector.checks.scripts import (
    both_ways,
    cancel,
    classes,
    error,
    note,
    play,
    request,
    result,
    session,
)
from tests.inspector.checks.test_server import ACK, CALL, DONE, LISTEN, LOG, TAG, giving, listed
from tests.support import modern

CHANGED = ("<", note("tools/list_changed", _meta=TAG))
ENDED = ("<", result(resultType="complete", _meta=TAG))


def pages(*cursors):
    """Each pair is the cursor that the client sends, and the one that it gets."""
    script = []
    for sent, given in cursors:
        params = {} if sent is None else {"cursor": sent}
        _, page = listed(nextCursor="absent" if given is None else given)
        script += [(">", modern("tools/list", **params)), page]
    return script


def announced(names):
    """One listing for each name, each followed by a change notification."""
    script = session(server={"tools": {"listChanged": True}})
    for request_id, name in enumerate(names, start=1):
        tool = {"name": name, "inputSchema": {"type": "object"}}
        script += [
            (">", request("tools/list", request_id)),
            ("<", result(request_id, tools=[tool])),
            ("<", note("tools/list_changed")),
        ]
    return script


def second_page(scope):
    return [*pages((None, "a")), pages(("a", None))[0], listed(cacheScope=scope)[1]]


def logged(wanted_level):
    asked = modern("tools/call", name="t", _meta={envelope.LOG_LEVEL: wanted_level})
    return [(">", asked), LOG, DONE]


LISTED_WITH_SCHEMA = giving()[:2]

ROWS = [
    (
        "cursor-loop",
        pages((None, "a"), ("a", "b"), ("b", "a")),
        pages((None, "a"), ("a", "b"), ("b", None), (None, "a"), ("a", "b")),
    ),
    (
        "cursor-loop",
        pages((None, "a"), ("a", "b"), ("b", "a"), ("a", "b"), ("b", "a")),
        pages((None, "a"), ("a", "b"), ("b", "c"), ("a", "b"), ("b", "c")),
    ),
    ("cursor-altered", pages((None, "YQ=="), ("YQ", None)), pages((None, "YQ=="), ("YQ==", None))),
    # An unknown cursor may be from before the capture began.
    ("cursor-altered", pages((None, "a+b"), ("a%2Bb", None)), pages((None, "a+b"), ("c", None))),
    (
        "pages-not-followed",
        [*pages((None, "a")), CALL, DONE],
        [*pages((None, "a"), ("a", None)), CALL, DONE],
    ),
    ("pages-not-followed", [*pages((None, "a")), CALL, DONE], [CALL, DONE, *pages((None, "a"))]),
    ("wrong-for-revision", second_page("private"), second_page("public")),
    ("list-changed-loop", announced("aaaaaa"), announced("aaaaa")),
    ("list-changed-loop", announced("aaaaaaaa"), announced("abababab")),
    # A listing says nothing about a tool after the list has changed.
    (
        "output-breaks-schema",
        [*LISTED_WITH_SCHEMA, CALL, DONE],
        [*LISTED_WITH_SCHEMA, LISTEN, ACK, CHANGED, ENDED, CALL, DONE],
    ),
    ("not-subscribed", [LISTEN, ACK, ENDED, CHANGED], [LISTEN, ACK, CHANGED, ENDED]),
    ("not-subscribed", [*listed(), CHANGED], [LISTEN, ACK, (">", cancel()), CHANGED]),
    (
        "sent-after-cancel",
        [LISTEN, ACK, (">", cancel()), 3, CHANGED],
        [LISTEN, ACK, 3, CHANGED, (">", cancel())],
    ),
    ("subscription-unacknowledged", [LISTEN, ENDED], [LISTEN, ("<", error(-32601))]),
    ("subscription-unacknowledged", [LISTEN, 1, ENDED], [LISTEN, (">", cancel()), ENDED]),
    ("log-not-requested", logged("error"), logged("info")),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due


def test_a_log_below_the_level_is_only_advice(tmp_path):
    [finding] = play(logged("error"), tmp_path / "c")
    assert (finding["level"], finding["fails"]) == ("advice", False)
