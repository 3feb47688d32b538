"""Sending a capture's client side again."""
