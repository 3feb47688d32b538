"""Holding and changing the traffic of a tap: its rules, its held frames, and a live session."""
