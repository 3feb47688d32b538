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
| `...SERVER` | The `_meta` key of the first modern result, repeated |
| `...AS IN THE OPENING` | The rest of what the server says about itself |"""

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

DESCRIPTION = ["capabilities", "instructions", "serverInfo", "ttlMs", "cacheScope", "_meta"]

VARYING_FIELDS = {
    "taskId": "<task id>",
    "createdAt": "<time>",
    "lastUpdatedAt": "<time>",
    "requestState": "<signed state>",
    "cursor": "<cursor>",
    "nextCursor": "<cursor>",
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

    def discover(self):
        """A client sends this before it knows the era."""
        params = {"_meta": dict(ENVELOPE)}
        return {"jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": params}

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
        if self.abbreviates and fields.keys() >= {"capabilities", "instructions"}:
            return abbreviate(fields, DESCRIPTION, "...AS IN THE OPENING")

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
def stdio(revision, *options):
    command = forked("refserver", "stdio", "--no-capture", *options)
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
        self.session = None

    def headers_for(self, method, name=None):
        headers = {"MCP-Protocol-Version": self.revision}
        if not self.is_modern:
            return {**headers, "Mcp-Session-Id": self.session}

        headers["Mcp-Method"] = method
        if name:
            headers["Mcp-Name"] = name
        return headers

    def initialize(self):
        self.session = self.post(self.request(1, "initialize", INITIALIZE), {})["Mcp-Session-Id"]

    def post(self, message, mcp_headers):
        with closing(self.start_post(message, mcp_headers)) as connection:
            response = connection.getresponse()
            self._show_head(f"<- HTTP/1.1 {response.status}", response.getheaders())
            self._show_body(response.read())
        return response.headers

    def read_until_progress(self, connection):
        response = connection.getresponse()
        self._show_head(f"<- HTTP/1.1 {response.status}", response.getheaders())

        body = b""
        while b"notifications/progress" not in body:
            body += response.readline()
        self._show_body(body)

    def start_post(self, message, mcp_headers):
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

        connection = http.client.HTTPConnection(self._url.netloc, timeout=TIMEOUT)
        connection.putrequest("POST", self._url.path, skip_host=True, skip_accept_encoding=True)
        for name, value in headers.items():
            connection.putheader(name, value)
        connection.endheaders(body)
        return connection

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
    if not client.is_modern:
        client.initialize()
        initialized = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        client.post(initialized, client.headers_for("notifications/initialized"))

    client.post(client.request(2, "tools/call", ECHO), client.headers_for("tools/call", "echo"))


def era_on_stdio(client):
    """Finding the era on stdio

    A client of both eras sends `server/discover` first. On the left the server has only the legacy
    era, so the client falls back to `initialize`. Legacy servers respond with all kinds of error,
    or not at all. On the right the server is modern, but lacks the revision. The error -32022
    proves the era, so the client tries a listed revision, and does not fall back.
    """
    if client.is_modern:
        too_new = client.discover()
        too_new["params"]["_meta"][f"{PREFIX}protocolVersion"] = "2099-01-01"
        client.send(too_new)
        client.receive()
        client.call(2, "server/discover", {})
    else:
        client.send(client.discover())
        client.receive()
        client.call(2, "initialize", INITIALIZE)
        client.notify("notifications/initialized")


def era_over_http(client):
    """Finding the era over HTTP

    Servers of both eras refuse with the status 400, so the client reads the body. On the left it
    has no modern error, and the client goes on with `initialize`. On the right the client has left
    a header out. The error -32020 is a modern one, so the client has to mend its request.
    """
    headers = {"MCP-Protocol-Version": MODERN}
    if not client.is_modern:
        headers["Mcp-Method"] = "server/discover"

    client.post(client.discover(), headers)


def mirrored_headers(client):
    """Mirrored headers

    The tool's schema marks the argument `region` with `"x-mcp-header": "Region"`, so a modern
    client repeats it in `Mcp-Param-Region` ([protocol/headers.py]). The value is not ASCII, so it
    is sent as base64. A legacy client ignores the mark.
    """
    params = {"name": "test_mirrored_header", "arguments": {"region": "Zürich"}}
    headers = client.headers_for("tools/call", params["name"])
    if client.is_modern:
        headers["Mcp-Param-Region"] = "=?base64?WsO8cmljaA==?="

    client.post(client.request(3, "tools/call", params), headers)


def pages(client):
    """Pages

    This server has `--page-size 1`. The client sends each `nextCursor` back unchanged, until a
    result has none ([features/paging.py]). Only the first two pages are shown.
    """
    first = client.call(3, "resources/templates/list", {})["result"]
    client.call(4, "resources/templates/list", {"cursor": first["nextCursor"]})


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


def two_questions(client):
    """Two questions

    This shows why `requestState` exists. A legacy handler keeps the first answer in a variable,
    while it waits for the second. A modern server keeps nothing between two rounds, and the last
    request has only the second answer. The first one is inside the `requestState` that the client
    sends back ([lifecycles/request_state.py]).
    """
    params = {"name": "test_input_required_result_multi_round"}
    answers = {
        "step1": {"action": "accept", "content": {"name": "Ada"}},
        "step2": {"action": "accept", "content": {"color": "blue"}},
    }

    if client.is_modern:
        result = client.call(20, "tools/call", params)["result"]
        for request_id, (key, answer) in enumerate(answers.items(), start=21):
            given = {"inputResponses": {key: answer}, "requestState": result["requestState"]}
            result = client.call(request_id, "tools/call", {**params, **given})["result"]
    else:
        client.send(client.request(20, "tools/call", params))
        for answer in answers.values():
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

    The cancelled request gets no response ([features/cancellation.py]).
    """
    client.send(client.request(8, "tools/call", {"name": "sleep", "arguments": {"seconds": 60}}))
    client.notify("notifications/cancelled", requestId=8, reason="Too slow")


def cancellation_over_http(client):
    """A cancellation over HTTP

    A legacy client must send the notification, because there a disconnect cancels nothing. A
    modern client closes the request's connection, and sends nothing. The server has no session in
    which it could look up the id of a notification ([transports/http/app.py]).
    """
    params = {"name": "sleep", "arguments": {"seconds": 60}, "_meta": {"progressToken": "p"}}
    request = client.request(4, "tools/call", params)

    with closing(client.start_post(request, client.headers_for("tools/call", "sleep"))) as stream:
        client.read_until_progress(stream)
        if client.is_modern:
            client.lines += ["", "-> (the client closes the connection)"]
        else:
            method = "notifications/cancelled"
            notification = {"jsonrpc": "2.0", "method": method, "params": {"requestId": 4}}
            client.post(notification, client.headers_for(method))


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


def sections_of_first_contact():
    paging = ("--page-size", "1")
    with stdio(LEGACY, "--era", "legacy", *paging) as legacy, stdio(MODERN, *paging) as modern:
        on_stdio = section(era_on_stdio, legacy, modern)
        of_pages = section(pages, legacy, modern)

    with (
        http_process("--no-capture", "--era", "legacy") as old,
        http_process("--no-capture") as new,
    ):
        over_http = section(era_over_http, Http(LEGACY, old.url), Http(MODERN, new.url))
    return [on_stdio, over_http, of_pages]


def page():
    with stdio(LEGACY) as legacy, stdio(MODERN) as modern, http_process("--no-capture") as server:
        on_stdio = (legacy, modern)
        over_http = (Http(LEGACY, server.url), Http(MODERN, server.url))

        sections = [
            INTRODUCTION,
            section(opening, *on_stdio),
            section(first_call_over_http, *over_http),
            *sections_of_first_contact(),
            section(mirrored_headers, *over_http),
            *(section(flow, *on_stdio) for flow in (progress, question, two_questions)),
            *(section(flow, *on_stdio) for flow in (subscription, cancellation)),
            section(cancellation_over_http, *over_http),
            *(section(flow, *on_stdio) for flow in (task, rule_a, rule_b, rule_c)),
        ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    sys.stdout.write(page())
