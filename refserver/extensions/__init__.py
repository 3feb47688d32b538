"""The official extensions. Each uses only the public API, and is imported only by its users."""
