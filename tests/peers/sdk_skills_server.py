"""The official Python SDK, serving a folder of skills on stdio."""

import sys

from mcp.extensions.skills.server import Skills
from mcp.server.mcpserver import MCPServer

MCPServer("sdk-skills", extensions=[Skills(sys.argv[1])]).run()
