"""Runs a guest under stock qemu-user."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rewritelab.emu.engine import Engine, Launch
from rewritelab.emu.guest import Guest
from rewritelab.isa import Isa


def _find(isa: Isa) -> str | None:
    return shutil.which(f"qemu-{isa}") or shutil.which(f"qemu-{isa}-static")


class QemuEngine(Engine):
    name = "qemu"

    def obstacle(self, isa: Isa) -> str | None:
        return None if _find(isa) else f"qemu-{isa} is missing; run: sudo apt-get install qemu-user"

    @contextmanager
    def launch(self, guest: Guest, isa: Isa, descriptors: tuple[int, ...]) -> Iterator[Launch]:
        qemu = str(_find(isa))
        argv = [qemu, "-0", str(guest.known_as or guest.program)]
        if guest.sysroot:
            argv += ["-L", str(guest.sysroot.absolute())]
        argv += [str(guest.program.absolute()), *guest.arguments]
        yield Launch(Path(qemu), tuple(argv), guest.environment)


ENGINE = QemuEngine()
