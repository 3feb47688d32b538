"""The inspector's own client, for the conformance suite. It uses all that a server offers."""

import json
import os
import sys

import trio

from inspector.client.contact import CAPABILITIES, Contact
from inspector.client.offers import KINDS, Offer
from inspector.client.session import open_session
from inspector.client.target import Target
from inspector.oauth.options import Options
from inspector.system.url import Url
from inspector.values.examples import answer_to, example

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
# The suite expects this name. It is only ever sent as an id.
DOCUMENT = "https://conformance-test.local/client-metadata.json"


async def answer(question):
    return answer_to(question)


async def main(url):
    options = Options(CONTEXT.get("client_id", DOCUMENT), CONTEXT.get("client_secret"), timeout=20)
    options.client_credentials = "client-credentials" in os.environ["MCP_CONFORMANCE_SCENARIO"]
    era = "modern" if os.environ.get("MCP_CONFORMANCE_PROTOCOL_VERSION", "") >= "2026" else "legacy"
    async with open_session(
        Contact(Target(Url.parse(url)).signing_in(options), None, CAPABILITIES, era), 20
    ) as session:
        session.answer = answer
        await session.subscriptions.watch()
        offers = [
            Offer(kind, entry)
            for kind in ("tool", "resource", "prompt")
            for entry in await session.listed(KINDS[kind][0])
        ]
        for skill in await session.listed("skills/list"):
            for file in skill["resources"]:  # a file that fails its check ends the run
                await session.request("resources/read", {"uri": file["uri"]})
        for params in CONTEXT.get("toolCalls", ()):
            await session.request("tools/call", params)
        for offer in offers if "toolCalls" not in CONTEXT else ():
            if not session.must_leave_out(offer.entry):
                await session.request(offer.method, offer.params(example(offer.schema.root)))


trio.run(main, sys.argv[1])
