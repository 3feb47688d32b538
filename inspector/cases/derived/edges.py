"""Each use of an id or a progress token, with each value that code is likely to mishandle."""

from collections.abc import Callable, Iterator

from inspector.cases.derived import writing
from inspector.cases.derived.writing import expect
from inspector.scenario.script import Row

Value = int | str

# Each has a case of its own, with this ending to its name.
_FAMOUS: dict[str, list[Value]] = {"zero": [0], "string": ["42"]}
_OTHERS: list[Value] = ["", -1, 2**53 - 1, "é 🙂", "constructor"]


def rows() -> Iterator[Row]:
    for ending, ids in (*_FAMOUS.items(), ("edges", _OTHERS)):
        yield _cancellation(f"cancellation/id-{ending}", ids)

    everything = [value for values in _FAMOUS.values() for value in values] + _OTHERS
    yield _subscription("subscriptions/id-zero", [0])
    yield _subscription("subscriptions/id-edges", everything[1:])
    yield _progress(everything)
    yield _question(everything)


def _listed(values: list[Value]) -> str:
    return ", ".join(map(repr, values))


def _for_each(values: list[Value], step: Callable[[Value, str], Row]) -> list[Row]:
    return [step(value, f"the one with {value!r}") for value in values]


def _cancellation(name: str, ids: list[Value]) -> Row:
    """A ping shows that the server has read the cancellations. The checks judge what follows."""

    def call(value: Value, label: str) -> Row:
        return {"call": "slow", "with": 2, "id": value, "progress": f"token {value}", "as": label}

    def is_watched(value: Value, label: str) -> Row:
        return writing.never("response", label, "go on", "", seconds=2 if value == ids[0] else 0)

    return {
        "name": name,
        "about": f"A call can be cancelled if its id is {_listed(ids)}.",
        "steps": [
            *_for_each(ids, call),
            *_for_each(ids[-1:], lambda _, label: expect("progress", label, "go on", within=0.6)),
            *_for_each(ids, lambda _, label: {"cancel": label}),
            {"request": "${method}", "as": "ping"},
            expect("result", "ping"),
            *_for_each(ids, is_watched),
        ],
    }


def _subscription(name: str, ids: list[Value]) -> Row:
    def is_notified(value: Value, label: str) -> Row:
        says = f"the subscription with the id {value!r} got nothing after a change"
        return expect("change", label, "subscription-silent", says)

    return {
        "name": name,
        "about": f"A subscription delivers if its id is {_listed(ids)}.",
        "eras": ["modern"],
        "steps": [
            *_for_each(ids, lambda value, label: {"subscribe": label, "id": value}),
            *writing.changes(),
            *_for_each(ids, is_notified),
        ],
    }


def _progress(tokens: list[Value]) -> Row:
    def call(value: Value, label: str) -> Row:
        return {"call": "slow", "with": 0.7, "progress": value, "as": label}

    def has_progress(value: Value, label: str) -> Row:
        says = f"a call with the token {value!r} got no progress, and one with another token did"
        return expect("progress", label, "progress-missing", says)

    return {
        "name": "progress/token-edges",
        "about": f"A call gets its progress if its token is {_listed(tokens)}.",
        "steps": [
            call("usual", "usual"),
            expect("progress", "usual", "skip", "the --slow-tool reports no progress"),
            *_for_each(tokens, call),
            *_for_each(tokens, has_progress),
            *_for_each(tokens, lambda _, label: expect("result", label)),
            expect("result", "usual"),
        ],
    }


def _question(ids: list[Value]) -> Row:
    steps = [{"call": "ask", "as": "usual"}, writing.gets_a_question("usual")]
    steps += [{"answer": "usual", "later": True}, expect("response", "usual")]

    for value in ids:
        label = f"the one with {value!r}"
        steps += [
            {"call": "ask", "id": value, "as": label},
            expect("question", label, says=f"a call with the id {value!r} was not asked"),
            {"answer": label, "later": True},
            expect("response", label),
        ]

    return {
        "name": "questions/id-edges",
        "about": f"A call can ask a question if its id is {_listed(ids)}.",
        "capabilities": writing.ASKS,
        "steps": steps,
    }
