"""The screens that list what a server offers, and call it."""
