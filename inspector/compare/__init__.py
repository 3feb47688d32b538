"""Comparing two captures, and replaying one to get the second."""
