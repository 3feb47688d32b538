"""What one client may cost the others. tests/bench/strain.py measures the time and the memory."""

import json
import resource
import socket
import subprocess
from contextlib import ExitStack, nullcontext

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from inspector.client.client import Client
from inspector.client.links import open_link
from inspector.client.target import Target, own_server
from inspector.system.url import Url
from refserver.protocol import json_limits
from tests.support import (
    EVERY_WAY,
    LEGACY,
    MODERN,
    REFINSPECT,
    ROOT,
    ask,
    call,
    class_of,
    client_on,
    eventually,
    http_process,
    listening,
    modern,
    text_of,
)

texts = st.text('",:[{\\a', max_size=4)
values = st.recursive(
    st.integers(0, 9) | texts,
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(texts, inner, min_size=1),
    max_leaves=12,
)


def count(value):
    if isinstance(value, dict):
        return 1 + len(value) + sum(map(count, value.values()))
    return 1 + sum(map(count, value)) if isinstance(value, list) else 1


@given(values)
def test_values_are_counted_exactly_whatever_the_strings_hold(value):
    frame = json.dumps([value]).encode()
    assert [json_limits.has_more_values_than(count([value]) - less, frame) for less in (0, 1)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(("path", "revision"), EVERY_WAY)
async def test_the_limits_on_values_and_uris(path, revision):
    async with client_on(path, revision, max_values=100, max_uri_length=20) as client:
        assert class_of(await call(client, "echo", text="x", more=[{}] * 100)) == "too-many-values"
        assert text_of(await call(client, "echo", text='{"a":[1,\\' * 100)) == '{"a":[1,\\' * 100
        long = "rules://" + "%41" * 5
        assert class_of(await ask(client, "resources/read", uri=long)) == "uri-too-long"
        if revision == LEGACY:
            watching = await ask(client, "resources/subscribe", uri=long)
        else:
            watching = await ask(
                client, "subscriptions/listen", notifications={"resourceSubscriptions": [long]}
            )
        assert class_of(watching) == "uri-too-long"


def test_long_numbers_count_for_more():
    assert [
        json_limits.has_more_values_than(10, b"[%s]" % (b"9" * digits)) for digits in (60, 61)
    ] == [
        False,
        True,
    ]


def test_what_is_past_a_default_limit_is_refused_in_700_mb_and_a_long_string_is_served():
    def in_a_list(item):
        return modern("tools/call", name="echo", arguments={"a": []}).replace(
            b"[]", b"[%s0]" % (item * (30_000_000 // len(item)))
        )

    frames = {
        "uri-too-long": modern("resources/read", uri="rules://" + "%41" * 10_000_000),
        "too-many-values": in_a_list(b"{},"),
        None: modern("tools/call", name="echo", arguments={"text": "a," * 15_000_000}),
    }
    lines = [
        frame.replace(b'"id":1', b'"id":%d' % number)
        for number, frame in enumerate(frames.values())
    ]
    # Not a forked process, which would not inherit the limit.
    done = subprocess.run(
        own_server("stdio", "--grace", "60"),
        input=b"\n".join(lines),
        capture_output=True,
        cwd=ROOT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (700_000 * 1024,) * 2),
    )
    answers = sorted(map(json.loads, done.stdout.splitlines()), key=lambda answer: answer["id"])
    assert [class_of(answer) if "error" in answer else None for answer in answers] == list(frames)


@pytest.mark.parametrize("is_tapped", [False, True], ids=["server", "tap"])
async def test_running_out_of_descriptors_costs_one_warning_and_passes(is_tapped):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    with http_process() if is_tapped else nullcontext() as upstream:
        command = (*REFINSPECT, "tap", "--url", upstream.url) if is_tapped else own_server("http")
        with listening(*command, "--port", 0, preexec_fn=few_descriptors) as process:
            url = Url.parse(process.url)
            for _ in range(2):
                with ExitStack() as crowd:
                    for _ in range(100):
                        crowd.enter_context(socket.create_connection((url.host, url.port)))
                    await eventually(lambda: process.said)
            async with open_link(Target(url)) as link:
                with trio.fail_after(
                    20
                ):  # the tap may have a descriptor for its client before it has one for upstream
                    while "result" not in await call(Client(link, MODERN), "echo", text="x"):
                        pass
    assert [b"Too many open files" in line for line in process.said] == [True]


def test_a_warning_never_waits_for_a_full_stderr():
    code = "import os; from refserver.events.capture import warn\n"
    code += "for _ in range(100_000): warn('a line of the log')\nprint('alive', flush=True)"
    with subprocess.Popen(
        [own_server()[0], "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT
    ) as process:
        assert process.stdout.readline() == b"alive\n"
