"""What the composer does, without its screen."""
