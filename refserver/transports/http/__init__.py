"""Streamable HTTP, and the deprecated HTTP+SSE."""
