"""Request handling that differs between legacy and modern MCP.

`legacy.py` and `modern.py` have the same parts in the same order. Read them side by side.
"""
