"""An authorization server for development: on loopback, in memory, and strict, so as to show a client's mistakes."""
