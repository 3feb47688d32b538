"""Makes a list of calls with the official client, and prints what each returned, as JSON.

python calls.py legacy|modern '[["tool", {"argument": 1}], …]' URL, or … COMMAND ARGUMENT…
"""

import asyncio
import json
import os
import sys

from mcp import StdioServerParameters
from mcp.client.client import Client
from mcp.types import ElicitResult


async def answer(context, params):
    return ElicitResult(action="accept", content={"name": "Ada"})


async def outcome_of(client, name, arguments):
    steps = []

    async def note_progress(progress, total, message):
        steps.append(progress)

    try:
        result = await client.call_tool(name, arguments, progress_callback=note_progress)
    except Exception as error:
        return {"error": getattr(error, "code", repr(error))}

    returned = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    returned.pop("_meta", None)
    return {"result": returned, "has_progress": bool(steps)}


async def main(era, plan, target, *args):
    server = target
    if not target.startswith("http"):
        server = StdioServerParameters(command=target, args=list(args), env=dict(os.environ))

    mode = "auto" if era == "modern" else "legacy"
    async with Client(server, mode=mode, elicitation_callback=answer) as client:
        outcomes = {"tools": [tool.name for tool in (await client.list_tools()).tools]}
        for name, arguments in json.loads(plan):
            outcomes[f"{name} {json.dumps(arguments)}"] = await outcome_of(client, name, arguments)
    print(json.dumps(outcomes))


asyncio.run(main(*sys.argv[1:]))
