"""A driver for `probe-client` on the inspector's own client."""

import json
import sys

import trio

from inspector.client.contact import CAPABILITIES, Contact
from inspector.client.raw_http import Url
from inspector.client.session import CallFailed, open_session
from inspector.client.target import Target
from inspector.wire.examples import answer_to


async def answer(question):
    return answer_to(question)


async def main(*server):
    target = Target(Url.parse(server[0])) if server[0].startswith("http") else Target(command=server)
    async with open_session(Contact(target, None, CAPABILITIES), 60) as session:
        session.answer = answer
        await session.listed("tools/list")
        for text in ("first", "second"):
            try:
                result = await session.request("tools/call", {"name": "echo", "arguments": {"text": text}})
                print(json.dumps({"text": result["content"][0]["text"]}), flush=True)
            except CallFailed as failure:
                print(json.dumps({"error": str(failure)}), flush=True)


trio.run(main, *sys.argv[1:])
