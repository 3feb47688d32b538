"""The Textual app: a folder for each screen, a widget a file."""
