"""The teaching labs, and their checker."""
