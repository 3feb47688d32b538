"""No I/O: a lenient reader of frames, and a model of a conversation."""
