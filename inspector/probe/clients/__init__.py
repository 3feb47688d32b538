"""The probe for clients: a scripted server for each case, and a verdict on the client."""
