"""The showcase, with all that the conformance suite's unscored scenarios need.

It has skills, which take time to load, and `allOf` at the root of one tool's schema, which some
hosts reject. So it is not the default. Serve it with `--app refserver.showcase.whole_suite:server`.
"""

from pathlib import Path
from typing import Any

from refserver import Server, __version__
from refserver.extensions.skills import serve_skills
from refserver.showcase import PARTS
from refserver.showcase.conformance import CONTACT_SCHEMA

_SCHEMA_WITH_ALL_OF = {
    **CONTACT_SCHEMA,
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
}

server = Server("mcp-refserver", __version__)
for part in PARTS:
    part.register(server)
serve_skills(server, Path(__file__).with_name("skills"))

server.remove_tool("json_schema_2020_12_tool")


@server.tool(input_schema=_SCHEMA_WITH_ALL_OF)
async def json_schema_2020_12_tool(**contact: Any) -> str:
    """Take arguments under a schema that uses JSON Schema 2020-12."""
    return f"Received {', '.join(contact)}."
