"""A conversation in, findings out."""
