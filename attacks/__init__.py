"""Toy victims, and the attacks on them."""
