"""A small legacy stdio client with one fault, named by the first argument."""

import json
import os
import subprocess
import sys
import time

FAULT = sys.argv[1]
if FAULT == "stalls":
    with open(os.environ["CHILD_FILE"], "w") as file:
        child = subprocess.Popen(["sleep", "60"])
        print(child.pid, file=file)
server = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def send(**message):
    server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    server.stdin.flush()


def ask(number, method, **params):
    send(id=number, method=method, params=params)
    for line in server.stdout:
        try:
            message = json.loads(line)
        except ValueError:
            if FAULT == "dies":
                raise
            if FAULT == "gives-up":
                sys.exit(0)
            if FAULT == "stalls":
                time.sleep(60)
            while FAULT == "floods":
                send(method="notifications/example")
            return {"error": "not JSON"}
        if (
            FAULT == "any-line"
            or message.get("id") == number
            or (FAULT == "misreads" and "result" in message)
        ):
            return message
        if FAULT == "logs":
            print('{"level":"debug"}')
    sys.exit("the server is gone")


if "error" in ask(
    0,
    "initialize",
    protocolVersion="2025-11-25",
    capabilities={},
    clientInfo={"name": "a", "version": "1"},
):
    sys.exit("no handshake")
if FAULT != "no-initialized":
    send(method="notifications/initialized")
ask(1, "tools/list")
for number, text in enumerate(["first", "second"][: 1 if FAULT == "one-call" else 2], 2):
    response = ask(number, "tools/call", name="echo", arguments={"text": text})
    if FAULT == "retries" and "error" in response:
        response = ask(9, "tools/call", name="echo", arguments={"text": text})
    if FAULT == "joins":
        response = "".join(block["text"] for block in response["result"]["content"])
    if FAULT != "any-line":
        print(json.dumps(response), flush=True)
