"""Transports carry frames to and from the pipeline. None of them parses or builds a message."""
