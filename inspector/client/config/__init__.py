"""The servers in the config files of MCP clients. docs/calling.md lists the clients."""
