"""The showcase, with `allOf` at the root of one tool's schema.

One unscored scenario of the conformance suite requires this. Some hosts reject such a schema, so
it is not the default. Serve it with `--app refserver.showcase.whole_suite:server`.
"""

from typing import Any

from refserver import Server, __version__
from refserver.showcase import PARTS
from refserver.showcase.conformance import CONTACT_SCHEMA

_SCHEMA_WITH_ALL_OF = {
    **CONTACT_SCHEMA,
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
}

server = Server("mcp-refserver", __version__)
for part in PARTS:
    part.register(server)
server.remove_tool("json_schema_2020_12_tool")


@server.tool(input_schema=_SCHEMA_WITH_ALL_OF)
async def json_schema_2020_12_tool(**contact: Any) -> str:
    """Take arguments under a schema that uses JSON Schema 2020-12."""
    return f"Received {', '.join(contact)}."
