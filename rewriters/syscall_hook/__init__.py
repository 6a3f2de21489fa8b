"""The defense syscall-hook: a runtime that detours system calls at load, and its plugins."""
