"""A small client with faults. The first argument names them, with commas between.

Two of the names are no faults: `modern` selects the era, and `capable` makes it do or declare all
that a case may need. It never answers a question.
"""

import _socket  # `socket` is slow to import
import os
import sys
import time

from quick_json import dumps, loads

FAULTS = set(sys.argv[1].split(","))
TARGET = sys.argv[2:]

CAPABILITIES = {"roots": {}, "sampling": {}, "elicitation": {}} if "capable" in FAULTS else {}
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": CAPABILITIES,
}


def spawn(command):
    """Return the process id, its input and its output. `subprocess` is slow to import."""
    their_input, our_output = os.pipe()
    our_input, their_output = os.pipe()
    actions = [(os.POSIX_SPAWN_DUP2, their_input, 0), (os.POSIX_SPAWN_DUP2, their_output, 1)]
    pid = os.posix_spawnp(command[0], command, os.environ, file_actions=actions)

    os.close(their_input)
    os.close(their_output)
    return pid, os.fdopen(our_output, "wb"), os.fdopen(our_input, "rb")


class Stdio:
    def __init__(self):
        _, self.to_server, self.from_server = spawn(TARGET)

    def send(self, message):
        """Return the frames that follow."""
        self.to_server.write(dumps(message).encode() + b"\n")
        self.to_server.flush()
        return self.from_server


class Http:
    """It takes each line of a body for a frame, and it keeps its session after a 404."""

    def __init__(self):
        self.session = None

    def send(self, message):
        authority = TARGET[0].split("/")[2]
        host, port = authority.split(":")
        body = dumps(message).encode()
        head = ["POST /mcp HTTP/1.0", f"Host: {authority}", f"Content-Length: {len(body)}"]
        head += self.headers_for(message)

        connection = _socket.socket()
        connection.connect((host.encode(), int(port)))
        connection.sendall("\r\n".join(head).encode() + b"\r\n\r\n" + body)
        with open(connection.detach(), "rb") as received:
            self.read_head(received)
            lines = received.read().splitlines()

        if "json-only" in FAULTS:
            return [b"".join(lines)] if lines else []
        is_a_stream = any(line.startswith(b"data:") for line in lines)
        if "needs-event-name" in FAULTS and is_a_stream and b"event: message" not in lines:
            return []
        return [line.removeprefix(b"data:") for line in lines if b"{" in line]

    def headers_for(self, message):
        lines = ["Content-Type: application/json", "Accept: application/json, text/event-stream"]
        params = message.get("params", {})

        if ENVELOPE.keys() <= params.get("_meta", {}).keys():
            lines += ["MCP-Protocol-Version: 2026-07-28", f"Mcp-Method: {message['method']}"]
            if "name" in params:
                lines.append(f"Mcp-Name: {params['name']}")
        elif message["method"] != "initialize":
            lines.append("MCP-Protocol-Version: 2025-11-25")

        if self.session:
            lines.append(f"Mcp-Session-Id: {self.session}")
        return lines

    def read_head(self, received):
        for line in received:
            name, _, value = line.decode().strip().partition(": ")
            if not name:
                return
            if name.lower() == "mcp-session-id":
                self.session = value


def notify(method):
    server.send({"jsonrpc": "2.0", "method": f"notifications/{method}"})


def ask(number, method, **params):
    if "modern" in FAULTS:
        params["_meta"] = {**ENVELOPE, **params.get("_meta", {})}

    for frame in server.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params}):
        try:
            message = loads(frame)
        except ValueError:
            return after_bad_json()

        if "any-line" in FAULTS or message.get("id") == number:
            return message
        if "misreads" in FAULTS and "result" in message:
            return message
        if "logs" in FAULTS:
            print('{"level":"debug"}')
    sys.exit("the server is gone")


def after_bad_json():
    if "dies" in FAULTS:
        sys.exit("cannot parse the response")
    if "is-killed" in FAULTS:
        os.kill(os.getpid(), 9)
    if "gives-up" in FAULTS:
        sys.exit(0)
    if "exits-13" in FAULTS:  # as Node does for a top-level await that can never settle
        sys.exit(13)
    if "stalls" in FAULTS:
        time.sleep(60)
    if "stalls-once" in FAULTS and not os.path.exists(os.environ["MARK_FILE"]):
        os.open(os.environ["MARK_FILE"], os.O_CREAT)
        time.sleep(60)
    while "floods" in FAULTS:
        notify("example")
    return {"error": "not JSON"}


def shake_hands():
    if FAULTS & {"modern", "capable"}:
        discovered = ask("d", "server/discover", _meta=ENVELOPE)
    if "modern" in FAULTS:
        return discovered
    if "picky-fallback" in FAULTS and discovered["error"]["code"] != -32601:
        return discovered

    response = ask(
        0,
        "initialize",
        protocolVersion="2025-11-25",
        capabilities=CAPABILITIES,
        clientInfo={"name": "a", "version": "1"},
    )
    if "error" not in response and "no-initialized" not in FAULTS:
        notify("initialized")
    return response


def list_tools():
    page = ask(1, "tools/list")
    if "capable" in FAULTS:
        cursor = page.get("result", {}).get("nextCursor")
        if cursor:
            ask("page", "tools/list", cursor=cursor.strip() if "trims" in FAULTS else cursor)


def echo(number, text):
    extra = {"_meta": {"progressToken": number}} if "capable" in FAULTS else {}
    response = ask(number, "tools/call", name="echo", arguments={"text": text}, **extra)

    if "retries" in FAULTS and "error" in response:
        response = ask(9, "tools/call", name="echo", arguments={"text": text})
    if "joins" in FAULTS:
        response = "".join(block["text"] for block in response["result"]["content"])
    if "any-line" not in FAULTS:
        print(dumps(response), flush=True)


if "stalls" in FAULTS:
    with open(os.environ["CHILD_FILE"], "w") as file:
        print(spawn(["sleep", "60"])[0], file=file)

server = Http() if TARGET[0].startswith("http") else Stdio()
if "error" in shake_hands():
    sys.exit("no handshake")

list_tools()
echo(2, "first")
if "one-call" not in FAULTS:
    echo(3, "second")
