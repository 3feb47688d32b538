"""Each header and method of one era in the other, and each older revision in ordinary use."""

from collections.abc import Iterator

from inspector.cases.derived import writing
from inspector.cases.derived.messages import messages_of, with_real_values
from inspector.cases.derived.sweeps import frame_of
from inspector.scenario.script import Row
from refserver.protocol import revisions
from refserver.protocol.revisions import Era

# For each era: headers that only the other one defines.
_FOREIGN_HEADERS: dict[Era, list[dict[str, str]]] = {
    "modern": [{"Mcp-Session-Id": "no-such-session"}, {"Last-Event-ID": "no-such-event"}],
    "legacy": [{"Mcp-Method": "${method}"}, {"Mcp-Method": "${method}", "Mcp-Name": "a"}],
}
_FIRST_WITH_STREAMABLE_HTTP = "2025-03-26"
_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")


def rows() -> Iterator[Row]:
    yield from map(_foreign_headers, revisions.NEWEST)
    yield from map(_no_session, revisions.NEWEST)
    yield _modern_methods()
    yield _listed_revisions()
    yield _initialize_with_a_version_header()

    for revision in revisions.LEGACY:
        if revision != revisions.NEWEST["legacy"]:
            yield _in_older_revision(revision)


def _foreign_headers(era: Era) -> Row:
    steps = []
    for number, changes in enumerate(_FOREIGN_HEADERS[era], 1):
        what = f"it has {' and '.join(changes)}, which this era does not use"
        body = writing.HARMLESS.replace("near", f"foreign-{number}")
        steps += [{"send": body, "headers": changes, "as": what}, *writing.is_served(what, what)]

    return {
        "name": "eras/headers" + ("-legacy" if era == "legacy" else ""),
        "about": "A request also has each header of the other era.",
        "eras": [era],
        "transports": ["http"],
        "steps": steps,
    }


def _no_session(era: Era) -> Row:
    says = "a request that is no initialize was given a session"
    return {
        "name": "eras/no-session" + ("-legacy" if era == "legacy" else ""),
        "about": "Only initialize is given a session id.",
        "eras": [era],
        "transports": ["http"],
        "steps": [
            {"send": writing.HARMLESS, "headers": {"Mcp-Session-Id": False}, "as": "request"},
            writing.expect("status", "request", "skip", "the request got no HTTP status"),
            writing.expect("status", "request", says=says, without=["headers.mcp-session-id"]),
        ],
    }


def _modern_methods() -> Row:
    """`removed/` has the other direction."""
    of_legacy = {message.method for message in messages_of("legacy")}

    steps = []
    for message in messages_of("modern"):
        method = message.method
        if method in of_legacy:
            continue

        params = with_real_values(method, "legacy", message.least.value)
        says = f"{method} was served on a legacy session, with no envelope"
        steps += [
            {"send": frame_of(method, params, f"a legacy {method}"), "as": method},
            writing.expect("response", method, says=says),
            writing.is_not_blamed_on_the_server(method, f"a legacy {method}"),
            writing.never("result", method, "", says),
        ]

    about = "A legacy session calls each method that only the modern era has."
    return {"name": "eras/modern-methods", "about": about, "eras": ["legacy"], "steps": steps}


def _listed_revisions() -> Row:
    """The checks compare what each handshake agrees to with the list."""
    newest = revisions.NEWEST["modern"]
    over_http = [each for each in revisions.LEGACY if each >= _FIRST_WITH_STREAMABLE_HTTP]

    return {
        "name": "eras/listed-revisions",
        "about": "initialize agrees to the legacy revisions that server/discover lists.",
        "eras": ["legacy"],
        "transports": ["http"],
        "steps": [
            {"connect": "modern", "revision": newest},
            {"request": "server/discover", "on": "modern", "as": "discover"},
            writing.expect("result", "discover", "skip", "the server has no modern era"),
            *({"connect": revision, "revision": revision} for revision in over_http),
        ],
    }


def _initialize_with_a_version_header() -> Row:
    params = '{"protocolVersion":"${revision}",${client}}'
    frame = f'{{"jsonrpc":"2.0","id":"early-header","method":"initialize","params":{params}}}'
    changes = {"MCP-Protocol-Version": "${revision}", "Mcp-Method": "initialize"}

    return {
        "name": "eras/headers-on-initialize",
        "about": "initialize has the headers that a client of both eras may put on every request.",
        "eras": ["legacy"],
        "transports": ["http"],
        "handshake": "none",
        "steps": [
            {"send": frame, "headers": changes, "as": "initialize"},
            *writing.is_served("initialize", "initialize has MCP-Protocol-Version and Mcp-Method"),
        ],
    }


def _in_older_revision(revision: str) -> Row:
    """The checks hold each result against that revision's schema."""
    steps = []
    for method in _LISTS:
        steps += [{"request": method, "as": method}, writing.expect("response", method)]

    has_http = revision >= _FIRST_WITH_STREAMABLE_HTTP
    return {
        "name": f"eras/in-{revision}",
        "about": f"The lists are read, and each --call is made, in {revision}.",
        "eras": ["legacy"],
        "revisions": [revision],
        "transports": ["stdio", "http"] if has_http else ["stdio"],
        "steps": [*steps, {"use": "unasked"}],
    }
