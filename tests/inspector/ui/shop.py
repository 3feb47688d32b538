"""A server on the official SDK, with a bug until the file that its argument names exists."""

import os
import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop", log_level="ERROR")


@server.tool(structured_output=False)
def price(fruit: str, basket: str | None = None) -> str:
    prices = {"apple": "3"}
    if os.path.exists(sys.argv[1]):
        prices["kiwi"] = "5"
    return prices[fruit]


server.run()
