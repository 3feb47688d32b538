"""Two calls overlap, and something happens to one of them. The other must not notice."""

from collections.abc import Iterator

from inspector.cases.derived.clients.writing import (
    ROOTS_QUESTION,
    arrives,
    do,
    overlapping,
    returns,
)
from inspector.cases.derived.writing import expect, never
from inspector.scenario.script import Row

_HTTP: Row = {"transports": ["http"]}
_BROKEN: Row = {"family": "broken"}

_RAISES = expect("raised", "apple", says="the call did not fail")


def _progress(name: str, amount: int) -> Row:
    params = {"progressToken": f"${{token_of_{name}}}", "progress": amount}
    return {"notify": "notifications/progress", "params": params, "on": f"of {name}"}


def _round(name: str) -> Row:
    result = {
        "resultType": "input_required",
        "inputRequests": {name: ROOTS_QUESTION},
        "requestState": f"state of {name}",
    }
    return {"respond": f"of {name}", "result": result}


def _retry(name: str) -> Row:
    has = {"params.arguments.text": name, "params.requestState": f"state of {name}"}
    says = "a retry did not have the arguments and the state of its own call"
    return arrives("tools/call", f"of {name}", has=has, says=says)


# What happens to the call "apple" while the call "pear" waits: where it applies, and its steps.
_EVENTS: dict[str, tuple[str, Row, list[Row]]] = {
    "responses-in-reverse": (
        "The later of two calls gets its result first.",
        {},
        [{"respond": "of apple"}, returns("apple", "a result was not handed on", contains="apple")],
    ),
    "error": (
        "One of two calls gets an error.",
        {},
        [{"respond": "of apple", "error": {"code": -32603, "message": "no"}}, _RAISES],
    ),
    "status-500": (
        "One of two calls gets HTTP 500.",
        _HTTP | _BROKEN,
        [{"finish": "of apple", "status": 500}, _RAISES],
    ),
    "stream-cut": (
        "The stream of one of two calls breaks off.",
        _HTTP | _BROKEN,
        [{"disconnect": "of apple"}, expect("outcome", "apple", "go on", within=0.3)],
    ),
    "cancellation": (
        "One of two calls is cancelled.",
        {},
        [
            {"do": "cancel", "of": "apple"},
            expect("cancellation", "of apple", "skip", "the client does not cancel"),
            never("cancellation", "of pear", "", "another call was cancelled too", 0.1),
        ],
    ),
    "progress": (
        "Each of two calls gets progress of its own.",
        {"needs": ["progress"]},
        [
            _progress("apple", 1),
            expect("event", "apple", says="a call's progress was lost", has={"progress": 1}),
            {"respond": "of apple"},
            returns("apple", "the call failed after its progress"),
            _progress("pear", 2),
            expect(
                "event", "pear", says="a call did not get its own progress", has={"progress": 2}
            ),
        ],
    ),
    "rounds": (
        "Each of two calls has a round, with a state of its own.",
        {"eras": ["modern"], "needs": ["roots"]},
        [
            *(_round("pear"), _retry("pear"), _round("apple"), _retry("apple")),
            {"respond": "of apple"},
            returns("apple", "the call failed after its round", contains="apple"),
        ],
    ),
}


def rows() -> Iterator[Row]:
    for name, (about, where, steps) in _EVENTS.items():
        says = "a call was harmed by what happened to another"
        yield {
            "name": f"crossing/{name}",
            "about": about,
            "remedy": f"Something about a call ({name}) is probably kept once for the whole "
            "client. Keep it by the request's id, and end only that request.",
            **where,
            "steps": [
                *overlapping("pear", "apple"),
                *steps,
                {"respond": "of pear"},
                returns("pear", says, contains="pear", lacks="apple"),
            ],
        }

    yield _of_many_calls()
    yield _of_a_slow_answer()
    yield _of_a_partial_line()
    yield _of_an_expired_session()


def _of_many_calls() -> Row:
    names = [f"call{number}x" for number in range(20)]
    steps = overlapping(*names)
    steps += [{"respond": f"of {name}"} for name in reversed(names)]
    steps += [returns(name, "a call did not get its own result", contains=name) for name in names]
    return {
        "name": "crossing/twenty-calls",
        "about": "Twenty calls are open at once, and get their results in reverse.",
        "remedy": "Match each response to its call by the id, and never by the order.",
        "steps": steps,
    }


def _of_a_slow_answer() -> Row:
    question = {"message": "?", "requestedSchema": {"type": "object", "properties": {}}}
    return {
        "name": "crossing/open-question",
        "about": "A call gets its result while the user thinks about another call's question.",
        "remedy": "The reader probably waits for the application's answer. Run each question's "
        "handler beside the reader, and not in it.",
        "eras": ["legacy"],
        "needs": ["elicitation"],
        "answers": {"seconds": 60},
        "steps": [
            *overlapping("pear", "apple"),
            {"request": "elicitation/create", "params": question, "on": "of pear", "as": "asked"},
            expect("event", "connection", "skip", "the driver does not report questions"),
            {"respond": "of apple"},
            returns("apple", "an open question held up another call's result"),
            do("call", "plum"),
            returns("plum", "an open question held up a new call"),
            {"request": "ping", "on": "of pear", "as": "ping"},
            expect("result", "ping", says="an open question held up a ping"),
        ],
    }


def _of_a_partial_line() -> Row:
    start = {"send": '{"jsonrpc":"2.0",', "newline": False}
    rest = {"send": '"id":${id},"result":{${result}}}', "on": "of pear", "last": True}
    return {
        "name": "crossing/partial-line",
        "about": "The client sends a call while half of another call's response has arrived.",
        "remedy": "Sending probably interrupts the reader, which then loses what it had. Keep the "
        "unfinished line outside the read that can be cancelled.",
        "transports": ["stdio"],
        "steps": [
            *overlapping("pear"),
            start,
            {"delay": 0.1},
            do("call", "apple"),
            arrives("tools/call", "of apple", otherwise="skip", says="it makes one call at a time"),
            rest,
            returns("pear", "a response in pieces was lost", contains="pear"),
            {"respond": "of apple"},
        ],
    }


def _of_an_expired_session() -> Row:
    no_renewal = "the client did not start a new session"
    return {
        "name": "crossing/session-expired",
        "about": "One call gets HTTP 404 for its session, while another is still open.",
        "remedy": "A new session probably drops the old one's streams, and tells their calls "
        "nothing. Fail each of them, or let it end.",
        "eras": ["legacy"],
        "transports": ["http"],
        "steps": [
            *overlapping("pear", "apple"),
            {"notify": "notifications/example", "on": "of pear"},
            {"finish": "of apple", "status": 404},
            arrives("initialize", "renewal", within=1, otherwise="skip", says=no_renewal),
            {"respond": "renewal"},
            expect("outcome", "apple", "go on", within=1),
            {"respond": "of pear"},
            expect("outcome", "pear", says="a call of the old session went on waiting"),
        ],
    }
