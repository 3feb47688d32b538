"""What a user's function sees: content, exceptions, the context, and the way from its type hints to schemas."""
