"""The showcase with `allOf` at the root of one tool's schema: `--app refserver.showcase.whole_suite:server`.

One unscored scenario of the conformance suite wants that. Some hosts refuse such a server, so it is not the default.
"""

from typing import Any

from refserver import Server, __version__
from refserver.showcase import PARTS
from refserver.showcase.conformance import CONTACT_SCHEMA

server = Server("mcp-refserver", __version__)
for part in PARTS:
    part.register(server)
server.remove_tool("json_schema_2020_12_tool")


@server.tool(
    input_schema={
        **CONTACT_SCHEMA,
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    }
)
async def json_schema_2020_12_tool(**contact: Any) -> str:
    """Take arguments under a schema that uses JSON Schema 2020-12."""
    return f"Received {', '.join(contact)}."
