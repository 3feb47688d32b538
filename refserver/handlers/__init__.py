"""What a user's function sees: the context, content and exceptions, and how it is called."""
