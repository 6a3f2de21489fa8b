"""Runs a guest on this machine's own kernel, with the kernel's ASLR off."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from rewritelab.emu.engine import Engine, Launch
from rewritelab.emu.guest import Guest
from rewritelab.isa import Isa, host_isa

_ADDR_NO_RANDOMIZE = 0x40000
_QUERY = -1


class NativeEngine(Engine):
    name = "native"

    def obstacle(self, isa: Isa) -> str | None:
        if isa != host_isa():
            return f"this machine cannot run {isa} natively; use --engine unicorn or qemu"
        return None

    @contextmanager
    def launch(self, guest: Guest, isa: Isa, descriptors: tuple[int, ...]) -> Iterator[Launch]:
        # A thread's personality passes to its children, and acts only at exec.
        personality = ctypes.CDLL(None).personality
        before = personality(_QUERY)
        personality(before | _ADDR_NO_RANDOMIZE)
        try:
            argv = (str(guest.known_as or guest.program), *guest.arguments)
            yield Launch(guest.program.absolute(), argv, guest.environment)
        finally:
            personality(before)


ENGINE = NativeEngine()
