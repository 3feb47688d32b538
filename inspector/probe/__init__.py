"""The catalogue of wire cases: running it against a server, and judging the responses."""
