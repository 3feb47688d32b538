"""Transports carry frames to and from the pipeline. None parses or encodes JSON."""
