"""For any bytes, and any order of calls, cancels and disconnects."""

import json
from collections import Counter

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from inspector.client.client import Client
from inspector.traffic.requests import initialize_params
from inspector.values.lenient import dumps, messages_in
from refserver.lifecycles import legacy
from refserver.lifecycles import modern as modern_lifecycle
from tests.refserver.transports.http.test_hypercorn_fixes import count_tasks
from tests.support import (
    LEGACY,
    MODERN,
    TIMEOUT,
    answer_of,
    ask,
    client_on,
    modern,
    shared_showcase,
    start_call,
)

INITIALIZE = dumps(
    {
        "jsonrpc": "2.0",
        "id": 0,
        "method": "initialize",
        "params": initialize_params(LEGACY, {"elicitation": {}}),
    }
)
WORDS = """name arguments uri cursor ref argument value type level notifications taskId
inputResponses requestState requestId _meta progressToken text seconds kind echo ask add meta sleep
ref/prompt rules://a"""
words = st.sampled_from([*WORDS.split(), "\ud800", "\udcff"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=8,
)
methods = st.sampled_from(
    sorted(
        {*legacy.METHODS, *modern_lifecycle.METHODS, "notifications/cancelled"}
        - {"subscriptions/listen"}
    )
)


@st.composite
def frames(draw):
    message = (
        json.loads(modern(draw(methods)))
        if draw(st.booleans())
        else {"jsonrpc": "2.0", "id": 1, "method": draw(methods), "params": {}}
    )
    message["params"] |= draw(st.dictionaries(words, values, max_size=3))
    message |= draw(
        st.dictionaries(
            st.sampled_from(["id", "method", "params", "result", "error"]), values, max_size=1
        )
    )
    data = dumps([message, draw(values)] if draw(st.integers(0, 9)) == 0 else message)
    if draw(st.booleans()):
        return data
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.binary(max_size=3)) + data[at + draw(st.integers(0, 3)) :]


def strictly(frame):
    value = json.loads(frame.decode(), parse_constant=lambda name: pytest.fail(name))
    json.dumps(value, ensure_ascii=False).encode()
    assert b"\n" not in frame
    return value


def run(main):
    return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))


@given(st.lists(frames() | st.binary(max_size=40), max_size=6), st.booleans())
def test_any_bytes_get_valid_json_and_never_blame_a_handler(sent, has_session):
    server, reports = shared_showcase()

    async def main():
        async with server.connect() as connection:
            for frame in [INITIALIZE] * has_session + sent:
                if (response := await connection.handle_json(frame)) is not None:
                    assert all(
                        each["jsonrpc"] == "2.0" and ("result" in each) != ("error" in each)
                        for each in messages_in(strictly(response))
                    )
            assert "result" in strictly(await connection.handle_json(modern("server/discover")))

    run(main)
    assert {context.error_class for _, context in reports} <= {"response-unencodable"}


steps = st.lists(
    st.tuples(
        st.sampled_from(
            ["echo", "sleep", "ask", "crash", "unencodable", "cancel", "answer", "hang up", "wait"]
        ),
        st.integers(0, 6),
        st.booleans(),
    ),
    max_size=14,
)


@given(steps, st.sampled_from(["in-process", "legacy-sse"]))
def test_each_request_has_one_response_unless_cancelled_and_no_task_is_left(script, path):
    server, _ = shared_showcase()
    clock = trio.testing.MockClock()

    async def let_time_pass(seconds):
        await trio.testing.wait_all_tasks_blocked()
        clock.jump(seconds)

    async def main():
        before, given_up, calls, frames_seen = count_tasks(), set(), {}, []
        async with client_on(
            path, LEGACY, server, {"elicitation": {}}, ask_timeout=0.05
        ) as session:
            session.link.on_entry = lambda entry: frames_seen.append(entry.message.data)
            stateless = Client(session.link, MODERN, {"elicitation": {}})
            for number, (step, other, is_modern) in enumerate(script):
                if step == "cancel":
                    given_up.add(other)
                    await session.tell(
                        session.build("notifications/cancelled", {"requestId": other})
                    )
                elif step == "hang up" and other in calls:
                    given_up.add(other)
                    calls[other].hang_up()
                elif step == "answer":
                    await session.tell(
                        {"jsonrpc": "2.0", "id": f"server-{other}", "result": {"action": "decline"}}
                    )
                elif step in ("wait", "hang up"):
                    await let_time_pass(other / 1000)
                else:
                    calls[number] = await start_call(
                        stateless if is_modern else session,
                        step,
                        number,
                        {"progressToken": number},
                        text="x",
                        seconds=0.01,
                    )
            for number in calls.keys() - given_up:
                needs_time = script[number][0] in ("sleep", "ask")
                while needs_time and not calls[number].response_to(number):
                    assert clock.current_time() < TIMEOUT
                    await let_time_pass(0.01)
                assert await answer_of(calls[number], number)
            await ask(session, "ping")
        response_counts = Counter(
            each["id"] for each in map(strictly, frames_seen) if "method" not in each
        )
        assert set(response_counts.values()) == {1}
        assert count_tasks() == before

    trio.run(main, clock=clock)
