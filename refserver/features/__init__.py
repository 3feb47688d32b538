"""The registry of what a server offers, and a file for each feature that serves from it."""
