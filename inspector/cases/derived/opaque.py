"""Each value that a server gives and later takes back, in each way that a client may spoil it.

Whatever the server then does, it must respond, must not blame itself, and must not give one
client what is another's.
"""

from collections.abc import Callable, Iterator

from inspector.cases.derived import writing
from inspector.cases.derived.writing import HARMLESS, expect, never
from inspector.scenario.script import Row

_HTTP_PAGE = "2026-07-28/basic/transports/streamable-http"

# None of these is the name "no-such-tool", however it is read.
_BROKEN_ENCODINGS = (
    *("=?base64?=", "=?base64??=", "=?base64?", "?=", "=?base64?====?=", "=?base64?/w==?="),
    *("=?base64?bm8tc3VjaC10b29s", "=?BASE64?bm8tc3VjaC10b29s?=", "=?base64?bm8t*c3VjaC10b29s?="),
)

# All that names a session, each with its HTTP method and its body.
_IN_A_SESSION = {
    "GET": ("GET", ""),
    "DELETE": ("DELETE", ""),
    "request": ("POST", HARMLESS),
    "notification": ("POST", '{"jsonrpc":"2.0","method":"notifications/initialized"}'),
    "response": ("POST", '{"jsonrpc":"2.0","id":"no-such-request","result":{}}'),
}

_NO_VALUE: dict[str, str | bool] = {"left out": False, "empty": ""}

# Where ids are counted, a cut or raised one may be someone else's. So a request that cancels or
# deletes is sent only with these.
_NOBODYS = ("empty", "huge", "made up")


def rows() -> Iterator[Row]:
    yield from _cursors()
    yield _request_state()
    yield from _task_ids()
    yield from _event_ids()
    yield from _session_ids()
    yield _encoded_headers()


def _spoiled(name: str) -> dict[str, str]:
    whole = "${" + name + "}"
    return {
        "cut": "${half." + name + "}",
        "empty": "",
        "raised": whole + "99",
        "huge": whole + "9" * 30,
        "negative": "-" + whole,
        "made up": "_/%zz",
    }


def _each_spoiled(
    name: str, what: str, step: Callable[[str], Row], *, destroys: bool = False
) -> list[Row]:
    spoiled = _spoiled(name)
    if destroys:
        spoiled = {how: spoiled[how] for how in _NOBODYS}

    steps = []
    for how, value in spoiled.items():
        steps += [{**step(value), "as": how}, {"settle": how}]
    judging = [writing.is_not_blamed_on_the_server(how, f"{what} ({how})") for how in spoiled]
    return steps + judging


def _cursors() -> Iterator[Row]:
    def second_page(cursor: str, method: str = "tools/list") -> Row:
        return {"request": method, "params": {"cursor": cursor}}

    one_page = "the list of tools has only one page"
    yield {
        "name": "opaque/cursor",
        "about": "A cursor comes back spoiled, or for another list.",
        "steps": [
            {"request": "tools/list", "as": "first"},
            expect("result", "first", "skip", one_page, save={"cursor": "result.nextCursor"}),
            {**second_page("${cursor}", "prompts/list"), "as": "other list"},
            {"settle": "other list"},
            *_each_spoiled("cursor", "a bad cursor", second_page),
            writing.is_not_blamed_on_the_server("other list", "the cursor of another list"),
        ],
    }


def _request_state() -> Row:
    def retry(state: str) -> Row:
        return {"call": "ask", "params": {"requestState": state, "inputResponses": {}}}

    stateless = "the --ask-tool gives no requestState"
    return {
        "name": "opaque/request-state",
        "about": "A requestState comes back spoiled.",
        "eras": ["modern"],
        "capabilities": writing.ASKS,
        "steps": [
            {"call": "ask", "as": "call"},
            expect("question", "call", "skip", stateless, save={"state": "result.requestState"}),
            *_each_spoiled("state", "a bad requestState", retry),
        ],
    }


def _task_ids() -> Iterator[Row]:
    start = [{"call": "task", "with": 0.3, "as": "call"}, writing.becomes_a_task("call")]

    for verb in ("get", "cancel"):

        def request(task_id: str, method: str = f"tasks/{verb}") -> Row:
            return {"request": method, "params": {"taskId": task_id}}

        finds_none = [
            never("result", how, "spoiled-value-accepted", f"a task id ({how}) named a task")
            for how in _NOBODYS
        ]
        requests = _each_spoiled("task", "a bad task id", request, destroys=verb == "cancel")
        yield {
            "name": f"opaque/task-id-{verb}",
            "about": f"tasks/{verb} names a task by a spoiled id.",
            "capabilities": writing.USES_TASKS,
            "steps": [*start, *requests, *finds_none],
        }


def _event_ids() -> Iterator[Row]:
    def resume(event_id: str) -> Row:
        changes = {"Last-Event-ID": event_id, "Accept": "text/event-stream"}
        return {"send": "", "method": "GET", "headers": changes}

    has_an_event = [
        {"call": "slow", "with": 0.3, "progress": "private-token", "as": "call"},
        expect("event-id", "call", "skip", "the server's events have no ids", save={"id": "event"}),
        expect("result", "call"),
    ]
    on_http = {"eras": ["legacy"], "transports": ["http"]}

    # An empty id is no resumption. A cut or raised one may by chance be another session's.
    spoiled = {how: _spoiled("id")[how] for how in ("huge", "negative", "made up")}

    steps = []
    for how, value in spoiled.items():
        steps += [
            {**resume(value), "as": how},
            expect("status", how, "go on", within=0.3),
            writing.is_not_blamed_on_the_server(how, f"a bad Last-Event-ID ({how})"),
            {"disconnect": how},
        ]
    yield {
        "name": "opaque/event-id",
        "about": "A stream is resumed from a spoiled event id.",
        **on_http,
        "steps": [*has_an_event, *steps],
    }

    says = "a session was sent the response of another, whose event id it had named"
    yield {
        "name": "opaque/event-id-of-another",
        "about": "A session resumes from the event id of another session.",
        **on_http,
        "steps": [
            *has_an_event,
            {"connect": "other"},
            {**resume("${id}"), "on": "other", "as": "theirs"},
            never("result", "theirs", "sent-to-another-client", says, seconds=0.5),
        ],
    }


def _session_ids() -> Iterator[Row]:
    """Only a server with sessions gets this far, since `listen` needs one."""
    has_a_session = [{"listen": "stream"}, {"disconnect": "stream"}]

    def is_refused(kind: str, how: str, session: str | bool) -> list[Row]:
        name = f"a {kind} whose session id is {how}"
        method, body = _IN_A_SESSION[kind]
        return [
            {"send": body, "method": method, "headers": {"Mcp-Session-Id": session}, "as": name},
            expect("status", name, "go on", within=1),
            writing.is_not_blamed_on_the_server(name, name),
            never("success", name, "spoiled-value-accepted", f"{name} was served"),
        ]

    def row(name: str, about: str, steps: list[Row]) -> Row:
        on_http = {"eras": ["legacy"], "transports": ["http"]}
        return {"name": name, "about": about, **on_http, "steps": has_a_session + steps}

    spoiled = {**_spoiled("session"), "a built-in name": "constructor"}
    del spoiled["empty"]  # that is no id at all

    steps = []
    for kind in ("request", "GET"):
        for how, session in spoiled.items():
            steps += is_refused(kind, how, session)
    for kind in ("notification", "response"):
        steps += is_refused(kind, "huge", spoiled["huge"])
    steps += is_refused("DELETE", "huge", spoiled["huge"])[:-1]
    steps += [{"request": "ping", "as": "ping"}, *writing.is_served("ping", "the true session id")]
    yield row("opaque/session-id", "A request names its session by a spoiled id.", steps)

    # The checks see that each gets 404.
    stale = [{"end": "session"}]
    for kind in _IN_A_SESSION:
        stale += is_refused(kind, "of an ended session", "${session}")[:-1]
    about = "Each kind of message, and each HTTP method, names a session that has ended."
    yield row("opaque/session-id-stale", about, stale)

    # A server may serve these with no session.
    missing = []
    for kind in _IN_A_SESSION:
        for how, header in _NO_VALUE.items():
            missing += is_refused(kind, how, header)[:-1]
    about = "Each kind of message, and each HTTP method, names no session."
    yield row("opaque/session-id-missing", about, missing)


def _encoded_headers() -> Row:
    steps = []
    names = dict.fromkeys(_BROKEN_ENCODINGS, "no-such-tool")
    # A decoder that replaces what is not UTF-8 makes these two equal.
    names["=?base64?/w==?="] = "\N{REPLACEMENT CHARACTER}"

    for value, name in names.items():
        call = {"request": "tools/call", "params": {"name": name, "arguments": {}}}
        says = f"the Mcp-Name {value} did not get HTTP 400"
        steps += [
            {**call, "headers": {"Mcp-Name": value}, "as": value},
            expect("status", value),
            expect("status", value, says=says, has={"status": 400}),
        ]

    return {
        "name": "opaque/encoded-header",
        "about": "Mcp-Name is broken base64, in each way.",
        "eras": ["modern"],
        "transports": ["http"],
        "level": "MUST",
        "clause": f"{_HTTP_PAGE}#server-validation",
        "steps": steps,
    }
