"""What `course start` copies to solution.py or plugin.c."""
