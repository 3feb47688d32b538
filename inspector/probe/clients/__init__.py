"""The probe for clients: an odd server for each case, and a verdict on what the client then does."""
