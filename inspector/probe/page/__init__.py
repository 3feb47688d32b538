"""The results of one or more probes as one HTML page."""
