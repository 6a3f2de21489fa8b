"""Measures costs. `timing.py` is the method, and each subject has modules of its own."""
