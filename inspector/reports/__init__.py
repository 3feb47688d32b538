"""Markdown, curl, HAR and JUnit, and redaction."""
