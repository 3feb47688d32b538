"""A JSON echo on trio and hypercorn with no protocol in it: the limit of the stack."""

import json
import os
import sys

import trio


def echo(frame):
    request = json.loads(frame)
    content = [{"type": "text", "text": request.get("params", {}).get("arguments", {}).get("text")}]
    return json.dumps(
        {"jsonrpc": "2.0", "id": request.get("id"), "result": {"content": content}}
    ).encode()


async def stdio():
    stdin, stdout, rest = trio.lowlevel.FdStream(os.dup(0)), trio.lowlevel.FdStream(os.dup(1)), b""
    async for chunk in stdin:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            await stdout.send_all(echo(line) + b"\n")


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        while True:
            await send({"type": (await receive())["type"] + ".complete"})
    body = b""
    while True:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    answer = echo(body)
    is_legacy = b"io.modelcontextprotocol/protocolVersion" not in body
    headers = [(b"content-type", b"text/event-stream" if is_legacy else b"application/json")]
    headers += [] if is_legacy else [(b"content-length", b"%d" % len(answer))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    if is_legacy:  # a stream that can be resumed starts with an id, before the answer is known
        await send({"type": "http.response.body", "body": b"id: 0\ndata:\n\n", "more_body": True})
        answer = b"id: 1\ndata: %s\n\n" % answer
    await send({"type": "http.response.body", "body": answer})


async def http():
    from hypercorn.config import Config
    from hypercorn.trio import serve

    config = Config.from_mapping(bind="127.0.0.1:0", errorlog=None, keep_alive_max_requests=2**62)
    async with trio.open_nursery() as nursery:
        [url] = await nursery.start(serve, app, config)
        print(f"listening on {url}/mcp", file=sys.stderr, flush=True)


trio.run(http if sys.argv[1:] == ["http"] else stdio)
