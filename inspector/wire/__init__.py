"""No I/O: the one lenient reader of frames, and the one model of a conversation."""
