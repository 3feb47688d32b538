import asyncio
import json
import sys

from mcp import StdioServerParameters
from mcp.client.client import Client


async def main(target, *args):
    server = (
        target
        if target.startswith("http")
        else StdioServerParameters(command=target, args=list(args))
    )
    async with Client(server) as client:
        page = await client.list_tools()
        while page.next_cursor is not None:
            page = await client.list_tools(cursor=page.next_cursor)
        for text in ("first", "second"):
            try:
                result = await client.call_tool("echo", {"text": text})
                print(json.dumps({"text": result.content[0].text}), flush=True)
            except Exception as error:
                print(json.dumps({"error": repr(error)}), flush=True)


asyncio.run(main(*sys.argv[1:]))
