"""The server that the commands serve by default. It uses only the public API."""

from refserver import Server, __version__
from refserver.showcase import app, basics, conformance, conformance_questions, features

server = Server(
    "mcp-refserver",
    __version__,
    title="MCP reference server",
    instructions=(
        "A server to test clients against. "
        "The tools named test_* serve the official conformance suite."
    ),
)

# Each module has a function `register(server)`.
PARTS = (basics, conformance, conformance_questions, features, app)
for part in PARTS:
    part.register(server)
