"""The `refserver` command."""
