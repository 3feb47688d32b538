"""The screen on which a frame is read whole."""
