"""What a program may ask of the kernel, from its binaries: the base of the allowlist and bastion."""
