"""Writing, reading, following and filtering captures."""
