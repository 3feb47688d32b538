"""Signing in with OAuth. A step that fails raises a `Problem` that says what was expected, and what came."""
