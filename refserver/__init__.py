"""A reference server for the Model Context Protocol. These names are the public API; all else is internal."""

from refserver.core.caller import Caller
from refserver.core.settings import Settings
from refserver.events.reporter import ReportContext
from refserver.handlers.content import Content, ToolResult
from refserver.handlers.context import Context
from refserver.handlers.exceptions import ClientError, Declined, ResourceNotFound, RpcError, ToolError
from refserver.server import Server, serve_http, serve_stdio
from refserver.transports.in_process import Connection
from refserver.version import __version__ as __version__

__all__ = [
    "Caller",
    "ClientError",
    "Connection",
    "Content",
    "Context",
    "Declined",
    "ReportContext",
    "ResourceNotFound",
    "RpcError",
    "Server",
    "Settings",
    "ToolError",
    "ToolResult",
    "serve_http",
    "serve_stdio",
]
