"""Each header that a server checks: spelt in each valid way, nearly right, and on each method.

A plainly wrong value comes first. If the server serves that, it has no such guard, which another
case reports. If it refuses that, it should refuse what is only nearly right too.
"""

import base64
import json
from collections.abc import Iterator
from typing import NamedTuple

from inspector.cases.derived import writing
from inspector.cases.derived.writing import HARMLESS, expect, never
from inspector.scenario.script import Row


class _Guard(NamedTuple):
    header: str
    plainly_wrong: str
    nearly_right: list[str]
    # Whether a GET or a DELETE has this header too.
    is_on_each_method: bool = True


_GUARDS = {
    "origin": _Guard(
        "Origin",
        "https://foreign.example",
        [
            "http://localhost.foreign.example",
            "http://127.0.0.1.foreign.example",
            "http://localhost:80@foreign.example",
            "http://foreign.example/localhost",
            "http://notlocalhost",
            "null",
        ],
    ),
    "host": _Guard(
        "Host",
        "foreign.example",
        ["localhost.foreign.example", "127.0.0.1.foreign.example"],
    ),
    "content-type": _Guard(
        "Content-Type",
        "text/plain",
        ["text/plain; a=application/json", "text/plain, application/json"],
        is_on_each_method=False,
    ),
    "version": _Guard(
        "MCP-Protocol-Version", "1999-01-01", ["${revision}x", "x${revision}", "2025", "9999-99-99"]
    ),
}

_VALID_HEADERS: list[dict[str, str]] = [
    {"Accept": "text/event-stream, application/json"},
    {"Accept": "application/json,text/event-stream"},
    {"Accept": "application/json;q=0.9, text/event-stream; q=0.8, text/html"},
    {"Accept": "Application/JSON, Text/Event-Stream"},
    {"Content-Type": "application/json;charset=UTF-8"},
    {"Content-Type": 'application/json; charset="utf-8"'},
    {"Content-Type": "Application/JSON"},
    {"MCP-Protocol-Version": "\t ${revision} "},
    {"Accept-Encoding": "gzip, deflate"},
    {"Mcp-Param-Unknown": "a", "X-Example": "\t a "},
]

# Each is sent with each of the values below, which no parser of it should fail on.
_PARSED_HEADERS = ("Accept", "Content-Type", "Origin", "MCP-Protocol-Version", "Mcp-Method")
_BROKEN_VALUES: tuple[str | bool, ...] = (False, "", ";", "a/b;q=x;=,", "http://[", "\\xff")


def rows() -> Iterator[Row]:
    yield _valid_headers()
    for name, guard in _GUARDS.items():
        yield _near_misses(name, guard)
        if guard.is_on_each_method:
            yield _other_methods(name, guard)
    yield _broken_headers()
    yield _other_http_methods()
    yield _tokens()


def _send(name: str, changes: dict[str, str | bool], method: str = "POST") -> list[Row]:
    body = HARMLESS.replace("near", name.encode().hex()) if method == "POST" else ""
    return [
        {"send": body, "method": method, "headers": changes, "as": name},
        # Some servers send the head of a GET stream only with its first event.
        expect("status", name, "go on", within=1) if method == "GET" else expect("status", name),
    ]


def _valid_headers() -> Row:
    steps = []
    for number, changes in enumerate(_VALID_HEADERS, 1):
        name = "; ".join(f"{header}: {value}" for header, value in changes.items())
        label = f"variant {number}"
        steps += [_send(label, dict(changes))[0], *writing.is_served(label, name)]

    about = "Valid headers are served, however they are spelt."
    return {"name": "guards/valid-headers", "about": about, "transports": ["http"], "steps": steps}


def _has_the_guard(guard: _Guard) -> list[Row]:
    says = f"the server does not check {guard.header}"
    sending = _send("plainly wrong", {guard.header: guard.plainly_wrong})
    return [*sending, never("success", "plainly wrong", "skip", says)]


def _is_refused(name: str, what: str, guard: _Guard) -> list[Row]:
    says = f"{what} was served, although a POST with {guard.plainly_wrong} is refused"
    return [
        writing.is_not_blamed_on_the_server(name, what),
        never("success", name, "guard-bypassed", says),
    ]


def _near_misses(name: str, guard: _Guard) -> Row:
    steps = _has_the_guard(guard)
    for number, value in enumerate(guard.nearly_right, 1):
        label = f"near miss {number}"
        steps += _send(label, {guard.header: value})
        steps += _is_refused(label, f"{guard.header}: {value}", guard)

    about = f"{guard.header} only looks like one that the server allows."
    return {"name": f"guards/{name}", "about": about, "transports": ["http"], "steps": steps}


def _other_methods(name: str, guard: _Guard) -> Row:
    # Another session, so that the case's own lives on if the DELETE is served.
    steps = [*_has_the_guard(guard), {"connect": "other"}]
    for method in ("GET", "DELETE"):
        label = f"a {method} with {guard.header}: {guard.plainly_wrong}"
        sending, waiting = _send(label, {guard.header: guard.plainly_wrong}, method)
        steps += [{**sending, "on": "other"}, waiting]
        steps += _is_refused(label, label, guard)

    return {
        "name": f"guards/{name}-on-each-method",
        "about": f"{guard.header} is checked on a GET and a DELETE too.",
        "eras": ["legacy"],
        "transports": ["http"],
        "steps": steps,
    }


def _broken_headers() -> Row:
    steps: list[Row] = []
    for header in _PARSED_HEADERS:
        for value in _BROKEN_VALUES:
            shown = "left out" if value is False else repr(value)
            what = f"a request whose {header} is {shown}"
            body = HARMLESS.replace("near", f"broken-{len(steps)}")
            steps += [
                {"send": body, "headers": {header: value}, "as": what},
                {"settle": what},
                writing.is_not_blamed_on_the_server(what, what),
            ]

    about = "Each header that a server parses is left out, empty or malformed."
    return {"name": "guards/broken-headers", "about": about, "transports": ["http"], "steps": steps}


def _other_http_methods() -> Row:
    steps = []
    for method in ("OPTIONS", "PATCH", "PUT"):
        steps += _send(method, {}, method)
        steps.append(writing.is_not_blamed_on_the_server(method, f"the HTTP method {method}"))

    says = "HTTP 405 was sent with no Allow header, which RFC 9110 requires"
    steps += [
        expect("status", "PUT", "skip", "a PUT does not get HTTP 405", has={"status": 405}),
        expect("status", "PUT", says=says, save={"allowed": "headers.allow"}),
    ]
    about = "An HTTP method that MCP does not use is refused, with those that are allowed."
    return {"name": "guards/methods", "about": about, "transports": ["http"], "steps": steps}


def _tokens() -> Row:
    """The probe cannot make a token that the issuer has signed, so these are all unsigned."""
    far_future = 4_000_000_000
    tokens = {
        "that is made up": "made-up",
        "that is empty": "",
        "that has expired": _unsigned_jwt({"sub": "a", "exp": 1}),
        "for another server": _unsigned_jwt({"aud": "https://foreign.example", "exp": far_future}),
        "with no signature": _unsigned_jwt({"sub": "a", "exp": far_future}),
    }

    steps = _send("no token", {"Authorization": False})
    steps.append(never("success", "no token", "skip", "the server needs no token"))
    for how, token in tokens.items():
        says = f"a token {how} did not get HTTP 401"
        status = {"status": 401}
        steps += _send(how, {"Authorization": f"Bearer {token}"})
        if token:
            steps.append(expect("status", how, says=says, has=status))
        else:
            steps.append(never("success", how, "", f"a token {how} was served"))

    return {
        "name": "tokens/invalid",
        "about": "A protected server refuses a token that is made up, expired or foreign.",
        "transports": ["http"],
        "level": "MUST",
        "clause": "2026-07-28/basic/authorization/index#token-handling",
        "steps": steps,
    }


def _unsigned_jwt(claims: dict[str, object]) -> str:
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)
