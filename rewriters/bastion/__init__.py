"""BASTION: call type, control flow and arguments, checked at each sensitive system call."""
