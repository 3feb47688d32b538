"""Writes docs/flows.md from real runs of the showcase: `python -m tests.flows > docs/flows.md`.

Each flow is a function that runs once in each era. Its docstring is its text on the page.
"""

import http.client
import inspect
import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from refserver import __version__
from tests.flows_layout import Abbreviation, side_by_side, wrap
from tests.support import LEGACY, MODERN, ROOT, TIMEOUT, forked, http_process

INTRODUCTION = """\
# Flows

The frames of each flow, with the legacy era on the left and the modern era on the right. They are
from real runs against the showcase, on stdio unless a section says HTTP.
`python -m tests.flows > docs/flows.md` writes this page.

| Sign | Meaning |
|---|---|
| `->`, `<-` | From the client, and from the server. The JSON is wrapped here. \
On the wire, each frame is one line. |
| `<time>`, `<task id>` and the like | A value that differs between runs |
| `...ENVELOPE` | The `_meta` keys of the first modern request, repeated |
| `...SERVER` | The `_meta` key of the first modern result, repeated |"""

PREFIX = "io.modelcontextprotocol/"
CLIENT_INFO = {"name": "example", "version": "1"}
ENVELOPE = {
    f"{PREFIX}protocolVersion": MODERN,
    f"{PREFIX}clientInfo": CLIENT_INFO,
    f"{PREFIX}clientCapabilities": {"elicitation": {}, "extensions": {f"{PREFIX}tasks": {}}},
}
INITIALIZE = {
    "protocolVersion": LEGACY,
    "capabilities": {"elicitation": {}},
    "clientInfo": CLIENT_INFO,
}
ECHO = {"name": "echo", "arguments": {"text": "hi"}}

VARYING_FIELDS = {
    "taskId": "<task id>",
    "createdAt": "<time>",
    "lastUpdatedAt": "<time>",
    "requestState": "<signed state>",
}
VARYING_HEADERS = {"date": "<time>", "mcp-session-id": "<session id>", "content-length": "<length>"}


def encode(message):
    """U+DCFF in a string becomes the byte 0xFF, which is not valid UTF-8."""
    return json.dumps(message, ensure_ascii=False).encode(errors="surrogateescape")


class Column:
    """One era's side of a flow: it builds that era's messages, and collects the lines to show."""

    def __init__(self, revision):
        self.revision = revision
        self.is_modern = revision == MODERN
        self.abbreviates = True
        self.lines = []

    def request(self, request_id, method, params):
        meta = params.get("_meta", {})
        if self.is_modern and isinstance(meta, dict):
            params = {**params, "_meta": {**meta, **ENVELOPE}}
        return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}

    def show(self, start, frame):
        message = json.loads(frame.decode(errors="surrogateescape"), object_hook=self._stabilize)
        self.lines += wrap(start, message, indent="    ")

    def _stabilize(self, fields):
        for name in fields.keys() & VARYING_FIELDS.keys():
            fields[name] = VARYING_FIELDS[name]
        if fields.get("name") == "mcp-refserver" and fields.get("version") == __version__:
            fields["version"] = "<version>"

        if self.abbreviates and ENVELOPE.items() <= fields.items():
            return abbreviate(fields, ENVELOPE, "...ENVELOPE")
        if self.abbreviates and f"{PREFIX}serverInfo" in fields:
            return abbreviate(fields, [f"{PREFIX}serverInfo"], "...SERVER")
        return fields

    def take_lines(self):
        era = "MODERN" if self.is_modern else "LEGACY"
        lines = [f"{era}, {self.revision}", *self.lines]
        self.lines = []
        return lines


def abbreviate(fields, names, abbreviation):
    others = {name: value for name, value in fields.items() if name not in names}
    return {**others, Abbreviation(abbreviation): None}


class Stdio(Column):
    def __init__(self, revision, process):
        super().__init__(revision)
        self._process = process

    def send(self, message):
        frame = encode(message)
        self._process.stdin.write(frame + b"\n")
        self._process.stdin.flush()
        self.lines.append("")
        self.show("-> ", frame)

    def notify(self, method, **params):
        message = {"jsonrpc": "2.0", "method": method}
        if params:
            message["params"] = params
        self.send(message)

    def receive(self):
        return self._received(self._process.stdout.readline())

    def receive_response_and_notification(self):
        """They can arrive in either order. The page always shows the response first."""
        frames = [self._process.stdout.readline() for _ in range(2)]
        frames.sort(key=lambda frame: "method" in json.loads(frame))
        response = self._received(frames[0])
        self._received(frames[1])
        return response

    def _received(self, frame):
        self.lines.append("")
        self.show("<- ", frame)
        return json.loads(frame)

    def call(self, request_id, method, params):
        """Send a request, and read up to its response."""
        self.send(self.request(request_id, method, params))
        while True:
            message = self.receive()
            if "method" not in message:
                return message


@contextmanager
def stdio(revision):
    command = forked("refserver", "stdio", "--no-capture")
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=ROOT) as process:
        yield Stdio(revision, process)

        # A request that had not been cancelled would get its response now.
        rest, _ = process.communicate(timeout=TIMEOUT)
        assert rest == b"", f"the server sent frames that the page does not show: {rest!r}"


class Http(Column):
    def __init__(self, revision, url):
        super().__init__(revision)
        self._url = urlsplit(url)

    def post(self, message, mcp_headers):
        body = encode(message)
        headers = {
            "Host": self._url.netloc,
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "Content-Length": str(len(body)),
            **mcp_headers,
        }
        self._show_head(f"-> POST {self._url.path} HTTP/1.1", headers.items())
        self.show("   ", body)

        with closing(http.client.HTTPConnection(self._url.netloc, timeout=TIMEOUT)) as connection:
            connection.putrequest("POST", self._url.path, skip_host=True, skip_accept_encoding=True)
            for name, value in headers.items():
                connection.putheader(name, value)
            connection.endheaders(body)

            response = connection.getresponse()
            self._show_head(f"<- HTTP/1.1 {response.status}", response.getheaders())
            self._show_body(response.read())
        return response.headers

    def _show_head(self, first_line, headers):
        self.lines += ["", first_line]
        for name, value in headers:
            shown = VARYING_HEADERS.get(name.lower(), value)
            shown = shown.replace(self._url.netloc, f"{self._url.hostname}:<port>")
            self.lines.append(f"   {name}: {shown}")
        self.lines.append("")

    def _show_body(self, body):
        if not body:
            self.lines.pop()  # the blank line after the head

        for line in body.rstrip().splitlines():
            if line.startswith(b"{"):
                self.show("   ", line)
            elif line.startswith(b"data: {"):
                self.show("   data: ", line.removeprefix(b"data: "))
            elif line.startswith(b"id:"):
                self.lines.append("   id: <event id>")
            else:
                self.lines.append(f"   {line.decode()}")


def opening(client):
    """Opening

    A legacy client states its revision and capabilities once, and the session keeps them
    ([lifecycles/legacy.py]). A modern client states them in the envelope of every request, so
    `server/discover` is optional ([lifecycles/modern.py]).
    """
    client.abbreviates = False
    if client.is_modern:
        client.call(1, "server/discover", {})
    else:
        client.call(1, "initialize", INITIALIZE)
        client.notify("notifications/initialized")
    client.abbreviates = True


def first_call_over_http(client):
    """The first call over HTTP

    A legacy client needs three POSTs, and repeats the `Mcp-Session-Id` that the first one gave it
    ([transports/http/sessions.py]). A modern client needs one, whose `Mcp-*` headers must match its
    body ([protocol/headers.py]). The SSE event with empty data gives a legacy client an id from
    which to resume the stream.
    """
    headers = {"MCP-Protocol-Version": client.revision}
    if client.is_modern:
        headers["Mcp-Method"] = "tools/call"
        headers["Mcp-Name"] = "echo"
    else:
        response_headers = client.post(client.request(1, "initialize", INITIALIZE), {})
        headers["Mcp-Session-Id"] = response_headers["Mcp-Session-Id"]
        client.post({"jsonrpc": "2.0", "method": "notifications/initialized"}, headers)

    client.post(client.request(2, "tools/call", ECHO), headers)


def progress(client):
    """A call with progress

    In both eras, the server sends progress only if the request has a `progressToken`
    ([handlers/context.py]). A modern result also has a `resultType`.
    """
    params = {"name": "sleep", "arguments": {"seconds": 0}, "_meta": {"progressToken": "p"}}
    client.call(2, "tools/call", params)


def question(client):
    """A question

    A legacy server sends a request of its own, and the handler waits for the response
    ([lifecycles/legacy.py]). A modern server responds with `input_required`. The client then sends
    the call again with a new id, the answer and the unchanged `requestState`
    ([lifecycles/modern.py], [lifecycles/request_state.py]).
    """
    params = {"name": "ask"}
    answer = {"action": "accept", "content": {"name": "Ada"}}

    if client.is_modern:
        state = client.call(3, "tools/call", params)["result"]["requestState"]
        retry = {**params, "inputResponses": {"name": answer}, "requestState": state}
        client.call(4, "tools/call", retry)
    else:
        client.send(client.request(3, "tools/call", params))
        server_request = client.receive()
        client.send({"jsonrpc": "2.0", "id": server_request["id"], "result": answer})
        client.receive()


def subscription(client):
    """A subscription

    `resources/subscribe` changes the session, and gets its response at once. `subscriptions/listen`
    stays open until it is cancelled, and each of its notifications carries its id
    ([features/subscriptions.py]). The tool `touch` updates the resource. Its response and the
    notification can arrive in either order.
    """
    uri = "rules://a"
    if client.is_modern:
        wanted = {"notifications": {"resourceSubscriptions": [uri]}}
        client.send(client.request(5, "subscriptions/listen", wanted))
        client.receive()
    else:
        client.call(5, "resources/subscribe", {"uri": uri})

    client.send(client.request(6, "tools/call", {"name": "touch", "arguments": {"uri": uri}}))
    client.receive_response_and_notification()

    if client.is_modern:
        client.notify("notifications/cancelled", requestId=5)
    else:
        client.call(7, "resources/unsubscribe", {"uri": uri})


def cancellation(client):
    """A cancellation

    The cancelled request gets no response ([features/cancellation.py]). Over HTTP, a modern client
    closes the request's connection instead of sending the notification. A legacy client must send
    it, because there a disconnect cancels nothing ([transports/http/app.py]).
    """
    client.send(client.request(8, "tools/call", {"name": "sleep", "arguments": {"seconds": 60}}))
    client.notify("notifications/cancelled", requestId=8, reason="Too slow")


def task(client):
    """A task

    On 2025-11-25 the client asks for a task with `params.task`, and `tasks/result` waits for the
    outcome ([features/session_tasks.py]). In the modern era the client declares the extension, and
    the server decides. The client repeats `tasks/get` until that has the outcome
    ([features/tasks.py]). Only the last poll is shown.
    """
    params = {"name": "slow_compute", "arguments": {"seconds": 0}}

    if not client.is_modern:
        client.send(client.request(9, "tools/call", {**params, "task": {"ttl": 60_000}}))
        created = client.receive_response_and_notification()["result"]["task"]
        client.call(10, "tasks/result", {"taskId": created["taskId"]})
        return

    state = client.call(9, "tools/call", params)["result"]
    lines_before_polling = len(client.lines)
    while state["status"] == "working":
        del client.lines[lines_before_polling:]
        state = client.call(10, "tasks/get", {"taskId": state["taskId"]})["result"]


def rule_a(client):
    """Rule A: a key that is not valid UTF-8 is a parse error

    `<0xFF>` stands for that one byte. The frame cannot be parsed, so the error has no `id`
    ([protocol/codec.py]). Before 2025-11-25 it has `"id": null`. Over HTTP the status is 400.
    [protocol.md](protocol.md#the-three-rules) has the three rules in full.
    """
    client.call(11, "tools/call", {"name": "echo", "arguments": {"\udcff": "hi"}})


def rule_b(client):
    """Rule B: a response that cannot be generated fails that request alone

    The tool returns an unpaired surrogate. An error with the request's id replaces the result, and
    the cause goes to the exception reporter ([core/responses.py]). Over HTTP the status is 200.
    """
    client.call(12, "tools/call", {"name": "unencodable"})


def rule_c(client):
    """Rule C: `_meta` is an object

    The check comes before the envelope is read, and before any handler runs
    ([protocol/messages.py]). Over HTTP the status is 200 on legacy and 400 on modern. The last call
    shows that the connection still works after all three errors.
    """
    client.call(13, "tools/call", {**ECHO, "_meta": []})
    client.call(14, "tools/call", ECHO)


def section(flow, legacy, modern):
    flow(legacy)
    flow(modern)

    text = inspect.getdoc(flow)
    text = re.sub(r"\[([\w/]+\.py)\]", r"[\1](../refserver/\1)", text)
    return f"## {text}\n\n{side_by_side(legacy.take_lines(), modern.take_lines())}"


def page():
    sections = [INTRODUCTION]
    with stdio(LEGACY) as legacy, stdio(MODERN) as modern, http_process("--no-capture") as server:
        sections.append(section(opening, legacy, modern))
        sections.append(
            section(first_call_over_http, Http(LEGACY, server.url), Http(MODERN, server.url))
        )
        for flow in (progress, question, subscription, cancellation, task, rule_a, rule_b, rule_c):
            sections.append(section(flow, legacy, modern))
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    sys.stdout.write(page())
