"""The names that the skills and apps extensions use on the wire."""

from typing import Any

from inspector.values.lenient import dig

SKILLS = "io.modelcontextprotocol/skills"
SKILLS_SPECIFICATION = "ext-skills/blob/main/specification/stable/skills.mdx"
DIRECTORY_READ = "resources/directory/read"

APPS = "io.modelcontextprotocol/ui"
APP_MIME_TYPE = "text/html;profile=mcp-app"
# Some servers name a tool's app only to a client that declares this.
SHOWS_APPS = {APPS: {"mimeTypes": [APP_MIME_TYPE]}}


def app_of(tool: Any) -> str | None:
    """The URI of the resource that shows this tool's results. The flat key is the older form."""
    uri = dig(tool, "_meta", "ui", "resourceUri") or dig(tool, "_meta", "ui/resourceUri")
    return uri if isinstance(uri, str) else None
