"""The rewriting engine, and one folder for each defense."""
