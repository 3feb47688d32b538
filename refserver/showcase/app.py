"""A tool with an app. A host without apps shows the tool's text."""

from pathlib import Path

from refserver import Server, ToolResult
from refserver.extensions.apps import add_app


def register(server: Server) -> None:
    html = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    app = add_app(
        server,
        "ui://refserver/bytes",
        html,
        description="Shows the result of the tool show_bytes as a table.",
        prefers_border=True,
    )

    @server.tool(meta=app.tool_meta())
    async def show_bytes(text: str) -> ToolResult:
        """Show the UTF-8 bytes of each character. A host that has apps draws a table."""
        rows = [{"character": each, "bytes": each.encode().hex(" ")} for each in text[:200]]
        lines = [f"{row['character']}  {row['bytes']}" for row in rows]
        return ToolResult("\n".join(lines) or "The text is empty.", structured={"rows": rows})
