"""The screen on which a request is written by hand."""
