"""Engines that run a guest: our Linux on Unicorn, qemu-user, and the host itself."""
