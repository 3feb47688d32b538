"""A development authorization server. It is strict, to show a client's mistakes."""
