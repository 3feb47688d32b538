"""The two probes: running cases against a server, and in clients/ against a client."""
