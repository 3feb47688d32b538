"""Traffic with no I/O: a frame, its message, the transcript, and the classes of findings."""
