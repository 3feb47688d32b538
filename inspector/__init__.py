"""The inspector: a TUI, a byte-exact client, probes and a tap. `refserver` never imports it."""
