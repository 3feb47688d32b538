"""Settings, and who owns what: the runtime, a peer, an exchange, a call."""
