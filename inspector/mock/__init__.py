"""Playing a server: the echo server of the client probe, or the server of a capture."""
