"""Servers on real sockets and pipes, and the five paths to the pipeline."""

import json
import os
import re
import shlex
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager
from functools import cache, partial
from pathlib import Path

import pytest
import trio
import trio.testing

from inspector.capture.stdio_watch import StdioWatch
from inspector.client.client import Client
from inspector.client.delivery import SharedStream
from inspector.client.link import Link
from inspector.client.links import open_link
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.system.url import Url
from inspector.values.lenient import dumps
from refserver import Server, Settings, serve_http, showcase
from refserver.protocol.framing import RawFrame

ROOT = Path(__file__).parent.parent
MODERN, LEGACY = "2026-07-28", "2025-11-25"
TIMEOUT = 20
PATHS = ["stdio", "legacy-sse", "legacy-json", "modern-http", "in-process"]
REFINSPECT = (sys.executable, "-m", "inspector")
FORK_SERVER_VARIABLE = "TESTS_FORK_SERVER"
BROWSER = f"{shlex.quote(sys.executable)} -IS {shlex.quote(str(ROOT / 'tests/peers/visit.py'))} %s"


def need(is_there, reason):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def forked(module, *arguments):
    """A command like `python -m MODULE` that starts ten times faster: see fork_server.py.

    The absolute path of a script may stand for the module.

    The process that it starts is a stand-in. To test imports, memory, resource limits, process ids
    or process groups, use `own_server` or `REFINSPECT`.
    """
    address = os.environ.get(FORK_SERVER_VARIABLE)
    if address is None:  # a script that runs outside pytest
        start = [module] if os.path.isabs(module) else ["-m", module]
        return sys.executable, *start, *map(str, arguments)
    client = str(ROOT / "tests/fork_client.py")
    return sys.executable, "-IS", client, address, module, *map(str, arguments)


def new_showcase(reports=None, parts=showcase.PARTS):
    """A showcase of the test's own. Calls of its reporter are appended to `reports`."""
    reported = [] if reports is None else reports

    async def report(exception, context):
        reported.append((exception, context))

    server = Server("test", "1", exception_reporter=report)
    for part in parts:
        part.register(server)
    return server


@cache
def _showcase_of_this_process():
    reports = []
    return new_showcase(reports), reports


@cache
def _default_showcase():
    """For tests that give no server, and so cannot change it."""
    return new_showcase()


def shared_showcase():
    """A showcase that is built only once, and the emptied list of its reporter's calls.

    Building one takes longer than most cases do. Tests that use this one must not change it.
    """
    server, reports = _showcase_of_this_process()
    reports.clear()
    return server, reports


def events_in(path, kind=None):
    files = sorted(path.glob("*.jsonl")) if path.is_dir() else [path]
    events = [json.loads(line) for file in files for line in file.read_bytes().split(b"\n")[:-1]]
    return [event for event in events if kind in (None, event["kind"])]


def classes_in(path):
    return [event["class"] for event in events_in(path, "classification")]


async def eventually(condition):
    """For what another process does, which no mock clock can hurry."""
    with trio.fail_after(TIMEOUT):
        while not (value := condition()):
            await trio.sleep(0.01)
    return value


def is_running(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def run_cli(command, *arguments, **options):
    module = {"refserver": "refserver", "refinspect": "inspector"}[command]
    options.setdefault("input", b"")
    options.setdefault("cwd", ROOT)
    return subprocess.run(
        forked(module, *arguments),
        capture_output=True,
        timeout=180,
        **options,
    )


@contextmanager
def listening(*command, **options):
    """A process that prints `listening on URL`. Yields it, with `url` set."""
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, cwd=ROOT, **options)
    try:
        process.said_before = []
        for line in process.stderr:
            process.said_before.append(line)
            if found := re.search(rb"listening on (\S+)", line):
                process.url = found[1].decode()
                break
        else:
            pytest.fail(f"{command} did not start")
        process.said = []
        reader = threading.Thread(target=lambda: process.said.extend(process.stderr), daemon=True)
        reader.start()
        yield process
    finally:
        process.terminate()
        try:
            process.wait(TIMEOUT)
        finally:
            process.kill()


def http_process(*arguments, **options):
    return listening(*forked("refserver", "http", "--port", 0), *arguments, **options)


@asynccontextmanager
async def http_target(server=None, **settings):
    async with trio.open_nursery() as nursery:
        url = await nursery.start(
            partial(serve_http, server or _default_showcase(), Settings(**settings), port=0)
        )
        yield Target(Url.parse(url))
        nursery.cancel_scope.cancel()


class InProcessLink(Link):
    """`handle_json` behind the interface of the other links."""

    def __init__(self, connection, nursery, recorder=None):
        super().__init__(Target(command=("in-process",)), nursery, recorder)
        self._connection = connection
        self._stream = SharedStream()
        self._watch = StdioWatch(self._recorder, "in-process")
        nursery.start_soon(self._receive)

    async def send(self, outgoing):
        sent = Sent(outgoing, self._stream.inbox)
        entry = self._watch.client_frame(RawFrame.of(outgoing.body), outgoing.is_own)
        self._stream.note_sent(sent, [entry])
        self._nursery.start_soon(self._handle, outgoing.body)
        # Wait until the frame has been admitted, so that frames keep their order.
        await trio.testing.wait_all_tasks_blocked()
        return sent

    async def _handle(self, body):
        if (answer := await self._connection.handle_json(body)) is not None:
            self._deliver(answer)

    async def _receive(self):
        while True:
            self._deliver(await self._connection.receive())

    def _deliver(self, frame):
        entry = self._watch.from_server(RawFrame.of(frame))
        self._stream.deliver(entry)
        self.on_entry(entry)


@asynccontextmanager
async def link_on(path, server=None, *, app=None, recorder=None, **settings):
    """A link by one of `PATHS`. stdio is a process, so it serves `app`, and not `server`."""
    if path == "stdio":
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in settings.items()
        ]
        async with open_link(
            Target(command=forked("refserver", "stdio", *flags, *(["--app", app] if app else []))),
            recorder,
        ) as link:
            yield link
    elif path == "in-process":
        async with (
            (server or _default_showcase()).connect(Settings(**settings)) as connection,
            trio.open_nursery() as nursery,
        ):
            yield InProcessLink(connection, nursery, recorder)
            nursery.cancel_scope.cancel()
    else:
        async with (
            http_target(server, json_response=path == "legacy-json", **settings) as target,
            open_link(target, recorder) as link,
        ):
            yield link


def revisions_on(path):
    return {"modern-http": [MODERN], "legacy-sse": [LEGACY], "legacy-json": [LEGACY]}.get(
        path, [LEGACY, MODERN]
    )


EVERY_WAY = [(path, revision) for path in PATHS for revision in revisions_on(path)]


@asynccontextmanager
async def client_on(path, revision, server=None, capabilities=None, **settings):
    async with link_on(path, server, **settings) as link:
        client = Client(link, revision, capabilities)
        await client.handshake()
        yield client


async def ask(client, method, **params):
    response, sent = await client.call(method, params, TIMEOUT)
    assert response, f"no response to {method}: {sent.status} {list(sent.frames)} {sent.why}"
    return response


async def call(client, tool, /, **arguments):
    return await ask(client, "tools/call", name=tool, arguments=arguments)


async def start_call(client, tool, request_id=1, meta=None, **arguments):
    params = {"name": tool, "arguments": arguments, **({"_meta": meta} if meta else {})}
    return await client.send(client.build("tools/call", params, request_id))


async def answer_of(sent, request_id=1):
    return await sent.wait(lambda: sent.response_to(request_id), TIMEOUT)


async def message_of(sent, method):
    return await sent.wait(
        lambda: next((each for each in sent.messages if each.get("method") == method), None),
        TIMEOUT,
    )


async def open_get_stream(client, **headers):
    sent = await client.link.send(
        Outgoing(b"", [*client.headers_for(b""), *headers.items()], "GET")
    )
    await sent.wait(lambda: sent.status, TIMEOUT)
    return sent


def text_of(response):
    return response["result"]["content"][0]["text"]


def class_of(response):
    return response["error"]["data"]["class"]


def modern(method, request_id=1, capabilities=None, **params):
    """A modern request, as bytes."""
    return dumps(Client(None, MODERN, capabilities).build(method, params, request_id))
