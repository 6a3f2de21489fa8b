"""Runs a guest on this machine's own kernel, with the kernel's ASLR off.

The kernel knows no sysroot, so a dynamic program that has one is started through that sysroot's
loader. Programs that it executes in turn get the host's.
"""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rewritelab.emu.engine import HostEngine, Launch
from rewritelab.emu.guest import Guest
from rewritelab.emu.program_headers import origin_folders
from rewritelab.isa import Isa, host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import LabError
from rewritelab.isa.sysroots import HOST_ROOT, resolve_inside

_ADDR_NO_RANDOMIZE = 0x40000
_QUERY = -1


class NativeEngine(HostEngine):
    name = "native"

    def obstacle(self, isa: Isa) -> str | None:
        if isa != host_isa():
            return f"this machine cannot run {isa} natively; use --engine unicorn or qemu"
        return None

    def starts_through_loader(self, guest: Guest, isa: Isa) -> bool:
        return bool(_sysroot_loader(guest, isa))

    @contextmanager
    def launch(self, guest: Guest, isa: Isa, descriptors: tuple[int, ...]) -> Iterator[Launch]:
        program, argv = guest.program.absolute(), list(guest.argv)
        if loader := _sysroot_loader(guest, isa):
            argv = [*loader, "--argv0", argv[0], str(program), *guest.arguments]
            program = Path(argv[0])
        if guest.trace:
            argv = [*_tracer(), str(program), *argv[1:]]
            program = Path(argv[0])
        # A thread's personality passes to its children, and acts only at exec.
        personality = ctypes.CDLL(None).personality
        before = personality(_QUERY)
        personality(before | _ADDR_NO_RANDOMIZE)
        try:
            yield Launch(program, tuple(argv), guest.environment)
        finally:
            personality(before)


def _sysroot_loader(guest: Guest, isa: Isa) -> list[str]:
    if guest.sysroot is None or guest.sysroot.resolve() == HOST_ROOT:
        return []
    sysroot = guest.sysroot.absolute()
    elf = read_elf(guest.program)
    interpreter = elf.interpreter
    if interpreter is None or not os.path.isfile(loader := resolve_inside(sysroot, interpreter)):
        return []
    # --library-path outranks a RUNPATH, which the sysroot's folders must not do.
    own = (guest.program.resolve().parent / folder for folder in origin_folders(elf))
    folders = [guest.environment.get("LD_LIBRARY_PATH"), *own, loader.parent]
    for name in (f"lib/{isa.triple}", f"usr/lib/{isa.triple}", "lib", "usr/lib"):
        folders.append(resolve_inside(sysroot, name))
    return [str(loader), "--library-path", ":".join(str(folder) for folder in folders if folder)]


def _tracer() -> list[str]:
    strace = shutil.which("strace")
    if strace is None:
        raise LabError("the native engine traces with strace; run: sudo apt-get install strace")
    # -D keeps the guest our own child, so that its signals and its status need no relay.
    return [strace, "-D", "-f", "-q", "--"]


ENGINE = NativeEngine()
