"""A probe on the screen: its verdicts, their traffic, and running a case again."""
