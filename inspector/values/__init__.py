"""JSON values with no I/O: reading them leniently, editing, comparing, and schemas."""
