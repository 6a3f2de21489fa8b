"""What a program may ask of the kernel, by its binaries. The allowlist and bastion rest on it."""
