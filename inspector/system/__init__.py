"""The operating system: processes, private files, and byte-exact HTTP."""
