"""A reference server for the Model Context Protocol.

The names in `__all__` are the public API. Everything else is internal.
"""

import importlib
from typing import TYPE_CHECKING

from refserver.version import __version__ as __version__

__all__ = [
    "Caller",
    "ClientError",
    "Connection",
    "Content",
    "Context",
    "Declined",
    "InvalidParams",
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

if TYPE_CHECKING:
    from refserver.core.caller import Caller
    from refserver.core.settings import Settings
    from refserver.events.reporter import ReportContext
    from refserver.handlers.content import Content, ToolResult
    from refserver.handlers.context import Context
    from refserver.handlers.exceptions import (
        ClientError,
        Declined,
        InvalidParams,
        ResourceNotFound,
        RpcError,
        ToolError,
    )
    from refserver.server import Server, serve_http, serve_stdio
    from refserver.transports.in_process import Connection
else:
    # Each name is imported on its first use. So a program that needs only `refserver.protocol`
    # does not wait for the whole server to load.
    _MODULES = {
        "Caller": "core.caller",
        "Settings": "core.settings",
        "ReportContext": "events.reporter",
        "Content": "handlers.content",
        "ToolResult": "handlers.content",
        "Context": "handlers.context",
        "ClientError": "handlers.exceptions",
        "Declined": "handlers.exceptions",
        "InvalidParams": "handlers.exceptions",
        "ResourceNotFound": "handlers.exceptions",
        "RpcError": "handlers.exceptions",
        "ToolError": "handlers.exceptions",
        "Server": "server",
        "serve_http": "server",
        "serve_stdio": "server",
        "Connection": "transports.in_process",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'refserver' has no attribute {name!r}")

        module = importlib.import_module(f"refserver.{_MODULES[name]}")
        value = getattr(module, name)
        globals()[name] = value  # Python now finds it without calling this function
        return value

    def __dir__():
        return {*globals(), *_MODULES}
