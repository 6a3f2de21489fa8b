"""Runs a guest under stock qemu-user."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rewritelab.emu.engine import HostEngine, Launch
from rewritelab.emu.guest import Guest
from rewritelab.isa import Isa
from rewritelab.isa.sysroots import HOST_ROOT


def find_qemu(isa: Isa) -> str | None:
    return shutil.which(f"qemu-{isa}") or shutil.which(f"qemu-{isa}-static")


class QemuEngine(HostEngine):
    name = "qemu"

    def obstacle(self, isa: Isa) -> str | None:
        if find_qemu(isa):
            return None
        return f"qemu-{isa} is missing; run: sudo apt-get install qemu-user"

    @contextmanager
    def launch(self, guest: Guest, isa: Isa, descriptors: tuple[int, ...]) -> Iterator[Launch]:
        qemu = Path(str(find_qemu(isa))).absolute()
        argv = [str(qemu), "-0", guest.argv[0]]
        argv += ["-L", str((guest.sysroot or HOST_ROOT).absolute())]
        if guest.trace:
            argv.append("-strace")
        environment = dict(guest.environment)
        for name, value in guest.environment.items():
            # The host's loader would apply these to qemu itself. -E splits its value at commas.
            if name.startswith("LD_") and "," not in name + value:
                argv += ["-E", f"{name}={environment.pop(name)}"]
        argv += [str(guest.program.absolute()), *guest.arguments]
        yield Launch(qemu, tuple(argv), environment)


ENGINE = QemuEngine()
