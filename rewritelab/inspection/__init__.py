"""A function before and after a defense."""
