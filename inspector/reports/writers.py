"""The writer of a report for each `--format`. JSON is not here: each command has its own keys."""

from inspector.reports import junit, markdown, text

WRITERS = {"text": text.write, "junit": junit.write, "markdown": markdown.write}
