"""The server and the issuer that the inspector starts, and the demo. No Textual."""
